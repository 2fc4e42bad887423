import io
import subprocess
from pathlib import Path

import pytest

from roundtable.models import ModelError, Reply
from tests.cli.apps import SHARED
from tests.cli.processes import finish, paste
from tests.support.fields import PAPER, PATIENTS, claim, fills
from tests.support.panel import ASK, DISPATCH, prompt, says


def test_the_answer_goes_to_stdout_and_progress_to_stderr(spawn, server):
    server.script = lambda request: says("yes", "It **works**.")
    done = finish(spawn("run", "-", "--table", "t.toml", stdin=subprocess.PIPE), "\ufeff可以吗?".encode())
    assert done.status == 0
    assert done.out.startswith("It **works**.\n\nVerdict    yes\n")
    assert "ann answered: yes" in done.err
    assert "\x1b" not in done.out + done.err
    assert "可以吗?" in server.requests[0].prompt
    assert not any(request.streamed for request in server.requests)


def test_the_answer_comes_with_all_that_qualifies_it(run, panel, write_table):
    write_table('vote = "number"', "max_rounds = 1", seats=["ann", "bob", "cy", "di"])
    panel.scripts |= {
        "manager": DISPATCH | {"assumption": "In euros."},
        "cy": says(2),
        "di": ModelError("It broke."),
        "chair": says(2, "Two."),
    }
    done = run()
    assert done.out.splitlines()[2:9] == [
        "Verdict    1",
        "Agreement  67% of the seats that answered (1 absent)",
        "Votes      2 of 4 seats that were asked",
        "Dissent    cy: 2",
        "Absent     di: main: It broke.",
        "Assumed    In euros.",
        "Warning    The chair's text concludes 2, but the vote's verdict is 1.",
    ]
    assert "(estimated), cost unknown" in done.out
    assert "manager calls a round: It takes thought." in done.err
    assert "di is absent" in done.err


def test_the_end_of_a_council_is_not_put_down_to_the_manager(run, panel, write_table):
    write_table('mode = "council"', 'vote = "number"', "routing = false")
    panel.scripts["cy"] = says(2)
    assert "Ended      no further round was needed\n" in run().out


def test_a_known_cost_is_shown(run, panel):
    reply = Reply('{"decision": "direct", "answer": "Four."}', input_tokens=1200, output_tokens=5, cost_usd=0.0123)
    panel.scripts["manager"] = reply
    assert "1 model call, 1,200 tokens in, 5 out, cost $0.0123\n" in run().out


@pytest.mark.parametrize("text", ["-5", "true", "null", "[1]", '{"a":1}', "- a list", "-hello there", "@t.toml"])
def test_tasks_and_answers_stay_text(cli, run, panel, text):
    panel.scripts["manager"] = [ASK, DISPATCH]
    waiting = run(text, "--json").json
    assert waiting["task"] == text
    assert cli("answer", waiting["pauses"][0]["id"], text, "--app", SHARED).status == 0
    events = cli("events", waiting["id"], "--json").json
    assert [event["data"]["answer"] for event in events if event["type"] == "pause.answered"] == [text]


def test_a_task_that_looks_like_an_option_goes_after_two_hyphens(cli, panel):
    done = cli("run", "--app", SHARED, "--model", "main", "--json", "--", "--help")
    assert (done.json["task"], done.json["table"]) == ("--help", "default")


def test_a_task_on_stdin_must_be_text(run, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"caf\xe9")))
    done = run("-")
    assert done.status == 2
    assert "not UTF-8" in done.err


def test_a_repeated_request_costs_nothing_and_a_changed_one_is_refused(run, panel):
    first = run("One", "--request-id", "q", "--json").json
    calls = panel.calls
    assert run("One", "--request-id", "q", "--json").json == first
    assert panel.calls == calls
    changed = run("Two", "--request-id", "q", "--json")
    assert (changed.status, changed.json["error"]["code"]) == (1, "idempotency_conflict")


def test_the_printed_follow_up_keeps_the_session_and_its_table(cli, run, panel):
    second = cli(*run("First things").words("run"), "--json").json
    assert second["table"] == "t"
    assert "First things" in prompt(panel.of("manager")[-1])


def test_force_panel_skips_the_manager(run, panel):
    run("Hi", "--force-panel")
    assert panel.calls == {"ann": 1, "bob": 1, "cy": 1, "chair": 1}


def test_a_question_is_printed_with_a_command_that_answers_it(spawn, script):
    waiting = finish(spawn("run", "When?", *script(manager=ASK), "--db", "it's my.db"))
    assert waiting.status == 3
    assert "Which year?\n  • 2025\n  • 2026\nAssumption: This year." in waiting.out
    script()
    done = paste(waiting.command("answer"))
    assert (done.status, done.out.splitlines()[0]) == (0, "All in all.")


