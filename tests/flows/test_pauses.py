"""A flow stops for a person, whatever its code makes of that, and only once its other branches have finished."""

import asyncio
from contextlib import suppress

import pytest

from roundtable import flow
from tests.flows.support import VOTE, Counted, answered
from tests.support.panel import ASK, DISPATCH, Gate, Panel, events_of, table


@pytest.mark.parametrize("caught", [Exception, BaseException])
async def test_a_pause_cannot_be_swallowed(run_flow, caught):
    after, tidy = Counted(), Counted()

    async def job(ctx, task):
        answer = "made up"
        try:
            with suppress(caught):
                answer = await ctx.ask("q", "Include it?", options=["yes", "no"])
            await ctx.step("after", after, answer)
        finally:
            await ctx.step("tidy", tidy)
        return answer

    rt, run = await run_flow(job)
    (pause,) = run.pauses
    assert (pause.step, pause.agent_id, pause.options, after.calls, tidy.calls) == ("q", "job", ["yes", "no"], [], [])
    assert (await answered(rt, run, " Yes")).result.answer == "yes"
    assert (after.calls, tidy.calls) == ([("yes",)], [()])


async def test_branches_finish_before_the_run_parks_and_their_questions_open_together(run_flow):
    later = Counted("later")
    model = Panel(manager=[ASK, DISPATCH])

    async def job(ctx, task):
        async def two_steps():
            await ctx.step("slow", asyncio.sleep, 0.01)
            return await ctx.step("later", later)

        work = ctx.ask("a", "A?"), two_steps(), ctx.table("t", table(vote="number"), task), ctx.ask("b", "B?")
        a, done, result, b = await ctx.gather(*work)
        return [a, done, result.verdict, b]

    rt, run = await run_flow(job, model)
    assert [(pause.question, pause.scope) for pause in run.pauses] == [("A?", []), ("Which year?", ["t"]), ("B?", [])]
    assert len(later.calls) == 1
    run = await answered(rt, run, "one", "2025", "two")
    assert (run.result.data, len(later.calls)) == (["one", "later", "1", "two"], 1)
    assert len(await events_of(rt, run.id, "run.waiting")) == 1


async def with_gather(*work):
    return await asyncio.gather(*work, return_exceptions=True)


async def with_group(*work):
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(item) for item in work]
    return [task.result() for task in tasks]


@pytest.mark.parametrize("together", [asyncio.gather, with_gather, with_group])
async def test_asyncios_own_ways_to_branch_lose_no_call(run_flow, together):
    model, after = Panel(m="Fine."), Counted()

    async def job(ctx, task):
        results = await together(ctx.ask("a", "A?"), ctx.model("m", "main", task), ctx.ask("b", "B?"))
        await ctx.step("after", after, *results)

    rt, run = await run_flow(job, model)
    assert (run.usage.model_calls, after.calls) == (1, [])
    await answered(rt, run, "one", "two")
    assert (model.calls, after.calls) == ({"m": 1}, [("one", "Fine.", "two")])


async def test_a_branch_that_waits_for_one_with_a_question_does_not_hold_the_run(run_flow):
    save, tidy = Counted("saved"), Counted()

    async def job(ctx, task):
        queue = asyncio.Queue()

        async def produce():
            await queue.put(await ctx.ask("q", "Which?"))

        async def consume():
            try:
                return await ctx.step("save", save, await queue.get())
            finally:
                await ctx.step("tidy", tidy)

        return await ctx.gather(produce(), consume())

    rt, run = await run_flow(job)
    assert (run.status, tidy.calls) == ("waiting_input", [])
    assert (await answered(rt, run, "This.")).result.data == [None, "saved"]
    assert (save.calls, tidy.calls) == ([("This.",)], [()])


async def test_a_declined_question_gives_its_assumption(run_flow):
    async def job(ctx, task):
        return await ctx.gather(ctx.ask("a", "A?", assumption="no"), ctx.ask("b", "B?"))

    rt, run = await run_flow(job)
    for pause in run.pauses:
        await rt.answer(pause.id, action="decline")
    result = (await rt.wait(run.id)).result
    assert (result.data, result.assumptions) == (["no", ""], ["Went on without an answer to: B?", "no"])


async def test_a_cap_holds_across_a_flows_calls(run_flow):
    async def job(ctx, task):
        with suppress(Exception):
            await ctx.gather(ctx.model("m", "main", task), ctx.table("t", VOTE, task))
        return "done"

    model = Panel()
    rt, run = await run_flow(job, model, rules={"max_total_tokens": 10})
    assert ([pause.kind for pause in run.pauses], model.calls) == (["budget"], {})
    run = await answered(rt, run, "10000000")
    assert (run.status, run.usage.model_calls) == ("succeeded", 3)


async def test_a_cancel_stops_the_calls_and_the_function_that_swallows_it(open_rt):
    gate, after = Gate(), Counted()

    @flow
    async def job(ctx, task):
        with suppress(BaseException):
            await ctx.gather(ctx.model("m", "main", task))
        await ctx.step("after", after)

    rt = await open_rt(Panel(m=gate))
    run = await rt.start(job, "x")
    waiting = asyncio.create_task(rt.wait(run.id))
    await gate.reached.wait()
    await rt.cancel(run.id)
    assert ((await waiting).status, gate.abandoned.is_set(), after.calls) == ("cancelled", True, [])


async def test_a_flow_that_works_too_long_fails(run_flow):
    async def job(ctx, task):
        await ctx.step("hangs", asyncio.Event().wait)

    _, run = await run_flow(job, rules={"run_timeout_seconds": 0.02})
    assert run.error.code == "run_timeout"
