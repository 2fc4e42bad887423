"""Replays, forks and notes."""

import asyncio

import pytest

from roundtable import Table, tool
from tests.support.panel import (
    ASK,
    DISPATCH,
    Gate,
    Panel,
    call,
    decisions,
    equipped,
    events_of,
    prompt,
    refused,
    says,
    table,
    using,
)

VOTE = table(vote="number", max_rounds=2)


def manager(request):
    return DISPATCH if "The user said" in prompt(request) else ASK


def debaters(**scripts):
    return Panel(
        **{"manager": manager, "cy": lambda request: says(request.round + 1), "chair": says(1, "One.")} | scripts
    )


@pytest.fixture
async def done(open_rt):
    """A run with a clarification, two rounds and a chair."""
    rt = await open_rt(debaters())
    run = await rt.run(VOTE, "How many?")
    await rt.answer(run.pauses[0].id, "In 2025")
    return await rt.wait(run.id)


async def test_a_fork_is_the_same_request_however_it_is_spelt(done, open_rt):
    rt = await open_rt()
    fork = await rt.fork(done.id, request_id="f")
    assert await rt.fork(done.id, round=1, model=done.model, request_id="f") == fork
    with refused("idempotency_conflict", "starting point"):
        await rt.fork(done.id, round=2, request_id="f")


async def test_a_replay_needs_no_model_and_changes_nothing(done, open_rt):
    rt = await open_rt()
    replay = await rt.replay(done.id)
    assert (replay.matches, replay.calls, replay.result) == (True, done.usage.model_calls, done.result)
    assert await rt.get(done.id) == done


@pytest.mark.parametrize(
    ("damage", "call_key"),
    [
        ("UPDATE rt_journal SET text = 'Other.' || text WHERE key = 'r1/bob'", "r1/manager/1"),
        ("DELETE FROM rt_journal WHERE key = 'r2/bob'", "r2/bob"),
        ("""UPDATE rt_runs SET result = json(replace(CAST(result AS text), '"verdict":"', '"verdict":"9'))""", None),
    ],
)
async def test_a_replay_names_the_first_call_that_differs(done, open_rt, sql, damage, call_key):
    sql(damage)
    replay = await (await open_rt()).replay(done.id)
    assert (replay.matches, replay.differs_at) == (False, call_key)
    assert (call_key or "verdict") in replay.reason


async def test_a_replay_shows_where_another_table_would_differ(done, open_rt):
    edited = table(vote="number", max_rounds=2, chair={"instructions": "Rhyme."})
    assert (await (await open_rt()).replay(done.id, table=edited)).differs_at == "r2/chair"


async def test_a_run_with_tools_an_inner_table_and_a_resume_replays_at_every_stage(open_rt):
    log = []
    pay = tool(name="pay")(lambda: log.append("paid"))
    seats = [{"id": "ann", "tools": ["pay"]}, {"id": "team", "table": table(seats=["x"])}, {"id": "broken"}]
    down = RuntimeError("down")
    rt = await open_rt(Panel(ann=using(call("pay")), broken=down, chair=[says(1), down, says(1)]), tools=[pay])
    bare = await open_rt()
    run = await rt.run(Table(model="main", seats=seats), "Go")
    assert (await bare.replay(run.id)).matches
    await rt.decide(run.pauses[0].id, decisions(run.pauses[0], "approve"))
    assert ((await rt.wait(run.id)).status, (await bare.replay(run.id)).matches) == ("failed", True)
    run = await rt.resume(run.id)
    replay = await bare.replay(run.id)
    assert (replay.result, replay.calls, log) == (run.result, run.usage.model_calls, ["paid"])


@pytest.mark.parametrize(
    ("start", "calls"),
    [
        (1, {"ann": 2, "bob": 2, "cy": 2, "manager": 1, "chair": 1}),
        (2, {"ann": 1, "bob": 1, "cy": 1, "chair": 1}),
        (3, {"chair": 1}),
    ],
)
async def test_a_fork_pays_only_from_its_round(done, open_rt, start, calls):
    rt = await open_rt(models={"other": (other := debaters(chair=says(1, "Anew.")))})
    fork = await rt.wait((await rt.fork(done.id, round=start, model="other")).id)
    assert (other.calls, fork.usage.model_calls, fork.forked_from) == (calls, sum(calls.values()), done.id)
    assert (fork.result.answer, fork.result.positions, fork.result.warnings) == ("Anew.", done.result.positions, [])
    assert "In 2025" in prompt(other.of("chair")[0])
    assert ((await rt.replay(fork.id)).matches, await rt.get(done.id)) == (True, done)


async def test_a_fork_from_a_pause_takes_another_answer_or_asks_again(done, open_rt):
    rt = await open_rt(model := debaters())
    (pause,) = await rt.pauses(status="answered")
    asking = await rt.wait((await rt.fork(done.id, pause_id=pause.id)).id)
    assert (asking.pauses[0].question, model.calls) == ("Which year?", {})

    fork = await rt.wait((await rt.fork(done.id, pause_id=pause.id, answer="In 2031")).id)
    assert fork.usage.model_calls == done.usage.model_calls - 1
    assert all("In 2031" in prompt(request) and "In 2025" not in prompt(request) for request in model.requests)


