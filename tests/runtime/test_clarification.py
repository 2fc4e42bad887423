import asyncio
import json

import pytest

from roundtable.runtime import leases
from roundtable.runtime.queries import find_run
from roundtable_store.errors import LeaseLostError
from roundtable_store.writer import Lease
from tests.support.panel import ASK, DISPATCH, Panel, events_of, prompt, refused, says, table


@pytest.fixture
def panel():
    return Panel(manager=[ASK, DISPATCH])


@pytest.fixture
async def rt(open_rt, panel):
    return await open_rt(panel)


@pytest.fixture
async def waiting(rt):
    return await rt.run(table(), "Plan the budget", metadata={"row": 7})


def pass_deadline(sql):
    sql("UPDATE rt_pauses SET expires_at = expires_at - 7200")


async def test_a_question_parks_the_run_before_any_seat_is_paid_for(waiting, panel):
    (pause,) = waiting.pauses
    assert (waiting.status, waiting.stage, panel.calls) == ("waiting_input", "waiting_input", {"manager": 1})
    assert (pause.kind, pause.question, pause.options) == ("clarification", "Which year?", ["2025", "2026"])
    assert (pause.task, pause.metadata, pause.expires_at) == ("Plan the budget", {"row": 7}, None)


async def test_a_question_outlives_its_process_and_replays_for_free(rt, waiting, open_rt):
    events = await events_of(rt, waiting.id)
    await rt.close()
    later = await open_rt(silent := Panel())
    assert await later.pauses() == waiting.pauses
    assert await later.wait(waiting.id) == await later.resume(waiting.id) == waiting
    assert await events_of(later, waiting.id) == events
    assert silent.calls == {}


async def test_an_answer_continues_the_same_run(rt, waiting, panel):
    receipt = await rt.answer(waiting.pauses[0].id, "The year 2025")
    assert receipt.run == await rt.get(waiting.id)
    assert (receipt.run.version, receipt.run.status, receipt.run.pauses) == (waiting.version + 1, "queued", [])
    assert panel.calls == {"manager": 1}

    assert (await rt.wait(waiting.id)).status == "succeeded"
    kinds = [event.type for event in await events_of(rt, waiting.id)]
    assert kinds.count("pause.answered") == kinds.count("run.resumed") == kinds.count("clarification.required") == 1
    assert len(panel.requests) == 6
    assert all("Which year?" in prompt(later) and "The year 2025" in prompt(later) for later in panel.requests[1:])
    (closed,) = await rt.pauses(status="answered")
    assert (closed.answer, closed.answered_by) == ("The year 2025", "local")


async def test_one_answer_sent_three_times_is_stored_once(rt, waiting, open_rt):
    pause_id, senders = waiting.pauses[0].id, [rt, rt, await open_rt()]
    receipts = await asyncio.gather(*(sender.answer(pause_id, "2025", idempotency_key="k") for sender in senders))
    assert receipts == [receipts[0]] * 3
    await rt.wait(waiting.id)
    assert await rt.answer(pause_id, "2025", idempotency_key="k", expected_version=1) == receipts[0]
    assert len(await events_of(rt, waiting.id, "pause.answered")) == 1
    with refused("idempotency_conflict"):
        await rt.answer(pause_id, "2026", idempotency_key="k")
    for key in (None, "other"):
        with refused("pause_not_open"):
            await rt.answer(pause_id, "2025", idempotency_key=key)


async def test_of_two_answers_in_one_commit_only_one_counts(rt, waiting):
    answers = (rt.answer(waiting.pauses[0].id, text) for text in ("2025", "2026"))
    outcomes = await asyncio.gather(*answers, return_exceptions=True)
    assert sorted(getattr(outcome, "code", "accepted") for outcome in outcomes) == ["accepted", "pause_not_open"]


