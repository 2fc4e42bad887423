import os
from pathlib import Path

import pytest

from roundtable import SyncRoundtable
from tests.cli.apps import SHARED
from tests.support.panel import ASK, DISPATCH


@pytest.mark.parametrize("command", ["runs", "inbox", "batches"])
def test_without_a_database_a_list_is_empty(cli, command):
    plain, as_json = cli(command), cli(command, "--json", "--db", "sqlite:///new/x.db")
    assert (plain.status, as_json.status, as_json.json) == (0, 0, [])
    assert plain.out.startswith("There are no ")
    assert not list(Path().iterdir())


@pytest.mark.parametrize("words", ["show abc", "events abc", "cancel abc", "answer abc yes", "run hi --session abc"])
def test_without_a_database_an_id_is_not_found(cli, words):
    done = cli(*words.split(), "--json")
    assert (done.status, done.json["error"]["code"]) == (1, "not_found")
    assert not list(Path().iterdir())


def test_the_option_wins_over_the_variable(cli, run, monkeypatch):
    monkeypatch.setitem(os.environ, "ROUNDTABLE_DB", "from env.db")
    assert "--db 'from env.db'" in run("by variable").command("run")
    run("by option", "--db", "other.db")
    assert [found["task"] for found in cli("runs", "--json").json] == ["by variable"]
    assert [found["task"] for found in cli("runs", "--json", "--db", "other.db").json] == ["by option"]


def test_show_prints_what_run_did_and_the_transcript_on_request(cli, run):
    done = run()
    run_id = done.out.split()[-1]
    brief, whole = cli("show", run_id[:6]), cli("show", run_id, "--transcript")
    assert brief.out.startswith("Task       How many?\nStatus     succeeded\n")
    assert brief.out.endswith(done.out)
    assert "bob thinks so." not in brief.out
    assert "Round 1: bob\nbob thinks so.\nPosition: 1\n" in whole.out
    assert whole.out.count("All in all.") == 1


def test_show_succeeds_for_a_run_that_failed(cli, run, panel):
    panel.scripts["manager"] = RuntimeError("Down.")
    shown = cli("show", run("Hi", "--json").json["id"])
    assert shown.status == 0
    assert "Down." in shown.out


def test_runs_filters_and_pages(cli, run, panel):
    panel.scripts["manager"] = [ASK, DISPATCH]
    for task in "abcd":
        last = run(f"task {task}", "--request-id", task, "--json").json

    def tasks(*words):
        return "".join(found["task"][-1] for found in cli(*words, "--json").json)

    first = cli("runs", "--status", "succeeded", "--limit", "2")
    assert [line[-6:] for line in first.out.splitlines()[1:]] == ["task d", "task c"]
    assert tasks(*first.words("runs")) == "b"
    assert tasks("runs", "--status", "failed", "--status", "waiting_input") == "a"
    assert tasks("runs", "--request-id", "b") == "b"
    assert tasks("runs", "--session", last["session_id"]) == "d"
    assert tasks("runs", "--user", "nobody") == ""


def test_the_inbox_has_the_command_that_answers_each_question(cli, run, panel):
    panel.scripts["manager"] = [ASK, ASK | {"question": "Which month?"}, DISPATCH]
    run("first")
    run("second")
    assert [pause["task"] for pause in cli(*cli("inbox", "--limit", "1").words("inbox"), "--json").json] == ["second"]
    assert cli(*cli("inbox", "--app", SHARED).words("answer")).status == 0
    assert [pause["task"] for pause in cli("inbox", "--json").json] == ["second"]


def test_events_are_listed_from_a_number_on(cli, run):
    run_id = run("Hi", "--json").json["id"]
    events = cli("events", run_id, "--json").json
    assert cli("events", run_id, "--after", "3", "--json").json == events[3:]
    lines = [line.split() for line in cli("events", run_id).out.splitlines()]
    assert [(int(line[0]), line[2]) for line in lines] == [(event["seq"], event["type"]) for event in events]


def test_following_events_drives_a_queued_run_to_its_end(cli, panel, write_table):
    with SyncRoundtable("q.db") as rt:
        queued = rt.start("t.toml", "Hi")
    events = cli("events", queued.id, "--follow", "--db", "q.db", "--app", SHARED, "--json").json
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert events[-1]["type"] == "run.succeeded"


def test_a_long_inbox_comes_in_pages(cli, run, panel, monkeypatch):
    monkeypatch.setattr("roundtable.cli.commands.questions._GROUPS_ON_A_PAGE", 1)
    panel.scripts["manager"] = [ASK, ASK | {"question": "Which month?"}]
    run("first")
    run("second")
    first = cli("inbox")
    assert ("Which year?" in first.out, "Which month?" in first.out) == (True, False)
    second = cli("inbox", "--page", "2")
    assert ("Which year?" in second.out, "Which month?" in second.out) == (False, True)
    assert "inbox --page 2" in first.out + first.err
    assert len(cli("inbox", "--json").json) == 2
