import subprocess

import pytest

from roundtable import SyncRoundtable
from tests.cli.processes import finish, paste, printed_command
from tests.support.panel import ASK, DISPATCH, says

CTRL_C, CTRL_D = "\x03", "\x04"
PROMPT = "\n› "


def only_pause():
    with SyncRoundtable() as rt:
        (pause,) = rt.pauses(status=None)
    return pause


def test_seats_stream_side_by_side_until_ctrl_c_and_the_printed_command_resumes(terminal, script):
    words = script(ann=says("forty"), bob="...Bob is at it.\n", cy="...Cy as well.\n")
    screen = terminal(
        "run", "How many?", *words, "--db", "a long name, with 'quotes' in it.db", columns=80, afresh=True
    )
    screen.expect(r"Because\..*Bob is at it\..*Cy as well\.")
    screen.expect(r"1 of 3 done +~[\d,]+ tokens · cost unknown")
    screen.press(CTRL_C)
    assert screen.finish() == 130
    assert screen.shows_cursor
    assert "✓ ann  forty" in screen.text
    assert "Traceback" not in screen.text

    script(ann=says("not asked again"), bob=says("forty"), cy=says("forty"))
    resumed = paste(printed_command(screen.text, "resume"))
    assert resumed.status == 0
    assert "ann answered" not in resumed.err


def test_the_answer_is_rendered_and_hides_nothing(terminal, script):
    answer = "**Use** List<int>, see [here](https://example.com/x) &#x202E;\x1b]0;title\x07 [red]:smile:"
    screen = terminal("run", "Hi", *script(ann=says("\x1b[2J"), chair=says("yes", answer)), columns=120)
    assert screen.finish() == 0
    assert r"Use List<int>, see here (https://example.com/x) \u202e\x1b]0;title\x07 [red]:smile:" in screen.text
    assert not any(unwanted in screen.raw for unwanted in ("\x1b]", "\x1b[2J", "\u202e"))


@pytest.mark.parametrize(
    ("asked", "keys", "action", "answer"),
    [
        (ASK, "2\n", "accept", "2026"),
        (ASK, "\n", "decline", None),
        (ASK | {"assumption": ""}, "\n明年\n", "accept", "明年"),
        (ASK | {"options": ["2", "4"]}, "2\n", "accept", "2"),
    ],
    ids=[
        "a number picks an option",
        "enter assumes",
        "enter needs an assumption",
        "an option that is a number",
    ],
)
def test_a_question_is_asked_in_place(terminal, script, asked, keys, action, answer):
    screen = terminal("run", "When?", *script(manager=[asked, DISPATCH]))
    screen.expect(PROMPT)
    screen.press(keys)
    assert screen.finish() == 0
    pause = only_pause()
    assert (pause.action, pause.answer) == (action, answer)


@pytest.mark.parametrize(("key", "status", "command"), [(CTRL_D, 3, "answer"), (CTRL_C, 130, "resume")])
def test_leaving_a_question_keeps_it_open(terminal, script, key, status, command):
    screen = terminal("run", "When?", *script(manager=ASK))
    screen.press("\n")  # Pressed too early, it must not accept the assumption.
    screen.expect(PROMPT)
    screen.press(key)
    assert screen.finish() == status
    assert screen.shows_cursor
    assert printed_command(screen.text, command)
    assert only_pause().status == "open"


def test_a_question_answered_elsewhere_lets_the_run_go_on(terminal, script):
    screen = terminal("run", "When?", *script(manager=[ASK, DISPATCH]))
    screen.expect(PROMPT)
    with SyncRoundtable() as rt:
        rt.answer(rt.pauses()[0].id, "2025")
    assert screen.finish() == 0
    assert "answered elsewhere" in screen.text


def test_a_question_shows_its_deadline_and_stops_asking_after_it(terminal, script, write_table, sql, db):
    write_table("pause_timeout_seconds = 7000", 'on_pause_timeout = "assume"')
    screen = terminal("run", "When?", *script(manager=[ASK, DISPATCH]), "--db", db)
    screen.expect(r"Deadline: .*\(in 1h \d+m\)")
    sql("UPDATE rt_pauses SET expires_at = 1")
    assert screen.finish() == 0
    assert "ran out" in screen.text
    assert "Assumed    This year." in screen.text


@pytest.mark.parametrize(("words", "streams"), [(["--json"], {}), ([], {"stdin": subprocess.DEVNULL})])
def test_nothing_is_asked_under_json_or_without_a_keyboard(terminal, script, words, streams):
    screen = terminal("run", "When?", *script(manager=ASK), *words, stdout=subprocess.PIPE, **streams)
    assert screen.finish() == 3
    assert PROMPT not in screen.text
    assert "Which year?" in finish(screen.process).out
