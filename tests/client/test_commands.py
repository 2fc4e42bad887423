"""The command line, with --url."""

import signal
import subprocess
from pathlib import Path

import pytest

from roundtable import tool
from roundtable.cli import main
from roundtable.models import ModelError
from tests.batch.conftest import clerk, solo
from tests.cli.processes import PROGRAM, Outcome
from tests.client.reading import SOLO
from tests.support.panel import ASK, DISPATCH, Panel, call, equipped, prompt, table, using
from tests.support.server_thread import server_in_thread


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    model = Panel(manager=lambda request: DISPATCH if "said: 2031" in prompt(request) else ASK, dan=using(call("note")))
    tables = [table(name="panel"), SOLO, equipped("note", seats=["dan"], name="gated")]
    note = tool(risk="high", name="note")(lambda: "Noted.")
    with server_in_thread(tmp_path_factory.mktemp("server") / "runs.db", model, *tables, tools=[note]) as found:
        yield found


@pytest.fixture
def cli(server, capsys, tmp_path, monkeypatch):
    """ROUNDTABLE_URL names the server. No command may show the key, or make a database."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ROUNDTABLE_URL", server[0])
    monkeypatch.setenv("ROUNDTABLE_API_KEY", server[1])

    def run(*words):
        done = Outcome(main(list(words)), *capsys.readouterr())
        assert (server[1] in done.out + done.err, Path(".roundtable").exists()) == (False, False)
        return done

    return run


def test_a_run_asks_and_the_printed_command_answers_it(cli, server, monkeypatch):
    monkeypatch.delenv("ROUNDTABLE_URL")
    asked = cli("run", "Sales?", "--table", "panel", "--url", server[0])
    assert (asked.status, "Which year?" in asked.out) == (3, True)
    _, pause_id, _, *rest = asked.words("answer")
    assert rest == ["--url", server[0]]
    assert [pause["id"][: len(pause_id)] for pause in cli("inbox", "--json", *rest).json] == [pause_id]
    done = cli("answer", pause_id, "2031", *rest)
    assert (done.status, done.out.splitlines()[0]) == (0, "All in all.")
    assert cli(*done.words("run"), "--detach", "--json").json["status"] == "queued"


def test_the_other_commands_work_on_the_server(cli):
    Path("notes.txt").write_text("Some notes.")
    run = cli("run", "Go", "--table", "gated", "--source", "notes.txt", "--json").json
    run_id = run["id"]
    assert cli("approve", run["pauses"][0]["id"], "--json").json["status"] == "succeeded"
    assert "Noted." in cli("show", run_id, "--transcript").out
    assert cli("events", run_id, "--follow", "--json").json[-1]["type"] == "run.succeeded"
    assert [found["id"] for found in cli("runs", "--session", run["session_id"], "--json").json] == [run_id]
    assert "Noted." in Path(cli("report", run_id).out.strip()).read_text()
    assert "Some notes." in cli("export", run_id).out
    assert cli("replay", run_id, "--json").json["matches"]
    assert cli("resume", run_id, "--json").json["status"] == "succeeded"
    fork = cli("fork", run_id, "--json").json
    assert cli("interject", fork["id"], "Be brief.").status == 0
    assert cli("cancel", fork["id"], "--json").json["status"] == "cancelled"
    assert cli("queue", "--json").json["counts"]["cancelled"] == 1
    assert cli("prompts", "solo", "--json").json == []
    key = cli("keys", "create", "--user", "bob", "--json").json
    assert cli("keys", "revoke", key["id"], "--json").json["revoked_at"]


def test_a_batch_is_sent_and_its_results_come_back(cli):
    Path("in.csv").write_text("task,right\nOne?,1\nTwo?,2\n")
    words = ["batch", "in.csv", "--table", "solo", "--out", "sums.csv"]
    done = cli(*cli(*words, "--dry-run").words("batch"), "--expected-column", "right")
    assert (done.status, Path("sums.csv").read_text().count("succeeded")) == (0, 2)
    assert "Two?" in Path("sums.report.html").read_text()
    assert "sums" in cli("batches").out
    assert "Two?" in Path(cli("report", "sums").out.strip()).read_text()


@pytest.mark.parametrize(
    "words",
    [
        "prune",
        "worker",
        "queue recover",
        "import e.json",
        "keys link",
        "run Go --workspace .",
        "check default URL",
        "serve URL",
    ],
)
def test_a_command_that_cannot_be_remote_says_so(cli, server, words):
    Path("e.json").write_text("{}")
    done = cli(*words.replace("URL", f"--url {server[0]}").split(), "--json")
    assert (done.status, done.json["error"]["code"]) == (2, "not_remote")


def test_it_is_never_in_doubt_where_a_command_works(cli, server, monkeypatch):
    def refusal(*words):
        return cli(*words, "--json").json["error"]

    assert "no database" in refusal("show", "x", "--db", "mine.db")["message"]
    assert "without --db" in refusal("runs", "--db", "mine.db", "--url", server[0])["message"]
    monkeypatch.setenv("ROUNDTABLE_DB", "mine.db")
    assert "Both" in refusal("runs")["message"]
    assert cli("queue", "--url", server[0]).status == 0
    monkeypatch.setenv("ROUNDTABLE_API_KEY", "wrong")
    assert refusal("runs", "--url", server[0])["code"] == "unauthorized"
    monkeypatch.delenv("ROUNDTABLE_API_KEY")
    assert "ROUNDTABLE_API_KEY" in refusal("runs", "--url", server[0])["message"]


def test_ctrl_c_says_that_the_server_goes_on_with_the_batch_and_how_to_stop_it(tmp_path, monkeypatch, capsys):
    (tmp_path / "in.csv").write_text("task\nWhy?\n")
    model = clerk(ann=ModelError("It is down.", retryable=True, retry_after=600))
    with server_in_thread(tmp_path / "runs.db", model, solo(name="solo")) as (url, key):
        monkeypatch.setenv("ROUNDTABLE_API_KEY", key)
        words = [PROGRAM, "batch", tmp_path / "in.csv", "--table", "solo", "--name", "pilot", "--url", url]
        with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
            first = process.stderr.readline()
            process.send_signal(signal.SIGINT)
            said = process.stderr.read()
        assert ("0/1 rows" in first, "The server goes on" in said) == (True, True)
        stopped = Outcome(main(Outcome(130, "", said).words("cancel")), *capsys.readouterr())
        assert (stopped.status, "pilot is stopped" in stopped.out) == (0, True)


def test_a_batch_is_stopped_only_where_it_is_clear_which(cli, server):
    Path("in.csv").write_text("task\nOne?\n")
    words = ["batch", "in.csv", "--table", "solo", "--name", "twin"]
    cli(*words)
    assert "no more rows to start" in cli("cancel", "--batch", "twin").out
    other = cli("keys", "create", "--user", "eve", "--json").json["key"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROUNDTABLE_API_KEY", other)
        cli(*words)
    for refused, said in [
        (["--batch", "twin"], "(eve, done)"),
        (["--batch", "none"], "no batch 'none'"),
        (["--batch", "twin", "--db", "mine.db"], "give --url"),
        (["abc", "--batch", "twin"], "Give either"),
        ([], "Give either"),
    ]:
        assert said in cli("cancel", *refused, "--json").json["error"]["message"]
