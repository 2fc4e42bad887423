"""Calls that go through the providers' batch APIs."""

import asyncio
import re
from collections import Counter

import pytest

from roundtable import Roundtable, Table, flow, tool
from roundtable.batch import deferred, runner
from roundtable.cli.views.batches import progress_line
from roundtable.client import RemoteRoundtable
from roundtable.report.wording import spent_in_all
from roundtable.runtime.collecting import collector, packing, results, service
from tests.support.batch_provider import MODELS, UNRUN, BatchProvider
from tests.support.openai_server import Body, Failure, Hangup, OpenAIServer, Text
from tests.support.panel import Panel, events_of, refused, says, until
from tests.support.processes import exit_code, spawn
from tests.support.server import Server
from tests.support.workers import once, working

HASTE = [
    (collector, "FIRST_POLL_SECONDS", 0.02),
    (collector, "ARRIVAL_SECONDS", 0.05),
    (packing, "QUIET_SECONDS", 0.08),
    (results, "FIRST_RETRY_SECONDS", 0.01),
    (service, "STEP_SECONDS", 0.03),
    (service, "_LOOK_SECONDS", 0.03),
    (runner, "PROGRESS_SECONDS", 0.02),
    (runner, "_SHARE", 0.5),
]
THREE = ["chat", "anthropic", "gemini"]
every_provider = pytest.mark.parametrize("protocol", THREE)


@pytest.fixture(autouse=True)
def _haste(monkeypatch):
    for setting in HASTE:
        monkeypatch.setattr(*setting)


@pytest.fixture
def provider():
    with BatchProvider(echo) as provider:
        yield provider


def number_in(call):
    return int(re.search(r"task (\d+)", call.prompt)[1])


def echo(call):
    """Bob dissents, so that the chair is called."""
    return says(number_in(call) + 100 * ("You are bob" in call.prompt), f"Row {number_in(call)}\u2028is clear.")


def panel(provider, protocol="chat", seats=("ann", "bob"), model=(), model_name="main", **fields):
    seats = [{"id": seat, "instructions": f"You are {seat}."} if isinstance(seat, str) else seat for seat in seats]
    models = {model_name: provider.model(protocol, **dict(model))} | fields.pop("models", {})
    return Table(model=model_name, routing=False, vote="number", max_rounds=1, seats=seats, models=models, **fields)


def fill(desk, rows):
    desk.fill(*(f"task {n}" for n in range(rows)))


def assert_all_done_once(desk, provider, summary):
    assert (summary.succeeded, summary.short, summary.lost_calls) == (summary.rows, 0, 0)
    assert desk.column("rt_verdict") == [str(n) for n in range(summary.rows)]
    assert summary.usage.cost_usd == pytest.approx(provider.bill)
    assert (summary.usage.model_calls, provider.paid_twice, provider.files) == (len(provider.paid), 0, {})


def happened(provider, operation, times=1):
    async def condition():
        return provider.operations.count(operation) >= times

    return until(condition)


@pytest.mark.parametrize("protocol", MODELS)
async def test_all_rows_move_together_at_half_the_price(open_rt, desk, provider, protocol):
    fill(desk, 6)
    summary = await desk.run(await open_rt(), panel(provider, protocol), deferred=True, concurrency=1)
    assert_all_done_once(desk, provider, summary)
    assert [batch.size for batch in provider.batches.values()] == [12, 6]
    assert {paid.deferred for paid in provider.paid} == {True}


async def test_seats_mix_deferred_and_direct_models_and_use_tools(open_rt, desk, provider):
    looked_up = []

    @tool(risk="read")
    def look_up(row: int) -> str:
        """Look a row up."""
        looked_up.append(row)
        return "The ledger agrees."

    def script(call):
        if "tools" in call.body and "The ledger agrees." not in call.prompt:
            return Text(tool_calls=[("look_up", {"row": number_in(call)})])
        return echo(call)

    provider.script = script
    fill(desk, 3)
    seats = [{"id": name, "model": name, "tools": ["look_up"]} for name in MODELS]
    models = {name: provider.model(name, deferred=True) for name in MODELS} | {"main": provider.model(model="quick")}
    summary = await desk.run(await open_rt(tools=[look_up]), panel(provider, seats=[*seats, "ann"], models=models))
    assert_all_done_once(desk, provider, summary)
    assert Counter(looked_up) == {0: 4, 1: 4, 2: 4}
    assert Counter(paid.deferred for paid in provider.paid) == {True: 24, False: 3}
    assert len(provider.batches) == 8