async def test_a_fork_with_another_table_shares_what_is_the_same_and_says_what_is_not(open_rt):
    rt = await open_rt(model := Panel())
    first = await rt.run(table(routing=False, vote="number"), "Go")
    seats = [{"id": "ann"}, {"id": "bob"}, {"id": "cy", "instructions": "Be bold."}]
    debate = Table(model="main", routing=False, vote="number", mode="debate", max_rounds=2, seats=seats)
    model.requests.clear()
    fork = await rt.wait((await rt.fork(first.id, round=2, table=debate)).id)
    assert model.calls == {"ann": 1, "bob": 1, "cy": 2, "chair": 1}
    assert fork.result.warnings == ["The fork changed an earlier prompt of cy, so it was paid for anew."]


async def test_a_fork_never_repeats_an_earlier_change_nor_inherits_an_approval(open_rt):
    log = []
    pay = tool(name="pay")(lambda: log.append("paid"))
    rt = await open_rt(Panel(ann=using(call("pay"))), tools=[pay])
    run = await rt.run(equipped("pay"), "Go")
    await rt.decide(run.pauses[0].id, decisions(run.pauses[0], "approve"))
    await rt.wait(run.id)
    after = await rt.wait((await rt.fork(run.id, round=2)).id)
    at_pause = await rt.wait((await rt.fork(run.id, pause_id=run.pauses[0].id)).id)
    assert (after.status, [pause.kind for pause in at_pause.pauses], log) == ("succeeded", ["approval"], ["paid"])
    assert after.usage.model_calls == at_pause.usage.model_calls == 0


async def test_a_fork_of_a_follow_up_remembers_its_session(open_rt):
    rt = await open_rt(model := Panel())
    first = await rt.run(table(), "The first task")
    second = await rt.run(None, "More", session_id=first.session_id)
    fork = await rt.wait((await rt.fork(second.id, round=2)).id)
    assert (fork.usage.model_calls, "The first task" in prompt(model.requests[-1])) == (1, True)


async def test_a_fork_from_nowhere_is_refused(done, open_rt):
    rt = await open_rt()
    (pause,) = await rt.pauses(status="answered")
    for point in (
        {"round": 4},
        {"round": 0},
        {"round": 1, "pause_id": pause.id},
        {"pause_id": pause.id, "answer": " "},
    ):
        with refused("invalid_input"):
            await rt.fork(done.id, **point)
    assert await rt.runs() == [done]


async def noted_during(open_rt, agent, gate, model):
    rt, other = await open_rt(model), await open_rt(drive=False)
    run = await rt.start(VOTE, "Go")
    waiter = asyncio.create_task(rt.wait(run.id))
    await gate.reached.wait()
    await other.interject(run.id, f"Think of {agent}.")
    gate.opened.set()
    return await waiter, other


async def test_a_note_reaches_the_manager_at_the_next_step_even_after_unanimity(open_rt):
    model = Panel(cy=(gate := Gate()), chair=says(1))
    run, rt = await noted_during(open_rt, "taxes", gate, model)
    assert ["Think of taxes." in prompt(request) for request in model.requests] == [False] * 4 + [True] * 5
    assert model.requests[4].agent_id == "manager"
    assert [event.data for event in await events_of(rt, run.id, "run.interjected")] == [{"text": "Think of taxes."}]
    assert (run.result.warnings, (await rt.replay(run.id)).matches) == ([], True)
    with refused("run_ended"):
        await rt.interject(run.id, "Too late.")


async def test_a_note_that_nobody_could_read_is_a_warning(open_rt):
    run, _ = await noted_during(open_rt, "it", gate := Gate(), Panel(cy=says(2), chair=gate))
    assert run.result.warnings == ["A note came too late for the panel to see it."]


async def test_a_note_to_a_queued_or_waiting_run_is_kept_for_it(open_rt):
    rt = await open_rt(model := debaters())
    run = await rt.start(VOTE, "Go")
    await rt.interject(run.id, "First note.")
    run = await rt.wait(run.id)
    assert (await rt.interject(run.id, "Second note.")).pauses == run.pauses
    await rt.answer(run.pauses[0].id, "2025")
    await rt.wait(run.id)
    assert [prompt(request).count(" note.") for request in model.requests[:3]] == [1, 2, 2]
    assert (await rt.replay(run.id)).matches
    assert (await rt.wait((await rt.fork(run.id, round=3)).id)).usage.model_calls == 1


@pytest.mark.databases("sqlite")
@pytest.mark.parametrize("first_round", [1, 2])
async def test_a_forks_note_is_read_from_its_point_on_and_makes_nothing_earlier_paid_again(open_rt, first_round):
    rt = await open_rt(panel := Panel(bob=says(2)))
    run = await rt.run(table(["ann", "bob"], vote="number", mode="debate", max_rounds=2), "How many?")
    before = len(panel.requests)
    fork = await rt.wait((await rt.fork(run.id, round=first_round, note="Mind the tax.")).id)
    paid = panel.requests[before:]
    assert all("Mind the tax." in prompt(request) for request in paid)
    assert [request.agent_id for request in paid].count("ann") == 3 - first_round
    assert (await rt.replay(fork.id)).matches
