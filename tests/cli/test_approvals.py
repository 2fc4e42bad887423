import json
import re
from pathlib import Path

import pytest

from roundtable.cli.views.calls import proposals
from roundtable.domain.runs import ProposedCall
from tests.cli.apps import SHARED
from tests.cli.processes import finish, paste
from tests.cli.test_live_view import drawn
from tests.support.panel import call, using

CONFIRM = 'write_policy = "confirm_all"'
TRICKY = 'one  two \t"x" \\n\r\n\x1b[2J[red]\u200b\u202e\xa0\x7f\ufe0f\U000e0041 长\n\n' + "word " * 40


def written():
    return {file.name: file.read_text() for file in Path("ws").iterdir()}


@pytest.fixture
def waiting(run, panel, equip):
    """The output of a run that waits to write the files a and b."""
    equip(["write_file"], CONFIRM)
    panel.scripts["ann"] = using([call("write_file", path=name, content=f"{name}\n") for name in "ab"])
    return run("Write.", "--workspace", "ws")


def test_a_waiting_run_shows_its_calls_everywhere_and_the_printed_command_approves(cli, waiting):
    (pause,) = cli("inbox", "--json").json
    assert (waiting.status, written()) == (3, {})
    for shown in (waiting, cli("inbox"), cli("show", pause["run_id"])):
        assert f'2 of 2: write_file  {pause["calls"][1]["call_id"]}\n  path: "b"\n  content: "b\\n"' in shown.out
        assert "│ +++ b/b\n" in shown.out
        assert shown.words("reject")[1] == pause["id"]
    done = cli(*waiting.words("approve"))
    assert (done.status, written()) == (0, {"a": "a\n", "b": "b\n"})
    assert "  ann calls write_file(a, a)\n  ann write_file ok" in done.err
    assert "File       a (2 bytes)" in done.out
    again = cli(*waiting.words("approve"), "--json")
    assert (again.status, again.json["error"]["code"]) == (1, "pause_not_open")


def test_a_rejection_gives_the_model_its_reason(cli, waiting):
    done = cli(*waiting.words("reject"), "--reason", "-1, not there")
    assert (done.status, written()) == (0, {})
    assert done.out.count("-1, not there") == 2
    assert "ann write_file rejected" in done.err


def test_only_approves_the_named_calls_and_a_wrong_name_changes_nothing(cli, waiting):
    (pause,) = cli("inbox", "--json").json
    approve = ["approve", pause["id"][:8], "--app", SHARED]
    for words in (["--only", "call_"], ["--only", "zzz"], ["--only", ""]):
        assert cli(*approve, *words, "--json").json["error"]["code"] == "invalid_approval_response"
    assert cli("answer", pause["id"], "yes").status == 2
    assert cli("approve", "zzz", "--json").json["error"]["code"] == "not_found"
    assert cli(*approve, "--only", pause["calls"][1]["call_id"][5:13]).status == 0
    assert written() == {"b": "b\n"}

    transcript = cli("show", pause["run_id"], "--transcript").out
    assert "ann needs approval for write_file(a, a), write_file(b, b)" in transcript
    assert "ann write_file: rejected" in transcript
    assert re.search(r'ann calls write_file .*\n  path: "b"', transcript)


@pytest.mark.parametrize("width", [30, 61, 1000])
def test_the_arguments_can_be_read_back_exactly_from_the_screen(width):
    (shown,) = proposals([ProposedCall(call_id="c", tool="t", arguments={"text": TRICKY})])
    screen = drawn(shown, width)
    lines = screen.replace("\n  … ", "").splitlines()[2:]
    assert "".join(map(json.loads, lines)) == TRICKY
    assert screen.replace("…", "").replace("长", "").isascii()
    assert screen.replace("\n", "").isprintable()


def test_at_a_terminal_each_call_is_decided_once_it_is_on_the_screen(terminal, script, equip):
    equip(["write_file"], CONFIRM)
    calls = [["write_file", {"path": name, "content": "new\x1b[2J\n"}] for name in "ab"]
    Path("ws").mkdir()
    Path("ws/a").write_text("old\n")
    screen = terminal("run", "Write.", *script(ann={"calls": calls}), "--workspace", "ws", columns=60)
    screen.expect(r"(?s)1 of 2.*› ")
    assert "\x1b[31m-old" in screen.raw
    assert "\x1b[32m+new\\u001b[2J" in screen.raw
    screen.press("\nyikes\n")
    screen.expect(r"(?s)(Type y.*){3}› ")
    assert "2 of 2" not in screen.text
    screen.press("y\ny\n")
    screen.expect(r"(?s)2 of 2.*› ")
    screen.press("n, too risky\n")
    assert screen.finish() == 0
    assert written() == {"a": "new\x1b[2J\n"}
    assert "not run. too risky" in " ".join(screen.text.split())
    assert re.search(r"✓ ann +1 *\n(?s:.*)✓ write_file\(a", screen.text)
    assert "\x1b[2J" not in screen.raw


def test_after_a_crash_in_a_tool_a_person_decides_whether_it_runs_again(cli, spawn, terminal, script, equip):
    equip(["die_once"])
    words = script(ann={"calls": [["die_once", {}]]})
    assert finish(spawn("run", "Go.", *words)).status == 9
    screen = terminal("resume", *words[-2:])
    screen.expect(r"(?s)may\s+or\s+may\s+not.*Type y to run it again or n to skip it.*› ")
    screen.press("\x04")
    assert screen.finish() == 3
    listed = cli("inbox", *words[-2:])
    assert f"To skip it:\n  {listed.command('reject')}" in listed.out
    assert "Survived." in paste(listed.command("approve")).out