def test_under_json_the_question_goes_to_stderr(run, panel):
    panel.scripts["manager"] = ASK
    done = run("When?", "--json")
    assert (done.status, done.json["status"]) == (3, "waiting_input")
    assert done.words("answer")[1] == done.json["pauses"][0]["id"]


def test_declining_goes_on_with_the_assumption_and_closes_the_question(cli, run, panel):
    panel.scripts["manager"] = [ASK, DISPATCH]
    pause = run().words("answer")[1]
    assert "Assumed    This year." in cli("answer", pause[:8], "--decline", "--app", SHARED).out
    again = cli("answer", pause, "2026", "--json")
    assert (again.status, again.json["error"]["code"]) == (1, "pause_not_open")


def test_an_answer_is_kept_when_its_run_cannot_go_on_here(cli, run, panel):
    panel.scripts["manager"] = [ASK, DISPATCH]
    stuck = cli("answer", run().words("answer")[1], "The year 1999")
    assert stuck.status == 2
    assert "unknown_model" in stuck.err
    assert "Your answer is stored" in stuck.err
    assert cli(*stuck.words("resume"), "--app", SHARED).status == 0
    assert "The year 1999" in prompt(panel.of("ann")[0])


def test_a_busy_session_points_to_its_run(run, panel):
    panel.scripts["manager"] = ASK
    waiting = run("One", "--json").json
    refused = run("Two", "--session", waiting["session_id"])
    assert refused.status == 1
    assert "pause_pending" in refused.err
    assert refused.words("resume")[1] == waiting["id"]


def test_a_failed_run_says_why_and_how_to_resume(cli, run, panel):
    panel.scripts["chair"] = [ModelError("No credit.", code="quota_exceeded"), says("yes")]
    failed = run()
    assert (failed.status, failed.out) == (1, "")
    assert "The run failed (quota_exceeded): main: No credit." in failed.err
    assert cli(*failed.words("resume")).status == 0
    assert panel.calls == {"manager": 1, "ann": 1, "bob": 1, "cy": 1, "chair": 2}


def test_resume_alone_takes_the_latest_unfinished_run_and_says_which(cli, run, panel):
    panel.scripts["manager"] = [ASK, ModelError("Down."), DISPATCH]
    waiting, failed, _ = (run(task, "--json").json for task in ("waits", "fails", "succeeds"))
    first, second = cli("resume", "--app", SHARED), cli("resume", "--app", SHARED)
    assert (first.status, second.status) == (0, 3)
    assert f"Resuming run {failed['id']}, which failed: fails" in first.err
    assert f"Resuming run {waiting['id']}, which is waiting" in second.err


def test_resume_says_when_there_is_nothing_to_resume(cli, run):
    before = cli("resume")
    assert not Path(".roundtable").exists()
    run()
    for done in (before, cli("resume")):
        assert done.status == 1
        assert "nothing to resume" in done.err


def test_a_cancelled_run_cannot_be_resumed(cli, run, panel):
    panel.scripts["manager"] = ASK
    run_id = run("Hi", "--json").json["id"]
    cancelled = cli("cancel", run_id, "--json")
    assert (cancelled.status, cancelled.json["status"]) == (0, "cancelled")
    refused = cli("resume", run_id, "--json")
    assert (refused.status, refused.json["error"]["code"]) == (1, "run_not_resumable")


def test_cancelling_an_ended_run_says_so(cli, run):
    done = cli("cancel", run("Hi", "--json").json["id"])
    assert done.status == 0
    assert "had already succeeded" in done.out


def test_each_field_comes_with_its_votes_and_its_quote(cli, panel):
    Path("trial.txt").write_text(PAPER)
    reply = fills(title=None, year=claim(2021, "Out in 2021"), design=None, sample_size=PATIENTS, countries=None)
    other = {"fields": reply["fields"] | {"sample_size": {"value": 64}}}
    panel.scripts |= {"reader": reply, "checker": reply, "skeptic": other}
    done = cli("run", "Extract.", "--table", "extract", "--model", "main", "--source", "trial.txt", "--app", SHARED)
    assert done.out.splitlines()[2:9] == [
        "Field      title: not reported · 3 of 3",
        "Field      year: 2021 · 3 of 3",
        'UNVERIFIED trial.txt: "Out in 2021" (not found in the source)',
        "Doubtful   year is unsupported: the quote is not found in the source.",
        "Field      design: not reported · 3 of 3",
        "Disputed   sample_size: 120 · 2 of 3",
        'Verified   trial.txt, line 1: "We enrolled 120 adults"',
    ]