@pytest.mark.parametrize(
    ("code", "answer"),
    [
        ("version_conflict", {"text": "2025", "expected_version": 1}),
        ("invalid_input", {"text": " \n"}),
        ("invalid_input", {}),
        ("invalid_input", {"text": 2025}),
        ("invalid_input", {"text": "2025", "action": "maybe"}),
        ("invalid_input", {"text": "2025", "action": "decline"}),
        ("invalid_input", {"data": {"month": 3}}),
        ("invalid_input", {"data": {"year": " "}}),
        ("too_large", {"text": "x" * 100_001}),
    ],
)
async def test_a_refused_answer_changes_nothing(rt, waiting, code, answer):
    with refused(code):
        await rt.answer(waiting.pauses[0].id, **answer)
    assert await rt.get(waiting.id) == waiting
    assert (await rt.answer(waiting.pauses[0].id, "2025", expected_version=waiting.version)).run.status == "queued"


async def test_data_that_fits_the_schema_is_an_answer(rt, waiting, panel):
    await rt.answer(waiting.pauses[0].id, data={"year": 2031})
    await rt.wait(waiting.id)
    assert '{"year": 2031}' in prompt(panel.of("ann")[0])


async def test_declining_goes_on_with_the_assumption(rt, waiting, panel):
    await rt.answer(waiting.pauses[0].id, action="decline")
    assert (await rt.wait(waiting.id)).result.assumptions == ["This year."]
    assert prompt(panel.of("ann")[0]).count("This year.") == 1


async def test_an_answer_to_an_earlier_question_never_fills_a_later_one(open_rt):
    rt = await open_rt(Panel(manager=ASK))
    first = (await rt.run(table(), "Go")).pauses[0]
    await rt.answer(first.id, "2025", idempotency_key="k")
    asked_again = await rt.wait(first.run_id)
    await rt.answer(first.id, "2025", idempotency_key="k")
    with refused("pause_not_open"):
        await rt.answer(first.id, "2026")
    assert await rt.wait(first.run_id) == asked_again
    assert asked_again.pauses[0].id != first.id


async def test_a_late_answer_is_refused_and_the_run_fails(rt, sql):
    run = await rt.run(table(pause_timeout_seconds=3600), "Go")
    assert (run.pauses[0].expires_at - run.pauses[0].created_at).total_seconds() == pytest.approx(3600)
    pass_deadline(sql)
    for _ in range(2):
        with refused("pause_expired"):
            await rt.answer(run.pauses[0].id, "2025")
        assert sql("SELECT status FROM rt_runs") == [("failed",)]
    assert (await rt.get(run.id)).error.code == "pause_expired"
    assert [event.data["status"] for event in await events_of(rt, run.id, "pause.closed")] == ["expired"]


async def test_resuming_after_a_missed_deadline_asks_again_without_a_call(rt, panel, sql):
    run = await rt.run(table(pause_timeout_seconds=3600), "Go")
    pass_deadline(sql)
    again = await rt.resume(run.id)
    assert (again.pauses[0].question, panel.calls) == ("Which year?", {"manager": 1})
    assert again.pauses[0].id != run.pauses[0].id
    await rt.answer(again.pauses[0].id, "2025")
    assert (await rt.wait(run.id)).status == "succeeded"


@pytest.mark.parametrize("noticed_by", ["wait", "answer", "pauses"])
async def test_a_table_may_assume_once_the_deadline_has_passed(rt, panel, sql, noticed_by):
    run = await rt.run(table(pause_timeout_seconds=3600, on_pause_timeout="assume"), "Go")
    pass_deadline(sql)
    if noticed_by == "answer":
        with refused("pause_expired"):
            await rt.answer(run.pauses[0].id, "2025")
    elif noticed_by == "pauses":
        assert await rt.pauses() == []
    assert (await rt.wait(run.id)).result.assumptions == ["This year."]
    assert "Assume: This year." in prompt(panel.of("chair")[0])


async def test_cancelling_closes_the_question_for_good(rt, waiting):
    cancelled = await rt.cancel(waiting.id)
    assert (cancelled.status, cancelled.pauses, await rt.pauses()) == ("cancelled", [], [])
    assert [pause.status for pause in await rt.pauses(status=None)] == ["cancelled"]
    with refused("pause_not_open"):
        await rt.answer(waiting.pauses[0].id, "2025")
    with refused("run_not_resumable"):
        await rt.resume(waiting.id)
    assert await rt.cancel(waiting.id) == cancelled


