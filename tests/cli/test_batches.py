import csv
import json
import signal
from collections import Counter
from pathlib import Path

import pytest

from tests.cli.apps import CLERK
from tests.cli.processes import finish, wait_for

BATCH = ["batch", "in.csv", "--table", "t.toml", "--out", "out.csv", "--app", CLERK]


@pytest.fixture(autouse=True)
def _priced_table(write_table):
    """A call reserves $1.00 and costs $0.10, and a row is two calls."""
    write_table(
        'vote = "number"',
        "[models.main]",
        "price = { input = 0, output = 10_000 }",
        "settings = { max_tokens = 100 }",
        "max_retries = 0",
        seats=["ann"],
    )


def fill(*rows, header="task"):
    Path("in.csv").write_text("\n".join([header, *rows]) + "\n")


def column(name):
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
        return [row[name] for row in csv.DictReader(file)]


def calls():
    log = Path("calls.log")
    return Counter(log.read_text().splitlines() if log.exists() else ())


def test_a_dry_run_leaves_nothing_and_a_trial_projects_the_cost(cli):
    fill(*"abcdefgh")
    dry = cli(*BATCH, "--dry-run")
    assert (dry.status, "8 rows would be worked on" in dry.out) == (0, True)
    assert {path.name for path in Path().iterdir()} == {"in.csv", "t.toml"}

    trial = cli(*dry.words("batch"))
    assert "5 done · 3 to do" in trial.out
    assert "about $1.60" in trial.out
    assert cli(*trial.words("batch"), "--json").json["succeeded"] == 8
    assert set(calls().values()) == {1}
    assert cli("batches").out.splitlines()[1].split()[:5] == ["out", "8", "0", "0", "$1.60"]
    assert [len(cli("runs", "--batch", name, "--json").json) for name in ("out", "other")] == [8, 0]


def test_a_failed_row_outranks_a_waiting_one_and_the_printed_command_retries_it(cli):
    fill("poison", "vague", "fine")
    done = cli(*BATCH)
    assert (done.status, "1 done · 1 waiting · 1 failed" in done.out) == (1, True)
    assert "Which year?" in cli(*done.words("inbox")).out
    Path("mended").touch()
    assert cli(*done.words("batch")).status == 3
    assert column("rt_status") == ["succeeded", "waiting_input", "succeeded"]


def test_a_cap_stops_the_batch_and_inf_lifts_it(cli):
    fill(*"abcdef")
    capped = cli(*BATCH, "--max-cost", "1.35")
    assert (capped.status, "reached its cap" in capped.out) == (3, True)
    assert "NEW_CAP" in cli("inbox").command("answer")
    assert cli("inbox", "--accept-assumptions", "--json").json["answered"] == []
    assert cli(*("inf" if word == "USD" else word for word in capped.words("batch"))).status == 0
    assert column("rt_status") == ["succeeded"] * 6


def test_one_answer_serves_a_group_and_only_in_the_named_batch(cli):
    fill(*(f"vague [b]{n}" for n in range(5)))
    cli(*BATCH)
    cli("run", "vague too", "--table", "t.toml", "--app", CLERK)
    listed = cli("inbox", "--batch", "out")
    assert listed.out.count("Which year?") == 1
    assert all(words in listed.out for words in ("Asked 5 times", "vague [b]", "and 2 more"))

    before = calls()
    stored = cli(*("In 1999" if word == "YOUR ANSWER" else word for word in listed.words("answer")))
    assert (stored.out, "run the batch 'out' again" in stored.err) == ("Stored 5 answers.\n", True)
    assert calls() == before
    assert cli(*BATCH).status == 0
    assert column("rt_verdict") == ["1999"] * 5

    assumed = cli("inbox", "--accept-assumptions", "--app", CLERK)
    assert cli(*assumed.words("resume"), "--json").json["result"]["assumptions"]


def test_at_a_terminal_there_is_a_bar_and_the_inbox_asks_each_group_once(cli, terminal):
    fill("vague a", "vague b", "stuck")
    screen = terminal(*BATCH, columns=60)
    screen.expect("2/3\n0 done · 2 waiting · 0 failed")
    screen.press("\x03")
    screen.expect("Finishing 1 call in flight.")
    screen.press("\x03")
    assert screen.finish() == 130
    assert screen.shows_cursor
    assert "run the same command again" in " ".join(screen.text.split())
    assert column("rt_status")[:2] == ["waiting_input"] * 2

    screen = terminal("inbox", "--answer")
    screen.expect("›")
    screen.press("In 1999\n")
    assert (screen.finish(), "Stored 2 answers" in screen.text) == (0, True)
    Path("mended").touch()
    cli(*BATCH)
    assert column("rt_verdict") == ["1999", "1999", "5"]


def test_after_a_kill_the_batch_goes_on_without_repeating_a_recorded_call(cli, spawn):
    fill("a", "bb", "stuck", "cccc")
    process = spawn(*BATCH, "--concurrency", "1", "--max-cost", "10")
    wait_for(lambda: calls()["stuck"])
    process.kill()
    assert finish(process).status == -signal.SIGKILL
    assert "$0.6000, with $0.1000 counted for 1 call lost" in cli("batches").out
    Path("mended").touch()
    done = cli(*BATCH)
    assert (done.status, "\nSpent      $0.9000, with" in done.out) == (0, True)
    assert column("rt_verdict") == ["1", "2", "5", "4"]
    assert set(calls().values()) == {1}


