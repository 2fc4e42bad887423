import asyncio

import pytest

from roundtable import ToolContext, tool
from roundtable.testing import Reply
from tests.support.panel import (
    Panel,
    call,
    decisions,
    equipped,
    events_of,
    prompt,
    refused,
    results,
    says,
    until,
    using,
)

PAY = call("pay", to="Zoë", amount=5)
ASKS = call("request_clarification", question="Which city?", options=["Oslo"], assumption="Oslo it is.")


@pytest.fixture
def paid():
    return []


@pytest.fixture
def bank(open_rt, paid):
    """Opens a Roundtable that has the tool `pay`."""

    async def open_one(panel, risk="high", **options):
        @tool(risk=risk)
        async def pay(to: str, amount: int):
            paid.append(amount)
            return f"paid {amount}"

        return await open_rt(panel, tools=[pay], **options)

    return open_one


async def rule(rt, run, *choices):
    await rt.decide(run.pauses[0].id, decisions(run.pauses[0], *choices))
    return await rt.wait(run.id)


async def test_a_gated_call_waits_and_approval_runs_that_very_call_once(bank, paid):
    run = await (await bank(Panel(ann=using(PAY)))).run(equipped("pay"), "Go")
    (pause,) = run.pauses
    assert (pause.kind, pause.calls[0].tool, pause.calls[0].arguments, paid) == ("approval", "pay", PAY.arguments, [])

    rt = await bank(panel := Panel(ann=using(call("pay", to="someone else", amount=999))))
    run = await rule(rt, run, "approve")
    assert (run.result.answer, paid, panel.calls) == ("paid 5", [5], {"ann": 1})
    kinds = [event.type for event in await events_of(rt, run.id)]
    assert kinds[kinds.index("turn.started") :] == [
        *["turn.started", "approval.required", "run.waiting", "pause.answered", "run.resumed"],
        *["tool.started", "tool.completed", "turn.completed", "run.succeeded"],
    ]


async def test_a_rejection_reaches_the_model_as_an_error(bank, paid):
    rt = await bank(panel := Panel(ann=using(PAY)))
    pause = (await rt.run(equipped("pay"), "Go")).pauses[0]
    await rt.decide(pause.id, [decisions(pause, "reject")[0] | {"reason": "Too much."}])
    run = await rt.wait(pause.run_id)
    told = panel.requests[-1].messages[-1]
    assert (paid, told.is_error, "Too much." in told.content) == ([], True, True)
    assert run.result.warnings == ["A call of pay by ann was rejected."]


@pytest.mark.parametrize(
    ("policy", "risk", "outcome"),
    [
        ("read_only", "read", "ok"),
        ("read_only", "write", "refused"),
        ("read_only", "high", "refused"),
        ("confirm_all", "read", "ok"),
        ("confirm_all", "write", "approval"),
        ("confirm_all", "high", "approval"),
        ("confirm_high_risk", "write", "ok"),
        ("confirm_high_risk", "high", "approval"),
        ("allow", "high", "ok"),
    ],
)
async def test_the_policy_and_the_risk_decide(bank, paid, policy, risk, outcome):
    rt = await bank(panel := Panel(ann=using(PAY)), risk)
    run = await rt.run(equipped("pay", write_policy=policy), "Go")
    done = [event.data["status"] for event in await events_of(rt, run.id, "tool.completed")]
    assert [pause.kind for pause in run.pauses] + done == [outcome]
    assert (bool(paid), bool(panel.requests[0].tools)) == (outcome == "ok", outcome != "refused")


async def test_one_pause_holds_several_calls_and_takes_only_a_complete_answer(bank, paid):
    calls = [call("pay", to="x", amount=n) for n in (1, 2, "many", 3)]
    rt = await bank(Panel(ann=using(calls)))
    run = await rt.run(equipped("pay"), "Go")
    pause_id, right = run.pauses[0].id, decisions(run.pauses[0], "approve", "reject", "approve")
    wrong = {
        "missing": right[:2],
        "repeated": [*right, right[0]],
        "unknown: same-id": [*right, {"call_id": "same-id", "decision": "approve"}],
        "'approve' or 'reject'": [*right[:2], right[2] | {"decision": "yes"}],
        "no field 'arguments'": [*right[:2], right[2] | {"arguments": {}}],
        "Give a list": "approve",
    }
    for cause, answer in wrong.items():
        with refused("invalid_approval_response", cause):
            await rt.decide(pause_id, answer)
    with refused("invalid_approval_response"):
        await rt.answer(pause_id, "yes")
    assert (await rt.get(run.id), paid) == (run, [])

    receipt = await rt.decide(pause_id, right, idempotency_key="k")
    assert await rt.decide(pause_id, right[::-1], idempotency_key="k") == receipt
    assert ((await rt.wait(run.id)).status, paid) == ("succeeded", [1, 3])