async def test_waiting_rows_are_queued_cost_no_patience_and_go_on_in_another_process(open_rt, desk, provider, sql):
    fill(desk, 3)
    provider.is_holding = True
    seen = []
    rt = await open_rt()
    batch = asyncio.create_task(
        desk.run(rt, panel(provider), deferred=True, patience_seconds=0.01, on_progress=seen.append, max_cost_usd=9)
    )

    async def reason():
        return seen and seen[-1].blocked_reason

    assert await until(reason) == "Waiting for the provider's batch: 6 calls to main."
    seen[-1].blocked_reason = "In other words."
    assert "You may close this, and run the same command later." in progress_line(seen[-1]).plain
    waiting = {(run.status, run.retry_at is not None, run.blocked_reason) for run in await rt.runs()}
    assert waiting == {("queued", True, "Waiting for the provider's batch for main.")}
    (listed,) = await rt.batches()
    assert listed.reserved_cost_usd == pytest.approx(listed.spent_usd)
    assert spent_in_all(listed).endswith("only set aside for deferred calls")
    await asyncio.to_thread(sql, "UPDATE rt_runs SET blocked_reason = 'In the words of another release.'")
    assert ((await rt.queue()).blocked, {run.is_deferred for run in await rt.runs()}) == (0, {True})
    assert not [task for task in asyncio.all_tasks() if task.get_name().startswith("roundtable-run-")]
    batch.cancel()
    await asyncio.wait([batch])
    with refused("table_changed"):
        await desk.run(rt, panel(provider, seats=["cy"]), deferred=True)
    await rt.close()
    provider.is_holding = False
    # Without the flag, what was sent is still collected, and only the chair is called directly.
    assert_all_done_once(desk, provider, await desk.run(await open_rt(), panel(provider)))
    assert Counter(paid.deferred for paid in provider.paid) == {True: 6, False: 3}


async def run_hastily(db, file, table, out):
    for setting in HASTE:
        setattr(*setting)
    async with Roundtable(db) as rt:
        await rt.batch(file, table, out=out, deferred=True, max_cost_usd=100)


async def test_a_kill_pays_for_nothing_twice(open_rt, db, desk, provider):
    fill(desk, 3)
    rt = await open_rt()
    await rt.runs()

    def kill(operation):
        if operation == "create":
            provider.after = lambda operation: None
            process.kill()

    provider.after = kill
    process = spawn(run_hastily, db, desk.file, panel(provider), desk.out)
    assert await exit_code(process) == -9
    assert_all_done_once(desk, provider, await desk.run(rt, panel(provider), deferred=True))
    assert len(provider.batches) == 2


@pytest.mark.parametrize(
    ("protocol", "when", "operation"),
    [
        *((protocol, "after", "create") for protocol in THREE),
        *((protocol, "before", "create") for protocol in ("chat", "anthropic")),
        *(("chat", "after", operation) for operation in ("upload", "download")),
        ("gemini", "after", "upload"),
    ],
)
async def test_a_lost_request_or_receipt_pays_for_nothing_twice(open_rt, desk, provider, protocol, when, operation):
    def hang_up_at_the_second(name):
        return Hangup() if name == operation and provider.operations.count(name) == 2 else None

    setattr(provider, when, hang_up_at_the_second)
    fill(desk, 2)
    # With one seat, the first batch is as large as the second, and Anthropic's can pass for it.
    table = panel(provider, protocol, ["ann"], output_schema={"type": "object"})
    provider.script = lambda call: '{"answer": "So.", "data": {}}' if provider.accepted else echo(call)
    assert_all_done_once(desk, provider, await desk.run(await open_rt(), table, deferred=True))
    assert len(provider.batches) == 2


