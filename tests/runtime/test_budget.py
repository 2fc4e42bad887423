import asyncio

import pytest

from roundtable.models import ModelError
from roundtable.testing import Reply
from tests.support.openai_server import OpenAIServer
from tests.support.panel import DISPATCH, Gate, Panel, events_of, refused, says, table

# Only output is charged, at a cent a token. A call reserves $1.00, and costs $0.50.
PRICED = {"main": {"price": {"input": 0, "output": 10_000}, "settings": {"max_tokens": 100}}}


def costly(position):
    return Reply(says(position, f"I say {position}."), input_tokens=10, output_tokens=50)


def panel(**scripts):
    return Panel(**{"ann": costly(1), "bob": costly(1), "cy": costly(2), "chair": costly(1)} | scripts)


def capped(usd, **fields):
    return table(
        **{"models": PRICED, "routing": False, "vote": "number", "max_rounds": 1, "max_cost_usd": usd} | fields
    )


async def test_a_run_parks_at_its_cap_and_a_higher_one_goes_on_from_there(open_rt):
    run = await (await open_rt(first := panel())).run(capped(1.6), "Go")
    (pause,) = run.pauses
    assert (pause.kind, pause.cap, run.usage.cost_usd, len(first.requests)) == ("budget", "run", 1.0, 2)

    rt = await open_rt(second := panel())
    for too_low in ("1.6", "lots", ""):
        with refused("invalid_input"):
            await rt.answer(pause.id, too_low)
    await rt.answer(pause.id, "$2.10")
    run = await rt.wait(run.id)
    assert (run.status, run.usage.cost_usd) == ("waiting_input", 1.5)
    await rt.answer(run.pauses[0].id, data={"max_cost_usd": 5})
    run = await rt.wait(run.id)
    assert (run.status, run.usage.cost_usd, len(second.requests)) == ("succeeded", 2.0, 2)


async def test_calls_wait_for_those_in_flight_rather_than_park(run_with):
    run = await run_with(panel(), capped(2.5))
    assert (run.status, run.usage.cost_usd) == ("succeeded", 2.0)


async def test_a_cap_in_tokens_needs_no_price_and_bounds_each_reply(run_with):
    run = await run_with(model := Panel(), table(), max_total_tokens=5500)
    assert (run.pauses[0].missing_fields, model.requests[0].settings["max_tokens"]) == (["max_total_tokens"], 4096)
    assert 0 < run.usage.input_tokens + run.usage.output_tokens <= 5500


async def test_declining_answers_with_what_has_been_paid_for(open_rt):
    rt = await open_rt(
        model := panel(ann=[costly(2), costly(3)], manager=Reply('{"decision": "dispatch"}', output_tokens=0))
    )
    run = await rt.run(capped(2.6, max_rounds=3), "Go")
    await rt.answer(run.pauses[0].id, action="decline")
    calls, result = len(model.requests), (await rt.wait(run.id)).result
    assert (result.stop_reason, result.answer, result.verdict, result.absent) == ("budget", "I say 3.", "3", [])
    assert ("cap was reached" in result.warnings[0], len(model.requests)) == (True, calls)


async def test_declining_before_any_draft_fails_the_run_and_a_resume_asks_again(open_rt):
    rt = await open_rt(model := panel(manager=DISPATCH))
    run = await rt.run(capped(0.5, routing=True), "Go")
    await rt.answer(run.pauses[0].id, action="decline")
    assert (await rt.wait(run.id)).error.code == "budget"
    assert ([pause.kind for pause in (await rt.resume(run.id)).pauses], model.requests) == (["budget"], [])


async def test_a_reservation_that_a_stop_left_behind_counts_as_spent(open_rt):
    rt = await open_rt(panel(ann=(gate := Gate())))
    run = await rt.start(capped(1.9, seats=["ann"]), "Go")
    waiter = asyncio.create_task(rt.wait(run.id))
    await gate.reached.wait()
    await rt.close()
    await asyncio.gather(waiter, return_exceptions=True)
    run = await (await open_rt(model := panel())).wait(run.id)
    assert (run.pauses[0].kind, run.usage.cost_usd, model.requests) == ("budget", 0, [])


async def test_an_attempt_that_was_refused_gives_its_reservation_back(run_with):
    busy = ModelError("Busy.", retryable=True)
    assert (await run_with(panel(ann=[busy, busy, costly(1)]), capped(1.0, seats=["ann"]))).status == "succeeded"


@pytest.mark.parametrize("models", [{}, {"main": PRICED["main"] | {"fallback": "spare"}}])
async def test_a_cap_in_dollars_on_a_model_with_no_price_is_refused_up_front(open_rt, models):
    rt = await open_rt(models={"main": Panel(), "spare": Panel()})
    with refused("unknown_price", "spare" if models else "main"):
        await rt.run(table(max_cost_usd=1, models=models), "Go")
    assert await rt.runs() == []


async def test_a_providers_listed_price_serves_a_cap(open_rt, monkeypatch):
    with OpenAIServer(lambda request: says(1)) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "made-up")
        rt = await open_rt()
        run = await rt.run(capped(1e-6, model="openai-chat:gpt-6-luna"), "Go")
        assert (run.pauses[0].kind, server.requests) == ("budget", [])
        await rt.answer(run.pauses[0].id, "10")
        assert 0 < (await rt.wait(run.id)).usage.cost_usd < 0.01
    assert len(await events_of(rt, run.id, "turn.started")) == 3


async def test_a_fork_makes_the_turns_that_a_declined_cap_left_out(open_rt):
    rt = await open_rt(panel())
    run = await rt.run(capped(1.6), "Go")
    await rt.answer(run.pauses[0].id, action="decline")
    await rt.wait(run.id)
    fork = await rt.wait((await rt.fork(run.id, round=2, table=capped(None))).id)
    assert (fork.result.stop_reason, fork.usage.model_calls, (await rt.replay(run.id)).matches) == (
        "max_rounds",
        2,
        True,
    )


def long_thinker(request):
    """Needs 20,000 tokens for its answer, and writes nothing if it gets fewer."""
    limit = request.settings.get("max_tokens", 20_000)
    if limit < 20_000:
        return Reply("", output_tokens=limit, cut_off=True)
    return Reply(says(7), output_tokens=20_000)


@pytest.mark.parametrize(("cap", "limits"), [(100, [None]), (1, [16_384, None])])
async def test_a_cap_does_not_change_a_reply(run_with, cap, limits):
    model = Panel(ann=long_thinker)
    priced = {"main": {"price": {"input": 0, "output": 10}}}
    run = await run_with(model, table(["ann"], routing=False, vote="number", models=priced, max_cost_usd=cap))
    assert (run.result.verdict, [request.settings.get("max_tokens") for request in model.requests]) == ("7", limits)
    assert run.usage.cost_usd == pytest.approx((20_000 + (limits[0] or 0)) / 100_000)
