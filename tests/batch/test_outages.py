"""A batch through outages, empty quotas and hung calls."""

import asyncio
import time
from dataclasses import replace

import pytest

from roundtable.cli.views.batches import progress_line
from roundtable.models import ModelError
from roundtable.testing import Reply
from tests.batch.conftest import PRICED, clerk, solo, task_of
from tests.support.openai_server import Body, Failure, OpenAIServer, Text, in_turn
from tests.support.panel import Gate, Panel, says, table, until
from tests.support.workers import working

TASKS = [f"task {n}" for n in range(12)]
DOWN = ModelError("It is overloaded.", retryable=True)
PANEL = table(routing=False, vote="number")


class Switch:
    """A seat that gives `reply`, which the test changes."""

    def __init__(self, reply):
        self.reply = reply

    def __call__(self, request):
        return self.reply


async def test_rows_wait_out_an_outage_with_few_probes_and_say_what_for(open_rt, desk):
    desk.fill(*TASKS)
    rt = await open_rt(model := Panel(), models={"main": model, "flaky": (flaky := Panel(cy=(cy := Switch(DOWN))))})
    seats = [{"id": "ann"}, {"id": "bob"}, {"id": "cy", "model": "flaky"}]
    seen = []
    batch = asyncio.create_task(
        desk.run(rt, PANEL.model_validate(PANEL.model_dump() | {"seats": seats}), on_progress=seen.append)
    )

    async def is_told():
        return seen and seen[-1].blocked_reason

    assert await until(is_told) == "Waiting for flaky: It is overloaded."
    assert "You may close this" not in progress_line(seen[-1]).plain

    async def waiting():
        return [run for run in await rt.runs(status="queued") if run.retry_at]

    assert {run.blocked_reason for run in await until(waiting)} == {"Waiting for flaky: It is overloaded."}
    cy.reply = says(1)
    summary = await batch
    assert (summary.succeeded, summary.short, summary.blocked_reason) == (12, 0, None)
    assert (model.calls["ann"], model.calls["bob"], len(flaky.requests) > 12) == (12, 12, True)
    assert {run.attempts for run in await rt.runs()} == {1}


async def test_out_of_patience_it_stops_and_the_same_call_goes_on_later(open_rt, desk):
    desk.fill(*TASKS)
    rt = await open_rt(model := Panel(ann=(ann := Switch(DOWN))))
    summary = await desk.run(rt, solo(routing=False), patience_seconds=0.1, concurrency=2)
    assert (summary.stopped.code, summary.succeeded, summary.pending) == ("model_unavailable", 0, 10)
    assert "Gave up after waiting 0.1 seconds for main: It is overloaded." in summary.stopped.message
    ann.reply = says(1)
    assert (await desk.run(await open_rt(model), solo(routing=False))).succeeded == 12


async def test_a_worker_waits_too(open_rt, desk):
    desk.fill("a", "b")
    worker = await open_rt(Panel(ann=[DOWN] * 12 + [says(1)]))
    async with working(worker):
        summary = await desk.run(await open_rt(Panel(), drive=False), solo(routing=False))
    assert (summary.succeeded, {run.attempts for run in await worker.runs()}) == (2, {1})


@pytest.mark.parametrize("code", ["quota_exceeded", "bad_key"])
async def test_one_seats_empty_quota_stops_new_rows_and_leaves_no_short_panel(open_rt, desk, code):
    desk.fill(*TASKS)
    rt = await open_rt(model := Panel(cy=(cy := Switch(ModelError("No credit.", code=code)))))
    summary = await desk.run(rt, PANEL, concurrency=2)
    assert (summary.stopped.code, summary.succeeded, summary.pending) == (code, 0, 10)
    cy.reply = says(1)
    summary = await desk.run(rt, PANEL)
    assert (summary.succeeded, summary.short, model.calls["ann"]) == (12, 0, 12)