@every_provider
async def test_expired_and_failed_calls_go_into_the_next_batch(open_rt, desk, provider, protocol):
    setbacks = {0: UNRUN, 1: UNRUN, 2: Failure(503, "Overloaded.")}
    provider.script = lambda call: setbacks.pop(number_in(call), None) or echo(call)
    fill(desk, 5)
    assert_all_done_once(desk, provider, await desk.run(await open_rt(), panel(provider, protocol), deferred=True))
    assert [batch.size for batch in provider.batches.values()] == [10, 5, 3]


@every_provider
async def test_a_full_queue_makes_the_batches_smaller(open_rt, desk, provider, protocol):
    provider.queue_tokens = 1000
    fill(desk, 6)
    assert_all_done_once(desk, provider, await desk.run(await open_rt(), panel(provider, protocol), deferred=True))
    assert provider.operations.count("create") > len(provider.accepted) > 2


@pytest.mark.parametrize(("code", "stopped"), [("server_error", None), ("model_not_found", "unknown_model")])
async def test_a_batch_that_fails_whole_is_sent_again_unless_the_fault_lasts(open_rt, desk, provider, code, stopped):
    provider.failures.append({"code": code, "message": "It failed.", "line": None})
    fill(desk, 1)
    summary = await desk.run(await open_rt(), panel(provider, seats=["ann"]), deferred=True)
    assert (summary.stopped and summary.stopped.code, summary.succeeded, provider.files) == (stopped, not stopped, {})


@pytest.mark.parametrize(
    ("operation", "status"), [("poll", 404), ("download", 404), ("download", 200), ("create", 403)]
)
async def test_a_proxys_page_is_waited_out_and_nothing_is_paid_again(open_rt, desk, provider, operation, status):
    page = Body(b"<!DOCTYPE html>\n<title>Back soon</title>", status)
    times = collector._DENIALS if status == 404 else 1
    provider.before = lambda name: page if name == operation and provider.operations.count(name) <= times else None
    fill(desk, 2)
    summary = await desk.run(await open_rt(), panel(provider, seats=["ann"]), deferred=True)
    assert_all_done_once(desk, provider, summary)


async def test_a_queue_that_others_have_filled_leaves_the_batches_no_smaller(open_rt, desk, provider):
    def is_full_at_first(operation):
        provider.queue_tokens = 1 if provider.operations.count("create") <= 5 else None

    provider.before = is_full_at_first
    fill(desk, 4)
    assert_all_done_once(desk, provider, await desk.run(await open_rt(), panel(provider), deferred=True))
    assert len(provider.accepted) <= 4


async def test_a_refused_call_falls_back_or_leaves_its_seat_absent(open_rt, desk, provider):
    def script(call):
        is_refused = "You are bob" in call.prompt and (call.model == "any" or number_in(call) == 1)
        return Failure(400, "Not this one.") if is_refused else echo(call)

    provider.script = script
    fill(desk, 2)
    table = panel(provider, model={"fallback": "spare"}, models={"spare": provider.model(model="other")})
    summary = await desk.run(await open_rt(), table, deferred=True)
    assert (summary.succeeded, summary.short, provider.paid_twice) == (2, 1, 0)
    fell_back, absent = desk.column("rt_warnings")
    assert ("bob fell back to spare" in fell_back, "Not this one." in absent) == (True, True)


async def test_an_empty_quota_stops_it_and_the_same_call_goes_on_later(open_rt, desk, provider, monkeypatch, sql):
    monkeypatch.setattr(deferred, "_ROWS_AT_ONCE", 1)  # So that it stops before the other rows have seen the error.
    no_credit = Failure(400, "Billing hard limit has been reached", "billing_hard_limit_reached")
    provider.before = lambda operation: no_credit if operation == "create" else None
    fill(desk, 4)
    rt = await open_rt()
    table = panel(provider, seats=["ann"])
    summary = await desk.run(rt, table, deferred=True, concurrency=1)
    assert (summary.stopped.code, summary.succeeded, provider.files) == ("quota_exceeded", 0, {})
    await rt.close()
    problems = []

    def note_what_is_shown(operation):
        if operation == "upload":
            problems.extend(sql("SELECT problem FROM rt_collectors"))

    provider.before = note_what_is_shown
    assert_all_done_once(desk, provider, await desk.run(await open_rt(), table, deferred=True))
    assert {problem for (problem,) in problems} == {None}