async def test_a_waiting_run_has_no_owner_and_its_old_token_is_void(rt, waiting):
    services = rt._engine.services
    parked = await find_run(services.store, waiting.id)
    assert parked.head.owner is None
    assert await leases.claim(services, parked) is None

    await rt.answer(waiting.pauses[0].id, "2025")
    claim = await leases.claim(services, await find_run(services.store, waiting.id))
    assert claim.lease.token > parked.head.token
    with pytest.raises(LeaseLostError):
        await services.store.writer.write_owned(Lease(parked.head.pk, parked.head.token), claim.beat)
    await services.store.writer.write_owned(claim.lease, claim.beat)


async def test_a_run_keeps_the_table_and_prompts_that_it_began_with(rt, open_rt, tmp_path):
    (tmp_path / "seat.jinja").write_text("OLD WORDS {{ task }}")
    (path := tmp_path / "t.toml").write_text('model = "main"\nprompts_dir = "."\n[[seats]]\nid = "old"')
    run = await rt.run(path, "Go")
    (tmp_path / "seat.jinja").write_text("NEW WORDS {{ task }}")
    path.unlink()
    later = await open_rt(panel := Panel())
    await later.answer(run.pauses[0].id, "2025")
    await later.wait(run.id)
    assert panel.of("old")[0].messages[-1].content == "OLD WORDS Go"


@pytest.mark.parametrize(("sql_table", "column"), [("rt_runs", "checkpoint"), ("rt_snapshots", "body")])
async def test_an_unknown_workflow_version_is_refused_and_nothing_changes(rt, waiting, open_rt, sql, sql_table, column):
    queued = (await rt.answer(waiting.pauses[0].id, "2025")).run
    ((stored,),) = sql(f"SELECT {column} FROM {sql_table}")
    sql(f"UPDATE {sql_table} SET {column} = ?", json.dumps(json.loads(stored) | {"workflow_version": 99}))
    later = await open_rt(Panel())
    with refused("unsupported_version", "99"):
        await later.wait(waiting.id)
    assert await later.get(waiting.id) == queued


async def test_a_question_shows_even_if_the_checkpoint_is_damaged(rt, waiting, sql):
    sql("UPDATE rt_runs SET checkpoint = '{oops'")
    assert await rt.pauses() == (await rt.get(waiting.id)).pauses == waiting.pauses
    await rt.answer(waiting.pauses[0].id, "2025")
    with refused("storage_error", "damaged"):
        await rt.wait(waiting.id)


async def test_a_run_asks_a_bounded_number_of_times_and_then_assumes(open_rt):
    rt = await open_rt(panel := Panel(manager=ASK))
    run, asked = await rt.run(table(), "Go"), 0
    while run.pauses:
        asked += 1
        await rt.answer(run.pauses[0].id, "I do not know")
        run = await rt.wait(run.id)
    assert (asked, run.result.assumptions) == (3, ["This year."])
    assert "limit of questions" in run.result.warnings[0]
    assert "clarification" not in panel.of("manager")[-1].schema["properties"]["decision"]["enum"]


async def test_a_table_that_never_asks_states_its_assumption(run_with):
    run = await run_with(panel := Panel(manager=ASK), table(clarify=False))
    assert (run.status, run.result.assumptions) == ("succeeded", ["This year."])
    assert "This year." in prompt(panel.of("ann")[0])


async def test_the_manager_may_ask_between_rounds(open_rt):
    rt = await open_rt(panel := Panel(manager=[DISPATCH, ASK, DISPATCH], ann=[says(2), says(1)]))
    run = await rt.run(table(vote="number"), "Go")
    await rt.answer(run.pauses[0].id, "2025")
    run = await rt.wait(run.id)
    assert (run.round, run.result.stop_reason, panel.calls["ann"]) == (2, "unanimous", 2)