async def test_short_panels_are_counted_and_retry_absent_asks_only_what_is_missing(open_rt, desk):
    desk.fill("fine", "refused")
    refusing = True

    def cy(request):
        return ModelError("It refused.") if refusing and task_of(request) == "refused" else says(1)

    rt = await open_rt(model := Panel(cy=cy))
    assert (await desk.run(rt, table(routing=False))).short == 1
    refusing = False
    model.requests.clear()
    assert ((await desk.run(rt, table(routing=False))).short, model.calls) == (1, {})
    summary = await desk.run(rt, table(routing=False), retry_absent=True)
    assert (summary.short, summary.succeeded, model.calls) == (0, 2, {"cy": 1, "chair": 1})
    assert desk.column("rt_warnings") == ["", ""]


async def test_a_hung_call_is_made_again_and_counted_as_lost(open_rt, desk):
    desk.fill("a")
    rt = await open_rt(clerk(ann=[Gate(), Reply(says(1), output_tokens=10)]))
    summary = await desk.run(rt, solo(seat_timeout_seconds=0.05), max_cost_usd=10)
    assert (summary.succeeded, summary.lost_calls, summary.lost_cost_usd) == (1, 1, pytest.approx(0.1))


async def test_a_lost_call_counts_as_the_dearest_on_record_and_not_as_its_reservation(open_rt, desk):
    desk.fill("a", "b")
    first = await open_rt(clerk(ann=[Reply(says(1), output_tokens=30), gate := Gate()]))
    batch = asyncio.create_task(desk.run(first, max_cost_usd=10, concurrency=1))
    await gate.reached.wait()
    batch.cancel()
    await first.close()
    summary = await desk.run(rt := await open_rt(clerk()))
    assert (summary.succeeded, summary.lost_calls, summary.lost_cost_usd) == (2, 1, pytest.approx(0.3))
    assert (await rt.batches())[0].spent_usd == pytest.approx(summary.usage.cost_usd + 0.3)


def at(server):
    return solo(routing=False, models={"main": PRICED["main"] | {"model": "any", "base_url": server.url}})


async def test_replies_that_break_off_on_the_way_count_against_the_cap(open_rt, desk):
    desk.fill("a", "b")
    whole = Text(says(1), usage=(5, 30))
    broken = Body(b'{"id":', headers={"content-length": "999", "connection": "close"})
    with OpenAIServer(in_turn(whole, broken, whole)) as server:
        summary = await desk.run(await open_rt(), at(server), max_cost_usd=10, concurrency=1)
    assert (summary.succeeded, summary.lost_calls, summary.spent_usd) == (2, 1, pytest.approx(0.9))


@pytest.mark.parametrize("page", [Body(b"404 page not found", 404), Body(b"<html><title>Wait</title>", 403)])
async def test_a_proxys_refusal_is_an_outage_only_once_the_model_has_answered(open_rt, desk, page):
    desk.fill("a", "b")
    with OpenAIServer(in_turn(page, Text(says(1)), page, Text(says(1)))) as server:
        rt = await open_rt()
        summary = await desk.run(rt, at(server), concurrency=1)
        assert (summary.stopped.code, len(server.requests)) == ({404: "unknown_model", 403: "bad_key"}[page.status], 1)
        assert (await desk.run(rt, at(server), concurrency=1)).succeeded == 2


async def test_a_rate_limit_with_headers_is_kept_to(open_rt, desk):
    desk.fill(*(f"task {n}" for n in range(40)))
    left, filled_at, refusals = 10.0, time.monotonic(), []

    def limited(request):
        nonlocal left, filled_at
        now = time.monotonic()
        left, filled_at = min(10, left + (now - filled_at) * 40), now
        is_allowed = left >= 1
        left -= is_allowed
        headers = {
            "x-ratelimit-limit-requests": "10",
            "x-ratelimit-remaining-requests": str(int(left)),
            "x-ratelimit-reset-requests": f"{(10 - left) * 25:.0f}ms",
        }
        if is_allowed:
            return replace(Text(says(1)).whole(), headers=headers)
        refusals.append(now)
        return Failure(429, "Slow down.", headers=headers)

    with OpenAIServer(limited) as server:
        summary = await desk.run(await open_rt(), at(server), concurrency=32)
    assert (summary.succeeded, len(refusals) < 20) == (40, True)
