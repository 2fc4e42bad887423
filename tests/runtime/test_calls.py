"""Retries, fallbacks, limits and usage, seen through whole runs."""

import asyncio
import time

import pytest

from roundtable.domain.table import ModelConfig
from roundtable.models import ModelError, calling
from roundtable.models.limiter import Limiter
from roundtable.testing import Reply, ScriptedModel
from tests.support.databases import dump
from tests.support.openai_server import Failure, Hangup, OpenAIServer, Text
from tests.support.panel import Gate, Panel, events_of, prompt, says, table

BUSY = ModelError("It is busy.", retryable=True)


def solo(**fields):
    return table(**{"seats": ["ann"], "routing": False, "vote": "number"} | fields)


def served(server, **config):
    return {"model": "remote", "models": {"remote": {"model": "any", "base_url": server.url, **config}}}


async def test_a_passing_fault_is_retried_and_leaves_no_trace(run_with):
    run = await run_with(Panel(ann=[BUSY, BUSY, BUSY, says(7)]), solo())
    assert (run.result.verdict, run.usage.model_calls, run.result.warnings) == ("7", 1, [])


async def test_retries_are_bounded(run_with):
    run = await run_with(panel := Panel(ann=BUSY), solo(models={"main": {"max_retries": 2}}))
    assert (run.status, panel.calls) == ("failed", {"ann": 3})
    assert "main: It is busy." in run.error.message


async def test_three_retries_are_three_if_they_are_asked_for_and_a_follow_up_keeps_that(open_rt):
    rt = await open_rt(panel := Panel(ann=BUSY))
    for config, calls in [({"max_retries": 3}, 4), ({"max_concurrency": 2}, 9), ({}, 9)]:
        before = panel.calls.get("ann", 0)
        first = await rt.run(solo(models={"main": config}), "Go")
        await rt.run(None, "Again", session_id=first.session_id)
        assert panel.calls["ann"] - before == 2 * calls


async def test_broken_responses_over_http_are_retried_and_never_recorded(run_with, sql):
    script = iter([Failure(503), Hangup(), Text(says(7), usage=(11, 4))])
    with OpenAIServer(lambda request: next(script)) as server:
        run = await run_with(None, solo(**served(server, price={"input": 1, "output": 10})))
    assert (run.result.verdict, sql("SELECT count(*) FROM rt_journal")) == ("7", [(1,)])
    assert run.usage.model_dump() == {
        "model_calls": 1,
        "input_tokens": 11,
        "output_tokens": 4,
        "cost_usd": 0.000051,
        "estimated": False,
        "cached_tokens": 0,
        "reasoning_tokens": 0,
    }


@pytest.mark.parametrize(
    ("failure", "code"),
    [
        (Failure(401, "Wrong key sk-test-12345678"), "bad_key"),
        (Failure(429, code="insufficient_quota"), "quota_exceeded"),
    ],
)
async def test_a_bad_key_or_an_empty_quota_fails_at_once_and_stores_no_key(open_rt, db, monkeypatch, failure, code):
    monkeypatch.setenv("MY_KEY", "sk-test-12345678")
    rt = await open_rt()
    with OpenAIServer(lambda request: failure) as server:
        run = await rt.run(solo(**served(server, api_key_env="MY_KEY")), "Go")
    await rt.close()
    assert (run.error.code, len(server.requests)) == (code, 1)
    assert "sk-test-12345678" not in (dump(db) if isinstance(db, str) else db.read_text("latin-1"))


async def test_a_given_model_wins_over_the_address_that_a_run_began_with(open_rt):
    with OpenAIServer(lambda request: "unused") as server:
        gone = solo(**served(server))
    run = await (await open_rt()).run(gone, "Go")
    assert run.error.code == "model_unreachable"
    assert "127.0.0.1" in run.error.message
    assert (await (await open_rt(models={"remote": Panel()})).resume(run.id)).status == "succeeded"


async def test_a_fallback_answers_and_the_result_says_so(open_rt):
    rt = await open_rt(models={"main": Panel(ann=BUSY), "spare": Panel(ann=says(7))})
    run = await rt.run(solo(models={"main": {"fallback": "spare"}, "spare": {"fallback": "main"}}), "Go")
    assert (run.result.verdict, run.result.warnings) == ("7", ["ann fell back to spare. main: It is busy."])
    assert (await events_of(rt, run.id, "turn.completed"))[0].data["model"] == "spare"