async def test_an_answer_to_one_call_cannot_decide_the_next_though_the_provider_reuses_its_id(bank, paid):
    rt = await bank(Panel(ann=using(PAY, PAY)))
    first = await rt.run(equipped("pay"), "Go")
    second = await rule(rt, first, "approve")
    for late in ("approve", "reject"):
        with refused("pause_not_open"):
            await rt.decide(first.pauses[0].id, decisions(first.pauses[0], late))
    with refused("invalid_approval_response"):
        await rt.decide(second.pauses[0].id, decisions(first.pauses[0], "approve"))
    assert (await rt.get(first.id), second.status, paid) == (second, "waiting_input", [5])


async def test_with_approvals_off_a_waiting_run_can_only_be_freed_by_rejecting(bank, paid):
    run = await (await bank(Panel(ann=using([PAY, PAY])))).run(equipped("pay"), "Go")
    rt = await bank(panel := Panel(ann=using([PAY, PAY], PAY)), approvals=False)
    with refused("approvals_disabled"):
        await rule(rt, run, "approve", "reject")
    assert ((await rule(rt, run, "reject", "reject")).status, paid) == ("succeeded", [])
    assert "approvals are switched off" in results(panel.requests[-1])[2]


async def test_edits_while_a_run_waits_do_not_loosen_its_gate(bank, paid, tmp_path):
    text = 'model = "main"\nrouting = false\n[[seats]]\nid = "ann"\ntools = ["pay"]'
    (path := tmp_path / "t.toml").write_text(text)
    run = await (await bank(Panel(ann=using(PAY)))).run(path, "Go")
    path.write_text('write_policy = "allow"\n' + text)
    run = await rule(await bank(Panel(ann=using(PAY, PAY)), risk="read"), run, "reject")
    assert ([pause.kind for pause in run.pauses], paid) == (["approval"], [])


async def test_an_approval_shows_from_its_own_row(bank, sql):
    rt = await bank(Panel(ann=using(PAY)))
    run = await rt.run(equipped("pay"), "Go")
    sql("UPDATE rt_runs SET checkpoint = 'garbage'")
    assert await rt.pauses() == run.pauses


async def test_silence_never_approves(bank, paid, sql):
    rt = await bank(Panel(ann=using(PAY)))
    run = await rt.run(equipped("pay", pause_timeout_seconds=3600, on_pause_timeout="assume"), "Go")
    sql("UPDATE rt_pauses SET expires_at = 0")
    assert ("Nobody answered in time" in (await rt.wait(run.id)).result.answer, paid) == (True, [])


async def test_seats_that_pause_together_get_a_pause_each_while_the_others_finish(bank, paid):
    rt = await bank(panel := Panel(ann=using(ASKS), bob=using(PAY), cy=using(ASKS), dee=says(1)))
    seats = ["ann", "bob", "cy", "dee"]
    run = await rt.run(equipped("pay", "request_clarification", seats=seats, vote=None), "Go")
    ann, bob, cy = run.pauses
    assert [(p.agent_id, p.kind) for p in run.pauses] == [
        ("ann", "clarification"),
        ("bob", "approval"),
        ("cy", "clarification"),
    ]
    assert [event.agent_id for event in await events_of(rt, run.id, "turn.completed")] == ["dee"]

    first = await rt.answer(cy.id, action="decline", idempotency_key="k")
    assert (first.run.status, first.run.pauses, first.run.version) == ("waiting_input", [ann, bob], run.version + 1)
    assert (await rt.decide(bob.id, decisions(bob, "approve"))).run.status == "waiting_input"
    assert (await rt.answer(ann.id, "Bergen")).run.status == "queued"
    assert await rt.answer(cy.id, action="decline", idempotency_key="k") == first

    run = await rt.wait(run.id)
    assert (run.result.assumptions, paid, panel.calls["dee"]) == (["Oslo it is."], [5], 1)
    assert results(panel.of("ann")[1]) == ["The user said: Bergen"]
    assert "Asked: Which city?\nThe user said: Bergen" in prompt(panel.of("chair")[0])
    assert len(await events_of(rt, run.id, "run.resumed")) == 1


async def test_a_seat_in_a_sequential_round_holds_up_those_after_it(bank):
    rt = await bank(panel := Panel(manager={"decision": "dispatch", "execution_mode": "sequential"}, ann=using(PAY)))
    run = await rt.run(equipped("pay", seats=["ann", "bob"], routing=True), "Go")
    assert "bob" not in panel.calls
    await rule(rt, run, "approve")
    assert "paid 5" in prompt(panel.of("bob")[0])


