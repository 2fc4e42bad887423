"""Kill a process at every write of a run in turn. A resume must end just as if nothing had happened."""

import itertools
import os
from collections import Counter

import pytest

from roundtable import Roundtable, Table, ToolContext, tool
from roundtable.testing import FunctionModel, Reply
from roundtable_store import writer
from tests.support.databases import set_up
from tests.support.panel import ASK, DISPATCH, call, decisions, events_of, prompt, says, table, using
from tests.support.processes import exit_code, spawn

KILLED = 9
SCHEMA = {"type": "object", "required": ["n"]}
TABLES = {
    "structured": table(vote="number", max_rounds=2),
    "council with data": table(mode="council", output_schema=SCHEMA, seats=["ann", "bob", "cy", "broken"]),
    "tools": Table(
        model="main",
        vote="number",
        max_rounds=1,
        seats=[
            {"id": "worker", "tools": ["look", "save", "pay"]},
            {"id": "team", "table": table(seats=["bob"], vote="number", routing=False)},
        ],
    ),
}
WORK = using(
    [call("look"), call("save"), call("pay", amount=1), call("pay", amount=2)],
    call("request_clarification", question="Sure?"),
)


@pytest.fixture
def new_db(request, database, tmp_path):
    if database == "postgres":
        return request.getfixturevalue("postgres_databases").emptied
    numbers = itertools.count()
    return lambda: set_up(tmp_path / f"{next(numbers)}.db")


def tools(log):
    """Each change is a line in a file beside the log."""

    def change(ctx: ToolContext, amount: int = 0):
        with log.with_suffix(".changes").open("a") as file:
            print(ctx.call_id, amount, file=file)
        return "changed"

    return [
        tool(risk="read", name="look")(lambda: "seen"),
        tool(risk="write", name="save")(change),
        tool(name="pay")(change),
    ]


def changes(log):
    path = log.with_suffix(".changes")
    return [line.split() for line in path.read_text().splitlines()] if path.exists() else []


def model(log):
    """Its replies depend on the request alone, so they are the same in every process."""

    async def reply(request):
        with log.open("a") as file:
            print(
                request.agent_id,
                request.stage,
                request.round,
                "2025" in prompt(request),
                len(request.messages),
                file=file,
            )
        match request.agent_id, request.stage:
            case "manager", _:
                return DISPATCH if "The user said: 2025" in prompt(request) else ASK
            case "worker", _:
                reply = WORK(request)
                return reply if isinstance(reply, Reply) else says(2, "Done.")
            case "broken", _:
                raise RuntimeError("It never works.")
            case _, "peer_ranking":
                return says("B, A")
            case _, "validation":
                return {"n": 2}
            case "chair", _:
                return says(2, "On balance.") + "\nDISSENT: A"
            case seat, _:
                return says({"ann": request.round, "bob": 2, "cy": 3}[seat], f"{seat} in round {request.round}.")

    return FunctionModel(reply)


async def user(db, log, name):
    """What a careful script does. It is safe to run again from the top."""
    async with Roundtable(db, models={"main": model(log)}, tools=tools(log)) as rt:
        run = await rt.run(TABLES[name], "How many?", request_id="q-1")
        while run.pauses:
            pause = run.pauses[0]
            if pause.kind == "approval":
                await rt.decide(pause.id, decisions(pause, "approve", "reject"))
            elif pause.kind == "unknown_outcome":
                happened = pause.calls[0].call_id in dict(changes(log))
                await rt.answer(pause.id, "skip" if happened else "run again")
            else:
                await rt.answer(pause.id, "2025")
            run = await rt.wait(run.id)
        return run, await events_of(rt, run.id)


async def die_at_write(number, committed, db, log, name, script=user):
    writer.MAX_SHARED_WRITES = 1
    commit, count = writer.Writer._commit, itertools.count(1)

    async def commit_or_die(self, writes):
        fatal = next(count) == number
        if committed or not fatal:
            await commit(self, writes)
        if fatal:
            os._exit(KILLED)

    writer.Writer._commit = commit_or_die
    await script(db, log, name)


def story(events):
    """The events without ids and times. Seats that speak together may finish in any order."""
    told = [
        (event.type, event.agent_id, {key: value for key, value in event.data.items() if "pause_id" not in key})
        for event in events
        if event.type != "run.recovered"
    ]
    groups = itertools.groupby(told, key=lambda event: event[0].startswith("turn.") and event[2]["stage"])
    return [sorted(group, key=str) if together else list(group) for together, group in groups]


async def crashes(new_db, tmp_path, name, committed, step=1):
    """For each write in turn: the log of a run killed there, what it had recorded, and how it ended."""
    for number in itertools.count(1, step):
        db, log = new_db(), tmp_path / f"{number}.log"
        code = await exit_code(spawn(die_at_write, number, committed, db, log.with_suffix(".lost"), name))
        if code != KILLED:
            break
        async with Roundtable(db, drive=False) as rt:
            before = [event for run in await rt.runs() for event in await events_of(rt, run.id)]
            recorded = sum(run.usage.model_calls for run in await rt.runs())
        recorded += sum(event.type == "turn.failed" for event in before)
        log.touch()
        run, events = await user(db, log, name)
        assert [event.seq for event in events] == list(range(1, len(events) + 1)), number
        assert events[: len(before)] == before, number
        yield log, run, events, recorded + len(log.read_text().splitlines())
    assert code == 0
    assert number > 30


async def whole(new_db, tmp_path, name):
    run, events = await user(new_db(), tmp_path / "whole.log", name)
    calls = Counter((tmp_path / "whole.log").read_text().splitlines())
    assert (run.status, set(calls.values())) == ("succeeded", {1})
    return run, events, len(calls)


@pytest.mark.databases("sqlite")
@pytest.mark.parametrize(
    ("name", "committed"), [("structured", False), ("structured", True), ("council with data", True)]
)
async def test_a_run_killed_at_any_write_ends_the_same(new_db, tmp_path, name, committed):
    expected, expected_events, expected_calls = await whole(new_db, tmp_path, name)
    async for log, run, events, calls in crashes(new_db, tmp_path, name, committed):
        assert (run.result, run.usage, calls) == (expected.result, expected.usage, expected_calls), log
        assert story(events) == story(expected_events), log


@pytest.mark.databases
@pytest.mark.parametrize(
    ("database", "committed", "step"), [("sqlite", False, 1), ("sqlite", True, 1), ("postgres", True, 5)]
)
async def test_a_run_with_tools_killed_at_any_write_changes_each_thing_once(new_db, tmp_path, committed, step):
    """The writes are the same on PostgreSQL, where each try is slower, so there every fifth is tried."""
    expected, expected_events, expected_calls = await whole(new_db, tmp_path, "tools")
    doubts = 0
    async for log, run, events, calls in crashes(new_db, tmp_path, "tools", committed, step):
        assert [amount for _, amount in changes(log)] == ["0", "1"], log
        assert (run.result.answer, run.result.positions, calls) == (
            "Done.",
            expected.result.positions,
            expected_calls,
        ), log
        if any(event.data.get("kind") == "unknown_outcome" for event in events):
            doubts += 1
        else:
            assert (run.result, run.usage) == (expected.result, expected.usage), log
            assert tally(events) == tally(expected_events), log
    assert doubts >= 2 or step > 1


def tally(events):
    return Counter((event.type, event.agent_id, *event.scope) for event in events if event.type != "run.recovered")
