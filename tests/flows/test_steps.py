"""A flow's steps: what they may return, how they fail, and what a resume makes of that."""

import asyncio
import threading
from dataclasses import dataclass
from datetime import date

import httpx
import pytest
from pydantic import BaseModel, Field, ValidationError

from roundtable import ToolContext, flow, tool
from tests.flows.support import VOTE, Counted, answered
from tests.support.panel import Panel, call, decisions, equipped, events_of, refused, using


class Paper(BaseModel):
    title: str = Field(alias="Title")
    seen: date = date(2026, 1, 2)


@dataclass
class Span:
    ends: tuple[int, int]


@pytest.mark.parametrize(
    ("returned", "answer", "data"),
    [
        ("Fine.\nANSWER: kept", "Fine.\nANSWER: kept", None),
        ({"n": [1]}, '{"n": [1]}', {"n": [1]}),
        (False, "false", False),
        (None, "", None),
        ([Span((1, 2))], '[{"ends": [1, 2]}]', [{"ends": [1, 2]}]),
    ],
)
async def test_what_a_flow_returns_is_its_result(run_flow, returned, answer, data):
    async def job(ctx, task):
        return returned

    rt, run = await run_flow(job)
    assert (run.status, run.table, run.flow_version) == ("succeeded", "job", 1)
    assert (run.result.answer, run.result.data) == (answer, data)
    assert await rt.get(run.id) == run


@pytest.mark.databases("sqlite", "postgres")
async def test_results_come_back_as_they_went_in_also_after_a_pause(run_flow):
    class Local(BaseModel):
        tags: set[str]

    def papers() -> list[Paper]:
        return [Paper(Title="A")]

    async def local() -> "Local | None":
        return Local(tags={"x"})

    def spans() -> dict[int, Span]:
        return {1: Span((1, 2))}

    def odd():
        return "nul \0 and half \ud800"

    seen = []

    async def job(ctx, task):
        seen.append([await ctx.step(fn.__name__, fn) for fn in (papers, local, spans, odd)])
        await ctx.ask("q", "Go on?")

    rt, run = await run_flow(job)
    assert (await answered(rt, run, "yes")).status == "succeeded"
    assert seen == [[papers(), await local(), spans(), odd()]] * 2


async def test_a_sync_step_runs_in_a_thread_and_gets_its_keywords(run_flow):
    async def job(ctx, task):
        return await ctx.step("k", lambda a, key: [a, key, threading.get_ident()], task, key=2)

    _, run = await run_flow(job)
    assert run.result.data[:2] == ["the task", 2]
    assert run.result.data[2] != threading.get_ident()


def dated() -> dict:
    return {"on": date(2026, 1, 1)}


async def twice(ctx, task):
    for _ in range(2):
        await ctx.step("again", str)


async def forgotten(ctx, task):
    ctx.step("lost", str)


async def used_unawaited(ctx, task):
    return ctx.step("lost", dict)["x"]


async def nested(ctx, task):
    await ctx.step("outer", lambda: ctx.step("inner", str))


def hinted(value, hint=None):
    def fn() -> hint or type(value):
        return value

    return fn


class Measured(BaseModel):
    mean: float


def stepping(*args, **kwargs):
    async def job(ctx, task):
        return await ctx.step("k", *args, **kwargs)

    return job


@pytest.mark.parametrize(
    ("fn", "said"),
    [
        (twice, "The key 'again' is used twice"),
        (forgotten, "'lost' was not awaited"),
        (used_unawaited, "'lost' was not awaited"),
        (nested, "'inner' is made within the step 'outer'"),
        (stepping(lambda: {1}), "step 'k' cannot be recorded: a value of type set is not JSON"),
        (stepping(dated), "step 'k' cannot be recorded: a value of type date"),
        (stepping(lambda: Paper(Title="A")), "no return type hint"),
        (stepping(lambda: [{"years": {2020: 5}}]), "step 'k' cannot be recorded: the key 2020 is not text"),
        (stepping(float, "nan"), "step 'k' cannot be recorded: it holds NaN"),
        (stepping(hinted(Measured(mean=float("nan")))), "as it went in: it holds NaN"),
        (stepping(hinted(b"\x89PNG")), "as it went in: it holds bytes that are not text"),
        (stepping(hinted(date(2026, 1, 1), str | date)), "it would come back as '2026-01-01'"),
        (stepping(hinted(Paper(Title="A"), Measured)), "as it went in: mean: Field required"),
        (stepping(hinted(threading.Event())), "pydantic does not know that type"),
        (stepping("text"), "step 'k' cannot be made. Give the function itself"),
        (stepping(str, risk="low"), "risk must be"),
        (stepping(Counted(SystemExit(3))), "SystemExit: 3"),
        (stepping(asyncio.sleep, 60, timeout=0.01), "step 'k' took longer than 0.01 seconds"),
    ],
)
async def test_a_mistake_fails_the_run_and_names_the_key(run_flow, fn, said):
    _, run = await run_flow(fn)
    assert (run.status, run.error.code) == ("failed", "flow_error")
    assert said in run.error.message