@pytest.mark.parametrize(("minute", "status", "calls"), [(60, "succeeded", 13), (0, "failed", 9)])
async def test_a_single_run_probes_a_rate_limit_for_a_whole_minute(run_with, monkeypatch, minute, status, calls):
    monkeypatch.setattr(calling, "MINUTE", minute)
    monkeypatch.setattr("roundtable.models.rates.Rates.wait", lambda *_: 0)
    panel = Panel(ann=[ModelError("Slow down.", code="rate_limited", retryable=True)] * 12 + [says(7)])
    run = await run_with(panel, solo())
    assert (run.status, panel.calls["ann"]) == (status, calls)


async def test_retry_after_holds_every_caller_of_the_model(run_with, monkeypatch):
    now, slept, sleep = [time.monotonic()], [], asyncio.sleep

    async def skip_time(seconds):
        if seconds > 1:
            slept.append(round(seconds))
            now[0] += seconds
        await sleep(0)

    monkeypatch.setattr("roundtable.models.limiter.time", type("Clock", (), {"monotonic": lambda: now[0]}))
    monkeypatch.setattr(asyncio, "sleep", skip_time)
    panel = Panel(ann=ModelError("Slow down.", retry_after=120), bob=lambda request: says(sum(slept)))
    limits = {"main": {"max_concurrency": 1, "max_retries": 0}}
    run = await run_with(panel, solo(seats=["ann", "bob"], models=limits, seat_timeout_seconds=60))
    assert run.result.verdict == "120"


@pytest.mark.parametrize("limit", [{"requests_per_minute": 30}, {"tokens_per_minute": 30_000}])
async def test_a_limit_for_a_minute_spaces_calls_evenly(monkeypatch, limit):
    now, starts, limiter = [100.0], [], Limiter()

    async def skip_time(seconds):
        now[0] += seconds

    monkeypatch.setattr("roundtable.models.limiter.time", type("Clock", (), {"monotonic": lambda: now[0]}))
    monkeypatch.setattr(asyncio, "sleep", skip_time)
    for _ in range(3):
        ticket = await limiter.enter(ModelConfig(**limit), None, 500, can_come_back=False)
        starts.append(now[0])
        limiter.succeeded(ticket, 1000)
        limiter.leave(ticket)
    assert starts == [100, 102, 104]


async def test_one_limit_covers_all_runs_and_waiting_for_it_is_not_working_time(open_rt):
    inside, most = 0, 0

    async def slow(request):
        nonlocal inside, most
        inside += 1
        most = max(most, inside)
        await asyncio.sleep(0.05)
        inside -= 1
        return says(1)

    rt = await open_rt(Panel(ann=slow))
    limited = solo(models={"main": {"max_concurrency": 2}}, seat_timeout_seconds=2)
    runs = await asyncio.gather(*(rt.run(limited, "Go") for _ in range(100)))
    assert (most, {run.status for run in runs}) == (2, {"succeeded"})


async def test_a_seat_that_times_out_is_absent(run_with):
    run = await run_with(Panel(bob=Gate()), solo(seats=["ann", "bob"], seat_timeout_seconds=0.2))
    assert [(absence.seat, "timed out" in absence.reason) for absence in run.result.absent] == [("bob", True)]


async def test_missing_usage_is_estimated_and_an_unknown_cost_is_not_zero(run_with):
    run = await run_with(Panel(ann=Reply("x" * 400)), solo(max_rounds=1))
    assert (run.usage.estimated, run.usage.cost_usd) == (True, None)
    assert run.usage.output_tokens >= 100


async def test_an_overflow_drops_the_oldest_material_first_and_says_so(open_rt):
    def narrow(request):
        fits = len(prompt(request)) < 6000
        return says("yes") + "\nDISSENT: none" if fits else ModelError("Too long.", code="context_overflow")

    long = says(1, "Start. " + "words " * 1000 + "End.")
    rt = await open_rt(panel := Panel(ann=long, bob=long, chair=narrow))
    first = await rt.run(table(seats=["cy"]), "The oldest task")
    run = await rt.run(table(), "The new task", session_id=first.session_id)
    whole, shorter, *_, shortest = map(prompt, panel.of("chair")[1:])
    assert ("The oldest task" in whole, "The oldest task" in shorter, "[…]" in shorter) == (True, False, False)
    assert all(kept in shortest for kept in ("The new task", "Start.", "[…]", "End."))
    assert run.result.warnings == ["Earlier material was shortened to fit the context of chair."]