async def test_a_call_that_keeps_failing_runs_out_of_patience(open_rt, desk, provider):
    provider.script = lambda call: Failure(500, "Broken.")
    fill(desk, 1)
    table = panel(provider, seats=["ann"], model={"max_retries": 1})
    summary = await desk.run(await open_rt(), table, deferred=True, patience_seconds=0.01)
    assert (summary.stopped.code, len(provider.batches)) == ("model_unavailable", 2)


async def test_a_roomy_cap_splits_no_batch(open_rt, desk, provider):
    fill(desk, 10)
    rt = await open_rt()
    assert_all_done_once(desk, provider, await desk.run(rt, panel(provider), deferred=True, max_cost_usd=10))
    assert len(provider.batches) <= 3
    assert (await rt.batches())[0].spent_usd == pytest.approx(provider.bill)


@pytest.mark.databases("sqlite", "postgres")
async def test_a_cap_holds_leaves_finished_rows_and_can_be_raised(open_rt, desk, provider):
    provider.script = lambda call: Text(echo(call), usage=(100, 80))
    fill(desk, 24)
    rt = await open_rt()
    table = panel(provider, model={"settings": {"max_tokens": 100}})
    summary = await desk.run(rt, table, deferred=True, max_cost_usd=0.02)
    assert summary.stopped.code == "budget"
    assert summary.succeeded >= 11  # The cap would pay for 13.
    assert provider.bill <= 0.02
    assert_all_done_once(desk, provider, await desk.run(rt, table, deferred=True, max_cost_usd=1))


async def test_a_reply_that_the_cap_cut_short_is_made_again(open_rt, desk, provider):
    provider.script = lambda call: Text(echo(call), usage=(100, 20_000 if "You are ann" in call.prompt else 10))
    fill(desk, 1)
    rt = await open_rt()
    summary = await desk.run(rt, panel(provider), deferred=True, max_cost_usd=0.5)
    assert (summary.succeeded, summary.short, summary.usage.model_calls, provider.paid_twice) == (1, 0, 3, 1)
    assert summary.usage.cost_usd == pytest.approx(provider.bill)


@every_provider
async def test_a_cancel_reaches_the_provider_and_what_was_billed_is_counted(open_rt, provider, protocol):
    provider.is_holding = True
    rt = await open_rt()
    waiting = asyncio.create_task(rt.run(panel(provider, protocol, model={"deferred": True}), "task 1"))
    await happened(provider, "poll")
    (run,) = await rt.runs()
    await rt.cancel(run.id)
    assert (await waiting).status == "cancelled"
    await rt.close()
    assert ([batch.end for batch in provider.batches.values()], provider.files) == (["cancelled"], {})
    assert (await (await open_rt()).get(run.id)).usage.cost_usd == pytest.approx(provider.bill)


async def test_a_single_run_says_what_it_waits_for(open_rt, provider):
    rt = await open_rt()
    run = await rt.run(panel(provider, model={"deferred": True}), "task 7")
    assert (run.result.verdict, run.attempts, run.usage.cost_usd) == ("7", 1, pytest.approx(provider.bill))
    assert [event.data["calls"] for event in await events_of(rt, run.id, "run.deferred")] == [2, 1]


@pytest.mark.databases("sqlite", "postgres")
async def test_several_workers_share_one_collector(open_rt, desk, provider):
    fill(desk, 6)
    caller = await open_rt(drive=False)
    async with working(await open_rt()), working(await open_rt()):
        summary = await desk.run(caller, panel(provider), deferred=True)
        run = await caller.start(panel(provider, model={"deferred": True}), "task 7")
        assert (await once(caller, run, status="succeeded")).result.verdict == "7"
    assert (summary.succeeded, provider.paid_twice, len(provider.batches)) == (6, 0, 4)


async def test_a_served_batch_is_deferred_too(db, desk, provider):
    fill(desk, 2)
    server = Server(db, Panel(), panel(provider, name="panel", model_name="hosted"), pages=False)
    async with server, RemoteRoundtable(server.url, api_key=await server.key("local")) as remote:
        assert_all_done_once(desk, provider, await desk.run(remote, "panel", deferred=True))
    assert {paid.deferred for paid in provider.paid} == {True}