def test_the_first_ctrl_c_records_the_calls_in_flight_and_starts_no_more(cli, terminal):
    fill("stuck", "bb")
    screen = terminal(*BATCH, "--concurrency", "1")
    wait_for(lambda: calls()["stuck"])
    screen.press("\x03")
    screen.expect("Finishing 1 call in flight")
    Path("mended").touch()
    assert screen.finish() == 130
    assert calls() == {"manager stuck": 1, "stuck": 1, "ann stuck": 1}
    summary = cli(*BATCH, "--json").json
    assert (summary["succeeded"], summary["lost_calls"], set(calls().values())) == (2, 0, {1})


def test_a_changed_table_is_refused_with_the_command_that_keeps_the_rows(cli):
    fill("a")
    cli(*BATCH)
    Path("t.toml").write_text(Path("t.toml").read_text() + '\ninstructions = "Be brief."')
    refused = cli(*BATCH)
    assert (refused.status, "table_changed" in refused.err) == (1, True)
    assert cli(*refused.words("batch")).status == 0
    assert set(calls().values()) == {1}


def test_an_expected_column_is_checked_first_and_gives_a_report(cli):
    fill("a,1", "bb,3", header="task,right")
    refused = cli(*BATCH, "--expected-column", "rihgt")
    assert (refused.status, "right" in refused.err, calls()) == (2, True, {})
    assert "out.report.html" in cli(*BATCH, "--expected-column", "right").out
    assert "50.0%" in Path("out.report.html").read_text()


def test_a_report_replaces_only_a_report(cli):
    fill("a")
    cli(*BATCH)
    (run_id,) = column("rt_run_id")
    for target, name in (("out", "out.report"), ("out.csv", "out.report"), (run_id, f"run-{run_id[:8]}")):
        for form in ("html", "md") * 2:
            assert Path(cli("report", target, "--format", form).out.strip()).name == f"{name}.{form}"
    assert cli("report", "out", "--out", "x.md").status == 0
    assert cli("report", "out", "--out", "-", "--format", "md").out == Path("x.md").read_text()
    assert cli("report", "out", "--out", "x.md", "--format", "html").status == 2

    Path("notes.md").write_text("# Mine\n\nKeep this.\n")
    for name in ("in.csv", "out.csv", "notes.md"):
        before = Path(name).read_bytes()
        refused = cli("report", "out", "--out", name, "--format", "md", "--json")
        assert (refused.json["error"]["code"], Path(name).read_bytes()) == ("already_exists", before)


def test_a_capped_run_takes_a_higher_cap_at_the_terminal_or_stops_by_command(cli, terminal):
    words = ["run", "abc", "--table", "t.toml", "--app", CLERK, "--max-cost", "1.05"]
    assert "To stop with what has been paid for" in cli(*words).out
    screen = terminal(*words)
    screen.expect("higher cap in dollars(?s:.*)›")
    screen.press("$5\n")
    assert screen.finish() == 0


def test_a_standing_answer_serves_the_rows_that_ask_later(cli):
    fill("vague 1", "vague 2")
    cli(*BATCH, "--limit", "1")
    (pause,) = json.loads(cli("inbox", "--json").out)
    assert "Stored 1 answer" in cli("answer", pause["id"], "2031", "--all", "--batch", "out", "--standing").out
    assert (cli(*BATCH).status, column("rt_status")) == (0, ["succeeded"] * 2)


@pytest.mark.parametrize(
    ("changed", "cause"),
    [
        ([], 'the task template was "Count {task}." and is now not given'),
        (["--task-template", "Count {task}"], 'the task template was "Count {task}." and is now "Count {task}"'),
        (["--task-column", "note"], 'and the task column was not given and is now "note"'),
        (["--task-template", "Count {task}.", "--text-column", "note"], "because the text column was not given"),
    ],
)
def test_finished_rows_that_other_options_would_ask_again_are_told_of_beforehand(cli, changed, cause):
    meant = [*BATCH, "--task-template", "Count {task}."]
    fill("a,x", "a,x", "b,y", header="task,note")
    cli(*meant)
    fill("a,x", "a,x", "b,y", "new,z", header="task,note")
    dry = cli(*BATCH, *changed, "--dry-run")
    assert ("This asks 3 finished rows again" in dry.out, cause in dry.out) == (True, True)

    trial = cli(*BATCH, *changed, "--limit", "1")
    assert (trial.status, trial.err.startswith("Note: Batch out: This asks 1 finished row again")) == (0, True)
    assert "This asks 2 finished rows again" in cli(*BATCH, *changed, "--dry-run").out

    paid = calls()
    back = cli(*meant, "--limit", "3")
    assert ("3 done" in back.out, "This asks" in back.out + back.err, calls()) == (True, False, paid)