async def test_a_task_that_cannot_fit_is_never_cut(run_with):
    run = await run_with(panel := Panel(), solo(models={"main": {"context_tokens": 500}}), "word " * 1000)
    assert (run.error.code, panel.calls) == ("context_overflow", {})


async def test_the_model_is_the_callers_then_the_tables_then_the_environments(open_rt, monkeypatch):
    rt = await open_rt()
    assert (await rt.start(solo(model=None), "Go")).model.startswith("local:")
    monkeypatch.setenv("ROUNDTABLE_MODEL", "env")
    launches = [(solo(), "caller"), (solo(), None), (solo(model=None), None)]
    assert [(await rt.start(t, "Go", model=model)).model for t, model in launches] == ["caller", "main", "env"]


async def test_an_agents_own_model_and_the_tables_settings_reach_the_call(open_rt):
    rt = await open_rt(models={"main": (main := Panel()), "own": (own := Panel())})
    seats = [{"id": "ann"}, {"id": "bob", "model": "own"}]
    fields = {"reasoning_effort": "low", "models": {"own": {"settings": {"temperature": 0.2}}}}
    await rt.run(type(solo())(model="main", seats=seats, **fields), "Go")
    assert (own.calls, main.calls) == ({"bob": 1}, {"manager": 1, "ann": 1, "chair": 1})
    assert (own.requests[0].settings, own.requests[0].reasoning_effort) == ({"temperature": 0.2}, "low")


async def test_a_scripted_model_plays_its_list_and_says_when_it_runs_out(run_with):
    run = await run_with(model := ScriptedModel([{"decision": "dispatch"}, BUSY, says(1)]), table(seats=["ann"]))
    assert [request.agent_id for request in model.requests] == ["manager", "ann", "ann", "chair"]
    assert "none is left for chair" in run.error.message


async def test_a_model_that_hangs_falls_back(open_rt):
    rt = await open_rt(models={"main": Panel(ann=Gate()), "spare": Panel(ann=says(7))})
    run = await rt.run(solo(models={"main": {"fallback": "spare"}}, seat_timeout_seconds=0.2), "Go")
    assert run.result.verdict == "7"
    assert "timed out" in run.result.warnings[0]


async def test_a_run_tries_for_about_a_minute(run_with, monkeypatch):
    waits = []
    backoff = calling._backoff
    monkeypatch.setattr(calling, "FIRST_BACKOFF_SECONDS", 0.5)
    monkeypatch.setattr(calling, "_backoff", lambda failures: waits.append((failures, backoff(failures))) or 0)
    run = await run_with(Panel(ann=BUSY), solo())
    assert run.status == "failed"
    assert 45 < sum(dict(waits).values()) < 90


async def test_an_address_that_never_answered_is_tried_once(run_with, caplog):
    caplog.set_level("INFO", "roundtable")
    with OpenAIServer() as server:
        pass
    run = await run_with(None, solo(**served(server)))
    assert (run.error.code, "Retrying" in caplog.text) == ("model_unreachable", False)


async def test_a_silent_call_is_made_again(run_with):
    model = Panel(ann=[Gate(), says(7)])
    run = await run_with(model, solo(models={"main": {"request_timeout_seconds": 0.05}}))
    assert (run.result.verdict, model.calls) == ("7", {"ann": 2})


@pytest.mark.parametrize("run_timeout", [None, 0.45])
async def test_a_call_that_timed_out_while_the_process_slept_is_made_again(run_with, monkeypatch, run_timeout):
    async def sleep_through_it(request):
        time.sleep(0.5)
        await asyncio.Future()

    monkeypatch.setattr(calling, "SLEPT_SECONDS", 0.05)
    timeouts = {"seat_timeout_seconds": 0.3, "run_timeout_seconds": run_timeout}
    run = await run_with(Panel(ann=[sleep_through_it, says(7)]), solo(**timeouts))
    assert run.result.verdict == "7"