@pytest.mark.parametrize(("fields", "pauses"), [({"clarify": False}, 0), ({"max_clarifications": 2}, 2)])
async def test_a_seat_asks_a_bounded_number_of_times(bank, fields, pauses):
    rt = await bank(Panel(ann=using(ASKS, ASKS, ASKS)))
    run = await rt.run(equipped("request_clarification", **fields), "Go")
    for _ in range(pauses):
        await rt.answer(run.pauses[0].id, "Bergen")
        run = await rt.wait(run.id)
    assert run.result.answer.count("cannot be asked") == 3 - pauses
    assert run.result.assumptions == ["Oslo it is."]


async def interrupted(open_rt, risk):
    """A run whose process stopped inside a tool, a new Roundtable for it, and the ids that the tool was given."""
    ids = []

    @tool(risk=risk)
    async def send(ctx: ToolContext):
        ids.append(ctx.call_id)
        return await asyncio.sleep(1e6 if len(ids) == 1 else 0, "sent")

    async def is_inside():
        return ids

    first = await open_rt(Panel(ann=using(call("send"))), tools=[send])
    run = await first.start(equipped("send", write_policy="allow"), "Go")
    await first.wait(run.id, timeout=0.01)
    await until(is_inside)
    await first.close()
    rt = await open_rt(Panel(ann=using(call("send"))), tools=[send])
    return await rt.wait(run.id), rt, ids


async def test_an_interrupted_read_just_runs_again(open_rt):
    run, rt, ids = await interrupted(open_rt, "read")
    assert (run.result.answer, ids) == ("sent", [ids[0]] * 2)
    assert len(await events_of(rt, run.id, "tool.started")) == 1


@pytest.mark.parametrize(("choice", "runs"), [("approve", 2), ("reject", 1), ("run again", 2), ("skip", 1)])
async def test_an_interrupted_change_waits_for_a_person(open_rt, choice, runs):
    run, rt, ids = await interrupted(open_rt, "write")
    (pause,) = run.pauses
    assert (pause.kind, pause.calls[0].call_id) == ("unknown_outcome", *ids)
    await (rt.answer(pause.id, choice) if choice in pause.options else rt.decide(pause.id, decisions(pause, choice)))
    answer = (await rt.wait(run.id)).result.answer
    assert (ids, "may or may not" in answer) == ([ids[0]] * runs, runs == 1)


async def test_a_run_cancelled_after_approval_never_starts_the_call(bank, paid, open_rt, monkeypatch):
    rt, other = await bank(Panel(ann=using(PAY))), await open_rt()
    run = await rt.run(equipped("pay"), "Go")
    journal = rt._engine.services.store.journal
    load = journal.load

    async def cancel_once_claimed(*arguments):
        await other.cancel(run.id)
        return await load(*arguments)

    monkeypatch.setattr(journal, "load", cancel_once_claimed)
    assert ((await rule(rt, run, "approve")).status, paid) == ("cancelled", [])


async def test_a_change_that_times_out_is_in_doubt_and_cannot_be_repeated_unasked(open_rt):
    log = []

    @tool(risk="write")
    async def send(n: int):
        log.append(n)
        await asyncio.sleep(1e6)

    rt = await open_rt(Panel(ann=using([call("send", n=1), call("send", n=2)], call("send", n=1))), tools=[send])
    run = await rt.run(equipped("send", write_policy="allow", tool_timeout_seconds=0.05), "Go")
    assert ([pause.kind for pause in run.pauses], log) == (["approval"], [1])
    assert "may or may not have taken effect" in (await rule(rt, run, "reject")).result.warnings[0]


async def test_with_approvals_off_an_interrupted_change_can_only_be_skipped(open_rt):
    run, _, _ = await interrupted(open_rt, "write")
    with refused("approvals_disabled"):
        await (await open_rt(approvals=False)).answer(run.pauses[0].id, "run again")


async def test_later_seats_of_a_sequential_round_get_an_earlier_seats_answer(bank):
    manager = {"decision": "dispatch", "execution_mode": "sequential"}
    rt = await bank(panel := Panel(manager=manager, ann=using(ASKS), bob=using(ASKS)))
    run = await rt.run(equipped(seats=["ann", "bob"], routing=True, max_clarifications=1), "Go")
    await rt.answer(run.pauses[0].id, "Bergen")
    assert (await rt.wait(run.id)).status == "succeeded"
    assert "Asked: Which city?\nThe user said: Bergen" in prompt(panel.of("bob")[0])


async def test_a_rejection_shows_in_the_result_even_if_the_seat_then_fails(bank):
    rt = await bank(Panel(ann=[Reply(tool_calls=[PAY]), RuntimeError("down")]))
    run = await rule(rt, await rt.run(equipped("pay", seats=["ann", "bob"]), "Go"), "reject")
    assert run.result.warnings == ["A call of pay by ann was rejected."]
