"""A fork makes no change again that came before its starting point, also if it is a fork of a fork."""

import asyncio

import pytest

from roundtable import Roundtable, flow
from roundtable.testing import FunctionModel
from tests.flows.support import Counted, answered
from tests.support.panel import ASK, DISPATCH, Panel, refused, table


async def forked(rt, run, **where):
    return await rt.wait((await rt.fork(run.id, **where)).id)


def asking(log, version=1):
    @flow(name="job", version=version)
    async def job(ctx, task):
        async def two_changes():
            await ctx.step("open", log.append, "open", risk="write")
            await ctx.step("mail", log.append, "mail", risk="write")

        first, _ = await ctx.gather(ctx.ask("a", "A?"), two_changes())
        await ctx.step("between", log.append, first, risk="write")
        return [first, await ctx.ask("b", "B?")]

    return job


@pytest.fixture
async def asked(open_rt):
    """A run that had both its answers, a fork that inherited them, and the changes that were made since."""
    log = []
    rt = await open_rt()
    run = await answered(rt, await answered(rt, await rt.run(asking(log), "x"), "a1"), "b1")
    log.clear()
    return rt, run, await forked(rt, run, key="b", answer="b2"), log


async def test_a_fork_at_an_inherited_question_keeps_what_came_before_it(asked):
    rt, _, fork, log = asked
    second = await forked(rt, fork, key="b", answer="b3")
    assert (second.result.data, second.forked_from, log) == (["a1", "b3"], fork.id, [])
    third = await forked(rt, second, key="a", answer="a2")
    assert ([pause.step for pause in third.pauses], log) == (["b"], ["a2"])


async def test_a_fork_asks_anew_an_inherited_question_that_came_after_its_key(asked):
    rt, _, fork, log = asked
    second = await forked(rt, fork, key="between")
    assert ([pause.step for pause in second.pauses], log) == (["b"], ["a1"])


async def test_an_inherited_question_that_cannot_be_placed_is_refused(asked, tmp_path):
    rt, run, fork, log = asked
    newer = await forked(rt, run, key="b", answer="b2", table=asking(log, version=2))
    with refused("invalid_input", f"asked in run {run.id}, under another version"):
        await rt.fork(newer.id, key="a")
    async with Roundtable(tmp_path / "other.db") as other:
        await other.import_run(await rt.export_run(fork.id))
        with refused("invalid_input", "asked in an earlier run, which is gone"):
            await other.fork(fork.id, key="a")


async def test_a_fork_whose_original_is_gone_asks_before_a_change(asked, tmp_path):
    rt, run, _, log = asked
    export = await rt.export_run((await rt.fork(run.id, key="b", answer="b2")).id)
    async with Roundtable(tmp_path / "other.db", flows=[asking(log)]) as other:
        fork = await other.wait((await other.import_run(export)).id)
        for step in ("open", "mail", "between"):
            assert [(pause.kind, pause.step) for pause in fork.pauses] == [("unknown_outcome", step)]
            fork = await answered(other, fork, "skip")
    assert (log, "The original run is gone, so this fork paid for everything." in fork.result.warnings) == ([], True)


async def test_a_table_forked_at_an_inherited_question_does_not_ask_it_again(open_rt):
    model = Panel(manager=[ASK, DISPATCH])
    rt = await open_rt(model)
    run = await answered(rt, await rt.run(table(vote="number"), "How many?"), "2025")
    second = await forked(rt, await forked(rt, run, answer="2024"), answer="2023")
    assert (second.status, model.calls["manager"]) == ("succeeded", 4)
    assert "2023" in str(model.of("manager")[-1].messages)


async def test_a_fork_of_a_fork_keeps_the_changes_that_were_made_beside_its_key(run_flow):
    mail = Counted()
    mailed = asyncio.Event()

    async def job(ctx, task):
        async def two_steps():
            await ctx.step("draft", str)
            await ctx.step("mail", mail, risk="write")
            await ctx.step("tell", tell)

        await ctx.gather(ctx.step("slow", mailed.wait), two_steps())
        await ctx.step("last", str)

    async def tell():
        mailed.set()

    rt, run = await run_flow(job)
    second = await forked(rt, await forked(rt, run, key="last"), key="slow")
    assert (second.status, len(mail.calls)) == ("succeeded", 1)


async def test_a_fork_keeps_a_change_beside_its_key_that_took_a_resume(run_flow):
    mail = Counted(OSError(), "sent")

    async def job(ctx, task):
        return await ctx.gather(ctx.step("mail", mail, risk="write"), ctx.step("read", str))

    rt, run = await run_flow(job)
    fork = await forked(rt, await rt.resume(run.id), key="read")
    assert (fork.result.data, len(mail.calls)) == (["sent", ""], 2)


@pytest.mark.parametrize("kind", ["step", "model"])
async def test_a_fork_keeps_a_change_gathered_with_a_call_that_ended_at_once(run_flow, kind):
    mail = Counted("sent", "sent again")

    async def at_once():
        return "read"

    async def job(ctx, task):
        read = ctx.step("read", at_once) if kind == "step" else ctx.model("read", None, task)
        return await ctx.gather(read, ctx.step("mail", mail, risk="write"))

    rt, run = await run_flow(job, FunctionModel(lambda request: "read"))
    fork = await forked(rt, run, key="read")
    assert (fork.result.data, len(mail.calls)) == (["read", "sent"], 1)


@pytest.mark.parametrize("timeout", [None, 0.01])
async def test_a_fork_asks_about_a_change_whose_outcome_the_original_does_not_know(open_rt, timeout):
    starts = asyncio.Queue()

    async def pay():
        starts.put_nowait(1)
        await asyncio.Future()

    @flow
    async def job(ctx, task):
        await ctx.gather(ctx.step("read", str), ctx.step("pay", pay, risk="write", timeout=timeout))

    rt = await open_rt()
    run = await rt.start(job, "x")
    waiting = asyncio.create_task(rt.wait(run.id))
    await starts.get()
    if not timeout:
        await rt.cancel(run.id)
    run = await waiting
    for _ in range(2):
        run = await forked(rt, run, key="read")
        assert ([pause.kind for pause in run.pauses], starts.empty()) == (["unknown_outcome"], True)