async def test_a_key_used_twice_fails_the_run_even_in_a_loop_that_catches_it(run_flow):
    caught = []

    async def job(ctx, task):
        while len(caught) < 9:
            try:
                await ctx.step("k", Counted(OSError()))
            except Exception as error:
                caught.append(error)

    _, run = await run_flow(job)
    assert (run.error.message.partition(".")[0], len(caught)) == ("The key 'k' is used twice", 2)


async def test_results_that_are_not_json_fail_the_run_even_if_caught_and_are_all_made_again(run_flow):
    async def job(ctx, task):
        return await ctx.gather(*(ctx.step(key, fn) for key, fn in steps.items()), return_exceptions=True)

    steps = {"a": Counted({1}, 1), "b": Counted({2}, 2), "fine": Counted(3, 4)}
    rt, run = await run_flow(job)
    assert "cannot be recorded: a value of type set" in run.error.message
    assert (await rt.resume(run.id)).result.data == [1, 2, 3]


@pytest.mark.parametrize("given", [lambda ctx, task: 1, asyncio.Event.wait])
def test_only_an_async_function_of_a_context_and_a_task_is_a_flow(given):
    with refused("invalid_input", "async def"):
        flow(given)


async def test_a_key_keeps_its_kind_of_call_through_an_edit(run_flow):
    calls = iter([("step", str), ("table", VOTE, "x")])

    async def job(ctx, task):
        kind, *arguments = next(calls)
        await getattr(ctx, kind)("k", *arguments)
        await ctx.ask("q", "Go on?")

    rt, run = await run_flow(job)
    assert "'k' is on record for ctx.step" in (await answered(rt, run, "yes")).error.message


async def test_keys_cannot_collide_with_the_journals_own(run_flow):
    keys = ["note/1", "t/table/r1/ann", "a#2", "a%232", "/answer"]

    async def job(ctx, task):
        await ctx.table("t", VOTE, task)
        return [await ctx.step(key, str, key) for key in keys]

    _, run = await run_flow(job, Panel())
    assert run.result.data == keys


async def test_a_step_is_retried(run_flow):
    flaky = Counted(OSError("down"), OSError("down"), "up")
    rt, run = await run_flow(stepping(flaky, retries=2, retry_delay=0))
    assert (run.result.answer, len(flaky.calls)) == ("up", 3)
    steps = [(event.type, event.data.get("result")) for event in await events_of(rt, run.id) if "step" in event.data]
    assert steps == [("step.started", None), ("step.completed", '"up"')]


async def test_an_exception_fails_the_run_and_a_resume_goes_on_from_the_finished_steps(run_flow, caplog):
    first, caught, second, tidy = Counted(1), Counted(KeyError("k"), 0), Counted(ValueError("boom"), 2), Counted()

    async def job(ctx, task):
        total = await ctx.step("first", first)
        try:
            await ctx.step("caught", caught)
        except KeyError:
            total += 10
        try:
            return total + await ctx.step("second", second)
        except ValueError:
            await ctx.step("tidy", tidy)
            raise

    rt, run = await run_flow(job)
    assert run.error.message.startswith("ValueError: boom (in the step 'second', support.py, line")
    assert 'await ctx.step("second", second)' in caplog.text
    assert (await rt.resume(run.id)).result.data == 13
    assert [len(fn.calls) for fn in (first, caught, second, tidy)] == [1, 1, 2, 1]


async def test_a_resume_makes_again_each_branch_that_failed(run_flow):
    one, two, fine = Counted(OSError(), 1), Counted(OSError(), 2), Counted(3)

    async def job(ctx, task):
        return await ctx.gather(ctx.step("one", one), ctx.step("two", two), ctx.step("fine", fine))

    rt, run = await run_flow(job)
    assert (await rt.resume(run.id)).result.data == [1, 2, 3]
    assert len(fine.calls) == 1


class QuotaError(Exception):
    def __init__(self, user, *, left):
        super().__init__(f"{user} has {left} left")
        self.left = left


@dataclass(frozen=True)
class FrozenError(Exception):
    code: int


NOT_FOUND = httpx.HTTPStatusError("404", request=object(), response=httpx.Response(404))


def invalid():
    try:
        Paper()
    except ValidationError as error:
        return error


