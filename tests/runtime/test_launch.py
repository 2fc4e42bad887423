import asyncio
import math
import threading

import pytest

from roundtable import Roundtable, Table
from roundtable.runtime import launch as launching
from roundtable.runtime.table import live_text
from roundtable.testing import Reply
from tests.support.panel import ASK, DISPATCH, Gate, Panel, events_of, prompt, refused, says, table, until
from tests.support.provider import Provider


async def test_start_only_stores_the_run(open_rt):
    rt = await open_rt(panel := Panel())
    run = await rt.start(table(), "Go")
    assert (run.status, run.version, run.attempts, run.last_seq, panel.calls) == ("queued", 1, 0, 1, {})
    assert await (await open_rt()).get(run.id[:8]) == run


async def test_one_request_sent_at_once_is_one_run_paid_once(open_rt):
    panel = Panel()
    doors = [await open_rt(panel), await open_rt(panel)] * 3
    runs = await asyncio.gather(*(rt.run(table(), "Go", request_id="q") for rt in doors))
    assert runs == [runs[0]] * 6 == (await doors[0].runs()) * 6
    assert set(panel.calls.values()) == {1}


@pytest.mark.parametrize("change", [{"task": "Other"}, {"table": table(max_rounds=9)}, {"model": "other"}])
async def test_a_request_id_with_other_content_is_a_conflict(open_rt, change):
    rt, request = await open_rt(), {"table": table(), "task": "Go", "request_id": "q"}
    await rt.start(**request)
    with refused("idempotency_conflict"):
        await rt.start(**request | change)


async def test_request_ids_belong_to_their_user_and_tenant(open_rt):
    rt = await open_rt()
    senders = [{"user_id": "a"}, {"user_id": "b"}, {"user_id": "a", "tenant_id": "t"}]
    assert len({(await rt.start(table(), "Go", request_id="q", **sender)).id for sender in senders}) == 3


async def test_answering_does_not_change_what_a_request_id_means(open_rt):
    rt = await open_rt(Panel(manager=[ASK, DISPATCH]))
    run = await rt.run(table(), "Go", request_id="q")
    await rt.answer(run.pauses[0].id, "2025")
    again = await rt.run(table(), "Go", request_id="q")
    assert (again.id, again.task, again.status) == (run.id, "Go", "succeeded")
    with refused("idempotency_conflict"):
        await rt.start(table(), "2025", request_id="q")


async def test_a_session_has_one_active_run(open_rt):
    rt = await open_rt(Panel(manager=[ASK, DISPATCH]))
    run = await rt.start(table(), "Go")
    with refused("session_busy", run.id):
        await rt.start(table(), "More", session_id=run.session_id)
    await rt.wait(run.id)
    with refused("pause_pending", run.id):
        await rt.start(table(), "More", session_id=run.session_id)
    await rt.cancel(run.id)
    follow_ups = (rt.start(table(), "More", session_id=run.session_id) for _ in range(2))
    outcomes = await asyncio.gather(*follow_ups, return_exceptions=True)
    assert sorted(getattr(outcome, "code", "admitted") for outcome in outcomes) == ["admitted", "session_busy"]


async def test_a_pause_that_appears_just_before_admission_still_blocks(open_rt, monkeypatch):
    rt, other = await open_rt(), await open_rt(Panel(manager=[DISPATCH, ASK]))
    session_id = (await other.run(table(), "Go")).session_id
    resolve = launching._table_and_model

    async def let_another_run_park_first(*arguments):
        monkeypatch.undo()
        await other.run(table(), "Sooner", session_id=session_id)
        return await resolve(*arguments)

    monkeypatch.setattr(launching, "_table_and_model", let_another_run_park_first)
    with refused("pause_pending"):
        await rt.start(table(), "Later", session_id=session_id)


async def test_resuming_a_failed_run_passes_admission_again(open_rt):
    rt = await open_rt(Panel(chair=[RuntimeError("down"), says("yes")]))
    failed = await rt.run(table(), "Go")
    later = await rt.start(table(), "More", session_id=failed.session_id)
    with refused("session_busy"):
        await rt.resume(failed.id)
    await rt.wait(later.id)
    assert (await rt.resume(failed.id)).status == "succeeded"
    numbers = sorted([event.seq for run in (failed, later) for event in await events_of(rt, run.id)])
    assert numbers == list(range(1, len(numbers) + 1))


