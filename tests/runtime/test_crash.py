"""Kill a process at every write of a run in turn. A resume must end just as if nothing had happened."""

import itertools
import os
from collections import Counter

import pytest

from roundtable import Roundtable
from roundtable.testing import FunctionModel
from roundtable_store import writer
from tests.support.panel import ASK, DISPATCH, events_of, prompt, says, table
from tests.support.processes import exit_code, spawn

KILLED = 9
SCHEMA = {"type": "object", "required": ["n"]}
TABLES = {
    "structured": table(vote="number", max_rounds=2),
    "council with data": table(mode="council", output_schema=SCHEMA, seats=["ann", "bob", "cy", "broken"]),
}


def model(log):
    """Its replies depend on the request alone, so they are the same in every process."""

    async def reply(request):
        with log.open("a") as file:
            print(request.agent_id, request.stage, request.round, "2025" in prompt(request), file=file)
        match request.agent_id, request.stage:
            case "manager", _:
                return DISPATCH if "The user said: 2025" in prompt(request) else ASK
            case "broken", _:
                raise RuntimeError("It never works.")
            case _, "peer_ranking":
                return says("B, A")
            case _, "validation":
                return {"n": 2}
            case "chair", _:
                return says(2, "On balance.") + "\nDISSENT: A"
            case seat, _:
                return says(
                    {"ann": request.round, "bob": 2, "cy": 3}[seat], f"{seat} in round {request.round}."
                )

    return FunctionModel(reply)


async def user(db, log, name):
    """What a careful script does. It is safe to run again from the top."""
    async with Roundtable(db, models={"main": model(log)}) as rt:
        run = await rt.run(TABLES[name], "How many?", request_id="q-1")
        if run.pauses:
            await rt.answer(run.pauses[0].id, "2025", idempotency_key="a-1")
            run = await rt.wait(run.id)
        return run, await events_of(rt, run.id)


async def die_at_write(number, committed, db, log, name):
    writer.MAX_SHARED_WRITES = 1
    commit, count = writer.Writer._commit, itertools.count(1)

    async def commit_or_die(self, writes):
        fatal = next(count) == number
        if committed or not fatal:
            await commit(self, writes)
        if fatal:
            os._exit(KILLED)

    writer.Writer._commit = commit_or_die
    await user(db, log, name)


def story(events):
    """The events without ids and times. Seats that speak together may finish in any order."""
    told = [
        (
            event.type,
            event.agent_id,
            {key: value for key, value in event.data.items() if "pause_id" not in key},
        )
        for event in events
        if event.type != "run.recovered"
    ]
    groups = itertools.groupby(told, key=lambda event: event[0].startswith("turn.") and event[2]["stage"])
    return [sorted(group, key=str) if together else list(group) for together, group in groups]


@pytest.mark.parametrize(
    ("name", "committed"), [("structured", False), ("structured", True), ("council with data", True)]
)
async def test_a_run_killed_at_any_write_ends_the_same(tmp_path, name, committed):
    expected, expected_events = await user(tmp_path / "whole.db", tmp_path / "whole.log", name)
    all_calls = Counter((tmp_path / "whole.log").read_text().splitlines())
    assert expected.status == "succeeded"
    assert set(all_calls.values()) == {1}

    for number in itertools.count(1):
        db, log = tmp_path / f"{number}.db", tmp_path / f"{number}.log"
        code = await exit_code(spawn(die_at_write, number, committed, db, tmp_path / "lost.log", name))
        if code != KILLED:
            break
        async with Roundtable(db, drive=False) as rt:
            before = [event for run in await rt.runs() for event in await events_of(rt, run.id)]
        recorded = [event for event in before if event.type in ("turn.completed", "turn.failed")]
        log.touch()
        run, events = await user(db, log, name)

        assert (run.result, run.usage) == (expected.result, expected.usage), number
        assert story(events) == story(expected_events), number
        assert [event.seq for event in events] == list(range(1, len(events) + 1)), number
        assert events[: len(before)] == before, number
        assert len(log.read_text().splitlines()) == len(all_calls) - len(recorded), number
    assert code == 0
    assert number > 30
