import signal
import threading
from pathlib import Path

from tests.cli.processes import finish, wait_for
from tests.support.panel import call, says, using
from tests.support.web_server import WebServer


def test_quotes_are_listed_with_their_place_and_a_false_one_is_marked(run, panel):
    Path("docs").mkdir()
    Path("docs/a.md").write_text("Title\n\nSales rose by 12% in May.\n")
    Path("b.txt").write_text("Costs fell by 3% in June.\n")
    panel.scripts["chair"] = says("yes", '[a.md: "Sales rose by 12%"] and [b.txt: "Costs fell by 30%"]')
    done = run("How?", "--source", "docs", "--source", "b.txt")
    assert done.err.startswith("Reading 2 sources\n")
    assert '\nVerified   a.md, line 3: "Sales rose by 12%"\n' in done.out
    assert '\nUNVERIFIED b.txt: "Costs fell by 30%" (not found in the source)\n' in done.out


def test_ctrl_c_stops_the_reading_of_sources_and_leaves_no_run(cli, spawn, script):
    released = threading.Event()
    with WebServer({"/slow": lambda request: released.wait() and "Late."}) as site:
        process = spawn("run", "Hi", *script(), "--source", f"{site.url}/slow")
        wait_for(lambda: site.requests)
        process.send_signal(signal.SIGINT)
        done = finish(process)
        released.set()
    assert (done.status, done.err) == (130, f"Reading {site.url}/slow\nStopped.\n")
    assert cli("runs", "--json").json == []


def test_an_expected_file_must_have_its_text(run, panel):
    panel.scripts["manager"] = {"decision": "direct", "answer": "Done."}
    panel.scripts["ann"] = using(call("write_file", path="a.rs", content="use std::io;"))
    met = run("Write.", "--workspace", "ws", "--expect-file", "a.rs::std::io")
    assert met.status == 0
    assert "cannot write the expected files alone" in met.err
    assert "The result passed its checks." in met.err
    unmet = run("Write.", "--workspace", "ws", "--expect-file", "a.rs::std::fs", "--expect-file", "b.rs")
    assert unmet.status == 1
    assert "does not contain 'std::fs'. The expected file 'b.rs' is missing." in unmet.err
    assert "edit the table" not in unmet.err


def test_a_code_task_goes_to_the_tables_program(cli, run, panel, write_table):
    write_table("[code]", """command = ["sh", "-c", "cat > task; echo Did a $ROUNDTABLE_TASK_TYPE."]""")
    waiting = run("Fix it.", "--code", "--workspace", "ws", "--task-type", "bugfix")
    assert "hands the task to the table's code program" in waiting.err
    done = cli(*waiting.words("approve"))
    assert done.out.startswith("Did a bugfix.\n")
    assert "Ended      the code program finished" in done.out
    assert (Path("ws/task").read_text(), panel.requests) == ("Fix it.", [])


def test_the_context_reaches_a_python_tool(run, panel, equip):
    equip(["whoami"])
    panel.scripts["ann"] = using(call("whoami"))
    assert run("Who?", "--context", '{"name": "Ada"}').out.startswith("Ada\n")


def test_the_agents_of_an_inner_table_are_named_after_its_seat(cli, run, write_table):
    write_table(seats=["x", "y"])
    Path("t.toml").rename("inner.toml")
    Path("t.toml").write_text('model = "main"\n[[seats]]\nid = "team"\ntable = "inner.toml"')
    done = run("How many?", "--json")
    assert "team: Round 1: x, y\n" in done.err
    assert "team/x answered: 1\n" in done.err
    transcript = cli("show", done.json["id"], "--transcript").out
    assert "Answer: team/chair\n" in transcript
    assert "Answer: chair\n" not in transcript