@pytest.mark.parametrize(
    ("error", "detail"),
    [
        (KeyError("k"), lambda error: error.args),
        (FileNotFoundError(2, "No such file", "a.txt"), lambda error: (error.errno, error.filename, str(error))),
        (QuotaError("ann", left=3), lambda error: (error.left, str(error))),
        (httpx.HTTPStatusError("404", request=object(), response=object()), str),
        (NOT_FOUND, lambda error: error.response.status_code),
        (ExceptionGroup("two", [KeyError("k"), OSError()]), lambda error: repr(error.subgroup(KeyError))),
        (ValueError(object(), 2), lambda error: error.args[1]),
        (FrozenError(3), lambda error: error.code),
        (invalid(), lambda error: error.errors()[0]["loc"]),
    ],
)
async def test_a_caught_exception_is_caught_again_without_running_the_step(run_flow, error, detail):
    fails = Counted(error, "would work now")
    seen = []

    async def job(ctx, task):
        try:
            return await ctx.step("k", fails)
        except type(error) as caught:
            seen.append(detail(caught))
            return await ctx.ask("q", "What now?")

    rt, run = await run_flow(job)
    assert (await answered(rt, run, "Nothing.")).result.answer == "Nothing."
    assert seen == [detail(error)] * 2


@pytest.mark.parametrize(
    ("error", "detail"),
    [(NOT_FOUND, lambda error: error.response.text), (QuotaError("ann", left={3}), lambda error: error.left)],
)
async def test_reading_what_was_not_stored_of_an_exception_says_so(run_flow, error, detail):
    async def job(ctx, task):
        try:
            await ctx.step("k", Counted(error))
        except Exception as caught:
            await ctx.ask("q", f"What of {detail(caught)}?")

    rt, run = await run_flow(job)
    assert "stored with only its JSON attributes" in (await answered(rt, run, "Nothing.")).error.message


async def test_a_risky_step_waits_for_approval_and_a_rejection_is_an_exception(run_flow):
    paid = []

    @tool
    def pay(ctx: ToolContext, amount: int):
        paid.append((ctx.user_id, amount))

    async def job(ctx, task):
        await ctx.step("note", str, risk="write")
        await ctx.step("pay", pay, 5)

    rt, run = await run_flow(job)
    (pause,) = run.pauses
    assert (pause.kind, pause.step, pause.calls[0].arguments) == ("approval", "pay", {"amount": 5})
    await rt.decide(pause.id, decisions(pause, "reject"))
    assert ((await rt.wait(run.id)).error.code, paid) == ("rejected", [])
    (pause,) = (await rt.resume(run.id)).pauses
    await rt.decide(pause.id, decisions(pause, "approve"))
    assert ((await rt.wait(run.id)).status, paid) == ("succeeded", [("local", 5)])


async def test_an_approval_holds_only_for_the_arguments_that_were_shown(run_flow):
    pay = Counted()
    amounts = iter([5, 500])

    async def job(ctx, task):
        await ctx.step("pay", pay, next(amounts), risk="high")

    rt, run = await run_flow(job)
    await rt.decide(run.pauses[0].id, decisions(run.pauses[0], "approve"))
    assert list((await rt.wait(run.id)).pauses[0].calls[0].arguments.values()) == [500]
    assert not pay.calls


@pytest.mark.parametrize("how", [{"rules": {"write_policy": "read_only"}}, {"approvals": False}])
async def test_a_step_that_may_not_run_is_refused(run_flow, how):
    pay = Counted()
    _, run = await run_flow(stepping(pay, risk="high"), **how)
    assert (run.error.code, pay.calls) == ("refused", [])


async def test_a_change_that_timed_out_is_not_repeated_unasked(run_flow):
    starts = []

    async def hangs():
        starts.append(1)
        await asyncio.Future()

    rt, run = await run_flow(stepping(hangs, risk="write", timeout=0.01, retries=3))
    run = await rt.resume(run.id)
    assert run.pauses[0].kind == "unknown_outcome"
    run = await answered(rt, run, "skip")
    assert (run.result.data, starts) == (None, [1])
    assert "may or may not have taken effect" in run.result.warnings[0]


async def test_deps_reach_tools_steps_and_flows_and_are_never_stored(run_flow, db):
    deps = {"token": "s3cret-token", "connection": object()}
    got = []

    @tool(risk="read")
    def look(ctx: ToolContext):
        got.append(ctx.deps)

    def send(deps, headers):
        got.append(deps)

    async def job(ctx, task):
        await ctx.table("t", equipped("look"), task)
        await ctx.step("send", send, ctx.deps, {"auth": f"Bearer {ctx.deps['token']}"}, risk="high")

    rt, run = await run_flow(job, Panel(ann=using(call("look"))), tools=[look], deps=deps)
    assert run.pauses[0].calls[0].arguments == {"deps": "<deps>", "headers": {"auth": "Bearer <deps>"}}
    await rt.decide(run.pauses[0].id, decisions(run.pauses[0], "approve"))
    await rt.wait(run.id)
    assert [one is deps for one in got] == [True, True]
    await rt.close()
    assert b"s3cret" not in db.read_bytes()