async def test_someone_elses_session_is_not_found(open_rt):
    rt = await open_rt(Panel())
    run = await rt.run(table(), "Go", user_id="a")
    for intruder in ({"user_id": "b"}, {"tenant_id": "t"}):
        with refused("not_found"):
            await rt.start(table(), "More", session_id=run.session_id, **intruder)


async def test_a_follow_up_keeps_the_sessions_table_and_knows_what_was_said(open_rt):
    rt = await open_rt(panel := Panel(manager=[ASK, DISPATCH], chair=says("yes", "The first answer.")))
    first = await rt.run(table(seats=["solo"], name="mine"), "First task")
    await rt.answer(first.pauses[0].id, "In 2031")
    await rt.wait(first.id)
    second = await rt.run(None, "Second task", session_id=first.session_id)
    assert second.table == "mine"
    for agent in ("manager", "solo", "chair"):
        assert all(text in prompt(panel.of(agent)[-1]) for text in ("First task", "In 2031", "The first answer."))


async def test_a_long_session_gives_a_bounded_tail_and_says_so(open_rt):
    rt = await open_rt(panel := Panel())
    session_id = None
    for number in range(9):
        run = await rt.run(table(), f"Task number {number}.", session_id=session_id)
        session_id = run.session_id
    assert [n for n in range(9) if f"Task number {n}." in prompt(panel.requests[-1])] == list(range(2, 9))
    assert run.result.warnings == ["The panel saw only the last 6 earlier runs of this session."]


async def test_a_session_goes_on_after_a_run_cancelled_mid_turn(open_rt):
    rt = await open_rt(panel := Panel(bob=[gate := Gate(), says(1)]))
    run = await rt.start(table(), "Go")
    waiting = asyncio.create_task(rt.wait(run.id))
    await gate.reached.wait()
    await rt.cancel(run.id)
    await waiting
    assert (await rt.run(table(), "Again", session_id=run.session_id)).status == "succeeded"
    assert [message.role for message in panel.of("bob")[-1].messages] == ["system", "user"]


@pytest.mark.parametrize(
    ("code", "cause", "launch"),
    [
        ("invalid_input", "task is empty", {"task": " \n\t"}),
        ("invalid_input", "task must be text", {"task": None}),
        ("too_large", "1,000,000", {"task": "x" * 1_000_001}),
        ("invalid_input", "request_id is empty", {"request_id": ""}),
        ("invalid_input", "metadata", {"metadata": {"when": object()}}),
        ("too_large", "metadata", {"metadata": {"big": "x" * 70_000}}),
        ("invalid_input", "Did you mean 'request_id'", {"requestid": "q"}),
        ("not_found", "no session", {"session_id": "nope"}),
        ("invalid_table", "Did you mean 'review'", {"table": "reviw"}),
        ("unknown_model", "mian", {"model": "mian"}),
        (
            "missing_key",
            "NO_SUCH_KEY",
            {"table": table(model="m", models={"m": {"model": "openai:x", "api_key_env": "NO_SUCH_KEY"}})},
        ),
    ],
)
async def test_a_bad_launch_names_the_cause_and_stores_nothing(open_rt, code, cause, launch):
    rt = await open_rt(Panel())
    with refused(code, cause):
        await rt.run(**{"table": table(), "task": "Go"} | launch)
    assert await rt.runs() == []


async def test_any_text_from_a_user_or_a_model_is_stored_and_stays_text(open_rt):
    odd, kept = "a\x00b\ud83d c {{ 7*7 }} '; -- 中文 عربى 🎉", "a\ufffdb\ufffd c {{ 7*7 }} '; -- 中文 عربى 🎉"
    question = '{"decision": "clarification", "question": "\\u0000\\ud83d?", "options": [NaN, "x"]}'
    panel = Panel(manager=[question, DISPATCH], ann=RuntimeError(odd), bob=says(odd), chair=Reply(says(odd, odd)))
    rt = await open_rt(panel)
    run = await rt.run(table(), odd, request_id=odd, user_id=odd, metadata={odd: [odd, math.nan]})
    assert (run.task, run.metadata, run.pauses[0].question) == (kept, {kept: [kept, None]}, "\ufffd\ufffd?")
    await rt.answer(run.pauses[0].id, odd, idempotency_key=odd)
    run = await rt.wait(run.id)
    assert (run.result.answer, run.result.verdict) == (kept, kept)
    assert kept in run.result.absent[0].reason
    assert kept in prompt(panel.of("cy")[0])
    assert await rt.runs(user_id=odd) == [run]
    assert all(item.model_dump_json() for item in [run, *await events_of(rt, run.id)])


