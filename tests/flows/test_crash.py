"""Kill a flow at every write in turn. It must end with the same result and events, and repeat no recorded call."""

import itertools
from collections import Counter

from roundtable import Roundtable, ToolContext, flow
from roundtable.testing import FunctionModel
from tests.runtime.test_crash import KILLED, die_at_write
from tests.support.databases import set_up
from tests.support.panel import events_of, prompt, says, table
from tests.support.processes import exit_code, spawn

FIT = table(["ann", "bob"], vote="number", routing=False, max_rounds=1)
EXTRACT = table(["cy"], vote="number", routing=False, max_rounds=1)


def note(log, line):
    with log.open("a") as file:
        print(line, file=file)


def lines(log):
    return log.read_text().splitlines() if log.exists() else []


def work(ctx: ToolContext, key, value):
    note(ctx.deps, key)
    return 10 // value


@flow
async def screen(ctx, task):
    fit, gist = await ctx.gather(ctx.table("fit", FIT, task), ctx.model("gist", "main", task))
    numbers = []
    for number in range(3):
        try:
            numbers.append(await ctx.step(f"check-{number}", work, f"check-{number}", number))
        except ZeroDivisionError:
            numbers.append(None)
    said = await ctx.ask("tie", "Include it?") if fit.tally.tied else "unasked"
    extracted = await ctx.table("extract", EXTRACT, f"{task} {said}", sources={"abstract": "Two."})
    await ctx.step("save", work, "save", 1, risk="write")
    return [gist, numbers, said, extracted.verdict]


async def user(db, log, _=None):
    def reply(request):
        is_extracting = "yes" in prompt(request).partition("The paper")[2][:5]
        note(log, "extract/" * is_extracting + request.agent_id)
        return says(len(set(request.agent_id) - {"a"}) + (request.agent_id == "bob"))

    async with Roundtable(db, models={"main": FunctionModel(reply)}, deps=log) as rt:
        run = await rt.run(screen, "The paper", request_id="q-1")
        while run.pauses:
            (pause,) = run.pauses
            saved = "save" in lines(log) + lines(log.with_suffix(".lost"))
            await rt.answer(pause.id, "yes" if pause.kind == "clarification" else "skip" if saved else "run again")
            run = await rt.wait(run.id)
        return run, await events_of(rt, run.id)


def story(events):
    """The events of each call, in order and without ids and times. Branches may take turns in any way."""
    told = {}
    for event in events:
        data = {key: value for key, value in event.data.items() if "pause_id" not in key}
        if event.type != "run.recovered":
            told.setdefault((*event.scope, event.agent_id, data.get("step")), []).append((event.type, data))
    return told


def recorded(events):
    return {
        event.data.get("step") or "extract/" * (event.scope == ["extract"]) + event.agent_id
        for event in events
        if event.type in ("step.completed", "step.failed", "turn.completed")
    }


async def test_a_flow_killed_at_any_write_ends_the_same(tmp_path):
    """It dies before each write, when the most has been done that is not on record."""
    expected, expected_events = await user(set_up(tmp_path / "whole.db"), tmp_path / "whole.log")
    assert expected.result.data == [says(4), [None, 10, 5], "yes", "2"]
    assert set(Counter(lines(tmp_path / "whole.log")).values()) == {1}
    doubts = 0
    for number in itertools.count(1):
        db, log = set_up(tmp_path / f"{number}.db"), tmp_path / f"{number}.log"
        code = await exit_code(spawn(die_at_write, number, False, db, log.with_suffix(".lost"), None, user))
        if code != KILLED:
            break
        async with Roundtable(db, drive=False) as rt:
            before = [event for run in await rt.runs() for event in await events_of(rt, run.id)]
        run, events = await user(db, log)
        assert (run.result.data, run.usage, events[: len(before)]) == (expected.result.data, expected.usage, before)
        assert not recorded(before).intersection(lines(log)), number
        assert (lines(log) + lines(log.with_suffix(".lost"))).count("save") == 1, number
        if any(event.data.get("kind") == "unknown_outcome" for event in events):
            doubts += 1
        else:
            assert (run.result, story(events)) == (expected.result, story(expected_events)), number
    assert (code, number > 35, doubts) == (0, True, 1)
