import json
import signal
from pathlib import Path

import pytest

from roundtable import Roundtable
from roundtable.cli.hints import Hints
from roundtable.models import ModelError
from tests.cli import apps
from tests.cli.processes import finish, wait_for
from tests.support.databases import execute
from tests.support.panel import DISPATCH, Panel, says, table
from tests.support.workers import once, working

DB = Path(".roundtable/roundtable.db")
SECRET = "postgresql://ann:s3cret@127.0.0.1:1/runs"


@pytest.fixture
def detach(cli, write_table):
    """Stores a run on a table whose model this command lacks."""
    write_table('vote = "number"', seats=["ann"])
    return lambda task, *words: cli("run", task, "--table", "t.toml", "--detach", *words)


def test_a_detached_run_is_only_stored(detach, cli, panel):
    stored = detach("Go", "--app", apps.SHARED)
    [run] = cli("runs", "--json").json
    assert (stored.status, stored.out, panel.calls) == (0, f"Run {run['id']} is queued.\n", {})
    assert stored.words("worker") == ["worker", "--app", apps.SHARED]
    queue = cli("queue")
    assert f"queued run {run['id']}" in queue.out
    assert queue.words("worker") == ["worker"]
    assert cli("queue", "--json").json["counts"]["queued"] == 1


def test_a_worker_does_runs_answers_and_batches_and_hands_back_at_sigterm(detach, cli, spawn):
    vague = detach("vague", "--json").json
    worker = spawn("worker", "--app", apps.CLERK, "--concurrency", "2", "--drain", "0.1", "--json")
    [pause] = wait_for(lambda: cli("inbox", "--json").json)
    assert cli("answer", pause["id"], "In 1999", "--detach").status == 0
    assert wait_for(lambda: cli("show", vague["id"], "--json").json["result"])["verdict"] == "1999"

    Path("in.txt").write_text("one\nthree\npoison\n")
    batch = cli("batch", "in.txt", "--table", "t.toml", "--out", "out.jsonl", "--workers", "--json")
    assert (batch.status, batch.json["succeeded"], batch.json["failed"]) == (1, 2, 1)
    assert [json.loads(line)["rt_verdict"] for line in Path("out.jsonl").read_text().splitlines()[:2]] == ["3", "5"]

    stuck = detach("stuck", "--json").json
    wait_for(lambda: "\nstuck\n" in Path("calls.log").read_text())
    assert "1 in flight on 1 worker" in cli("queue").out
    worker.send_signal(signal.SIGTERM)
    stopped = finish(worker)
    assert (stopped.status, stopped.json) == (0, {"stopped": True})
    assert f"INFO Run {vague['id']} succeeded" in stopped.err
    assert "Gave up on 1 call" in stopped.err
    assert cli("show", stuck["id"], "--json").json["status"] == "queued"


def test_recover_lists_and_then_frees_a_lost_run(detach, cli):
    run = detach("Lost\x1b[2J", "--json").json
    execute(DB, "UPDATE rt_runs SET status = 'running', owner = 'far away', heartbeat_at = 1, token = 1")
    recover = cli("queue").words("queue")
    assert cli(*recover, "--dry-run").out == f"Run {run['id']} has lost its worker: Lost\\x1b[2J\n"
    assert [found["status"] for found in cli(*recover, "--dry-run", "--json").json] == ["running"]
    assert "is queued again" in cli(*recover).out
    assert cli(*recover, "--json").json == []
    assert "Going on from where the run stopped." in cli("events", run["id"]).out


def test_the_worker_passes_its_options_on(cli, monkeypatch):
    given = {}

    async def work(self, **terms):
        given.update(terms)

    monkeypatch.setattr(Roundtable, "work", work)
    words = "--concurrency 3 --temporal localhost:7233 --retry-delay 1 --retry-delay 2 --max-attempts 5 --drain 0"
    assert cli("worker", *words.split()).status == 0
    expected = {"concurrency": 3, "retry_delays": [1, 2], "max_attempts": 5, "drain_seconds": 0}
    assert given == expected | {"temporal": "localhost:7233"}


@pytest.mark.parametrize("words", [["--concurrency", "0"], ["--drain", "-1"], ["--retry-delay", "nan"]])
def test_a_bad_option_is_refused_by_name(cli, words):
    refused = cli("worker", *words)
    assert (refused.status, words[0] in refused.err, DB.exists()) == (2, True, False)


@pytest.fixture
async def retried_follow_up():
    outage = ModelError("Down.", code="model_unreachable", retryable=True)
    panel = Panel(manager=[{"decision": "direct", "answer": "Paris."}, DISPATCH], ann=[outage, says(1)])
    async with Roundtable(DB, models={"main": panel}) as rt:
        first = await rt.run(table(["ann"], models={"main": {"model": "m", "max_retries": 0}}), "Where?")
        run = await rt.start(None, "Sure?", session_id=first.session_id)
        async with working(rt, retry_delays=[0]):
            return await once(rt, run, status="succeeded")


def test_a_retry_and_an_escalation_are_told(retried_follow_up, cli):
    events = cli("events", retried_follow_up.id).out
    assert "Attempt 2 follows in 0s, after model_unreachable" in events
    assert "This one goes to the panel." in events
    assert "Attempts" in cli("show", retried_follow_up.id).out


@pytest.mark.parametrize(
    "words",
    [
        ["queue", "--db", SECRET],
        ["queue", "--db", "postgresql://ann@127.0.0.1:1/runs?password=s3cret"],
        ["queue", SECRET],
        ["queue", f"--bd={SECRET}"],
        ["worker", "--db", SECRET.replace(":1/", ":port/")],
        ["run", "Go", "--detach", "--db", SECRET.replace("://", ":/")],
        ["run", "Go", "--detach", "--db", "host=127.0.0.1 user=ann password=s3cret"],
    ],
)
def test_no_error_shows_the_databases_password(cli, words):
    refused = cli(*words, "--json")
    assert refused.json["error"]
    assert ("s3cret" in refused.out + refused.err, list(Path().iterdir())) == (False, [])


def test_no_hint_shows_the_databases_password(monkeypatch):
    assert Hints(SECRET).to("Go", "worker").command.endswith("worker --db postgresql://ann@127.0.0.1:1/runs")
    monkeypatch.setenv("ROUNDTABLE_DB", SECRET)
    assert Hints(SECRET).to("Go", "worker").command.endswith('worker --db "$ROUNDTABLE_DB"')