async def test_lists_filter_and_page(open_rt):
    rt = await open_rt(Panel(manager=ASK))
    runs = [
        await rt.run(table(), "Go", user_id=f"u{n % 2}", request_id=f"q{n}", metadata={"n": n, "a'\"b": n // 2})
        for n in range(5)
    ]
    cancelled = await rt.cancel(runs[0].id)
    assert await rt.runs(limit=2) == [runs[4], runs[3]]
    assert await rt.runs(limit=2, after=runs[3].id) == [runs[2], runs[1]]
    assert await rt.runs(status="cancelled") == [cancelled]
    assert await rt.runs(user_id="u1") == [runs[3], runs[1]]
    assert await rt.runs(request_id="q2") == await rt.runs(session_id=runs[2].session_id) == [runs[2]]
    assert await rt.runs(metadata={"a'\"b": 1}) == [runs[3], runs[2]]
    assert await rt.runs(metadata={"a'\"b": 1, "n": 2}) == [runs[2]]
    assert await rt.runs(metadata={"n": "2"}) == []
    assert await rt.pauses(limit=2) == runs[1].pauses + runs[2].pauses
    assert await rt.pauses(after=runs[3].pauses[0].id) == await rt.pauses(metadata={"n": 4}) == runs[4].pauses
    assert await rt.pauses(run_id=runs[2].id) == runs[2].pauses
    with refused("invalid_input", "waiting_input"):
        await rt.runs(status="waiting")


async def test_a_prefix_must_name_one_run(open_rt):
    rt = await open_rt()
    firsts = [(await rt.start(table(), "Go")).id[0] for _ in range(17)]
    with refused("invalid_input", "More than one"):
        await rt.get(max(firsts, key=firsts.count))
    for wildcard in ("%", "_"):
        with refused("not_found"):
            await rt.get(wildcard)


async def test_a_request_is_known_by_what_its_table_holds_and_not_by_how_it_is_named(open_rt, tmp_path):
    rt = await open_rt()
    (path := tmp_path / "t.toml").write_text('[[seats]]\nid = "a"')
    for request_id, ways in [
        ("file", [path, f"{tmp_path}/./t.toml", Table.load(path)]),
        ("built in", [None, "default", Table.load("default")]),
    ]:
        assert len({(await rt.start(way, "Go", request_id=request_id)).id for way in ways}) == 1
    path.write_text('[[seats]]\nid = "b"')
    with refused("idempotency_conflict"):
        await rt.start(path, "Go", request_id="file")


@pytest.mark.databases("sqlite")
def test_launches_load_their_provider_off_the_event_loop_and_again_on_another(db, monkeypatch):
    async def run_two():
        async with rt:
            runs = await asyncio.gather(*(rt.run(table(), "Go", model="slow:import") for _ in range(2)))
        return [run.status for run in runs]

    provider, rt = Provider(monkeypatch), Roundtable(db)
    assert [asyncio.run(run_two()), asyncio.run(run_two())] == [["succeeded"] * 2] * 2
    assert [thread is threading.current_thread() for thread in provider.threads] == [False, False]


@pytest.mark.databases("sqlite")
async def test_closing_while_a_provider_loads_stores_nothing_and_leaves_nothing_open(open_rt, monkeypatch, sql):
    async def is_loading():
        return provider.threads

    async def store_is_closed():
        return writer._is_closed

    provider, rt = Provider(monkeypatch), await open_rt()
    provider.imported.clear()
    writer = rt._engine.services.store.writer
    launch = asyncio.create_task(rt.run(table(), "Go", model="slow:import"))
    await until(is_loading)
    closing = asyncio.create_task(rt.close())
    await until(store_is_closed)
    provider.imported.set()
    with refused("closed"):
        await launch
    await closing
    assert (provider.is_open, sql("SELECT id FROM rt_runs")) == (False, [])


@pytest.mark.databases("sqlite")
async def test_a_download_that_nobody_watches_is_mentioned_once(open_rt, caplog):
    class Remote(Panel):
        async def prepare(self, progress):
            progress("download", 1, 2)

    live_text._mention_download.cache_clear()
    await (await open_rt(Remote())).run(table(), "Go")
    assert caplog.text.count("Downloading the model") == 1