@pytest.mark.parametrize(
    ("name", "address", "key"),
    [
        ("openai:gpt-6-luna", "OPENAI_BASE_URL", "OPENAI_API_KEY"),
        ("openai-chat:gpt-6-luna", "OPENAI_BASE_URL", "OPENAI_API_KEY"),
        (MODELS["anthropic"], "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"),
        (MODELS["gemini"], "GOOGLE_GEMINI_BASE_URL", "GOOGLE_API_KEY"),
    ],
)
async def test_a_providers_own_model_costs_half_its_list_price(open_rt, provider, monkeypatch, name, address, key):
    monkeypatch.setenv(address, provider.url if key == "OPENAI_API_KEY" else provider.origin)
    monkeypatch.setenv(key, "made-up")
    rt = await open_rt()
    tables = [panel(provider, seats=["ann"], models={"main": {"model": name, "deferred": on}}) for on in (False, True)]
    direct, halved = [await rt.run(table, "task 1") for table in tables]
    assert halved.usage.cost_usd == pytest.approx(direct.usage.cost_usd / 2)
    assert ([paid.deferred for paid in provider.paid], provider.keys) == ([False, True], {"made-up"})


async def test_a_model_with_no_batch_api_is_refused_before_anything_is_spent(open_rt, desk, provider):
    fill(desk, 2)
    rt = await open_rt(models={"given": (given := Panel())})
    with refused("no_batch_api", "'given' has no batch API"):
        await desk.run(rt, panel(provider, seats=["ann", {"id": "bob", "model": "given"}]), deferred=True)
    with OpenAIServer() as plain:
        table = panel(provider, models={"main": {"model": "any", "base_url": plain.url, "deferred": True}})
        with refused("no_batch_api", "does not know the route"):
            await desk.run(rt, table)
        with refused("no_batch_api"):
            await rt.run(table, "task 1")
    assert (await rt.runs(), provider.paid, given.requests, plain.requests) == ([], [], [], [])


async def test_a_flows_calls_are_deferred_together_and_its_code_cannot_swallow_the_wait(open_rt, provider):
    fetched = []

    @flow(models={"main": provider.model("chat")})
    async def job(ctx, task):
        try:
            calls = ctx.table("t", panel(provider), task), ctx.model("m", "main", task)
            result, reply, _ = await ctx.gather(*calls, ctx.step("fetch", fetched.append, task))
        except Exception:
            return "swallowed"
        return f"{result.verdict} {reply[-1]}"

    rt = await open_rt()
    summary = await rt.batch(["task 1", "task 2"], job, name="b", deferred=True)
    assert [row["rt_answer"] for row in await rt.rows("b")] == ["1 1", "2 2"]
    assert (sorted(fetched), summary.usage.model_calls) == (["task 1", "task 2"], 8)
    # Once for the seats and the single call, and once for the chair.
    assert len(await events_of(rt, (await rt.runs())[0].id, "run.deferred")) == 2


async def test_the_cap_of_a_flows_table_holds_for_deferred_calls(open_rt, provider):
    provider.script = lambda call: Text(says(1), usage=(100, 4_900))
    model = {"deferred": True, "settings": {"max_tokens": 5_000}}

    @flow
    async def job(ctx, task):
        return await ctx.table("t", panel(provider, seats=("a", "b", "c"), model=model, max_total_tokens=13_000), task)

    run = await (await open_rt()).run(job, "task 1")
    assert ([(pause.kind, pause.step) for pause in run.pauses], len(provider.paid)) == ([("budget", "t")], 2)


async def test_a_seat_is_sent_only_the_rows_that_the_earlier_ones_left_open(open_rt, desk, provider):
    fill(desk, 2)
    sure = panel(provider, seats=("ann", "bob", "cy", "di", "eve"), stop_when_sure=True)
    summary = await desk.run(await open_rt(), sure, deferred=True)
    assert_all_done_once(desk, provider, summary)
    assert [batch.size for batch in provider.batches.values()] == [6, 2, 2]
    assert desk.column("rt_votes") == ["3 of 4"] * 2
