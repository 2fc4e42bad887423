import asyncio

import pytest
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine

from roundtable import Roundtable
from roundtable_store import Base, StoreError, make_store
from tests.support.databases import async_url
from tests.support.panel import Panel, prompt, says, table
from tests.support.processes import CONTEXT, exit_code, spawn

SESSION = {"user_id": "u", "task_text": "t", "mode": "structured", "manager_agent_id": "manager", "max_rounds": 8}


def rows(*ids):
    return [
        {"agent_id": agent, "role": "seat", "sort_order": place, "capability_snapshot": {}, "thread_id": None}
        for place, agent in enumerate(ids)
    ]


@pytest.fixture
async def session(store):
    return (await store.sessions.create_session(SESSION))["id"]


async def threads(store, session):
    return {row["agent_id"]: row["thread_id"] for row in await store.participants.list_participants(session)}


async def test_tasks_that_register_at_once_all_succeed(store, session):
    results = await asyncio.gather(
        *(store.participants.ensure_participants(session, rows("a", "b")) for _ in range(20))
    )
    assert results == [rows("a", "b")] * 20


async def register(db, session, barrier):
    engine = create_async_engine(async_url(db))
    store = make_store(async_sessionmaker(engine))
    barrier.wait()
    for _ in range(10):
        await store.participants.ensure_participants(session, rows("a", "b", "c"))
    await engine.dispose()


async def test_processes_that_register_at_once_all_succeed(store, session, db):
    barrier = CONTEXT.Barrier(4)
    processes = [spawn(register, db, session, barrier) for _ in range(4)]
    assert [await exit_code(process) for process in processes] == [0] * 4
    assert await store.participants.list_participants(session) == rows("a", "b", "c")


@pytest.mark.parametrize("again", ["ensure_participants", "replace_participants"])
@pytest.mark.parametrize("thread_id", [None, "", "t-2"])
async def test_registering_again_leaves_a_bound_thread_alone(store, session, again, thread_id):
    await store.participants.ensure_participants(session, rows("a"))
    await store.participants.bind_thread(session, "a", thread_id="t-1")
    await getattr(store.participants, again)(session, [rows("a")[0] | {"thread_id": thread_id}])
    assert await threads(store, session) == {"a": "t-1"}


async def test_rows_without_an_agent_are_skipped(store, session):
    nameless = [{"agent_id": ""}, {"agent_id": None}, {"role": "seat"}, {"agent_id": "  "}]
    await store.participants.ensure_participants(session, [*nameless, *rows("a", "a")])
    assert list(await threads(store, session)) == ["a"]


async def test_participants_list_by_sort_order_then_id(store, session):
    mixed = [{"agent_id": agent, "sort_order": order} for agent, order in [("z", 1), ("m", 2), ("b", 1), ("y", 0)]]
    await store.participants.ensure_participants(session, mixed)
    assert list(await threads(store, session)) == ["y", "b", "z", "m"]


async def test_replacing_removes_the_others(store, session):
    await store.participants.ensure_participants(session, rows("a", "b"))
    await store.participants.replace_participants(session, rows("c", "b"))
    assert list(await threads(store, session)) == ["c", "b"]


async def test_a_replacement_that_fails_halfway_changes_nothing(store, session):
    await store.participants.ensure_participants(session, rows("a", "b"))
    with pytest.raises(StoreError):
        await store.participants.replace_participants(
            session, [*rows("c"), {"agent_id": "d", "capability_snapshot": object()}]
        )
    assert await store.participants.list_participants(session) == rows("a", "b")


async def test_unknown_sessions_and_agents_are_named(store, session):
    with pytest.raises(StoreError, match="no session 'nope'"):
        await store.participants.ensure_participants("nope", rows("a"))
    with pytest.raises(StoreError, match="no participant 'a'"):
        await store.participants.bind_thread(session, "a", thread_id="t")


async def test_a_thread_is_made_at_first_dispatch_and_goes_on_in_a_follow_up(store, open_rt):
    only = lambda *seats: {"decision": "dispatch", "seats": list(seats)}  # noqa: E731
    panel = Panel(manager=[only("ann"), only("ann", "bob")], ann=says(1, "Ann's first thoughts."))
    rt = await open_rt(panel)
    first = await rt.run(table(), "The first task")
    before = await threads(store, first.session_id)
    assert [agent for agent, thread in before.items() if thread] == ["ann"]

    await rt.run(table(), "The second task", session_id=first.session_id)
    after = await threads(store, first.session_id)
    assert after["ann"] == before["ann"] != after["bob"] is not None
    assert after["cy"] is None
    assert "Ann's first thoughts." in prompt(panel.of("ann")[-1])
    assert "Ann's first thoughts." not in prompt(panel.of("bob")[-1])
    assert "The first task" in prompt(panel.of("bob")[-1])


async def test_roundtable_runs_in_an_embedders_session(store, session, open_rt):
    await store.participants.ensure_participants(session, rows("ann"))
    await store.participants.bind_thread(session, "ann", thread_id="t-1")
    run = await (await open_rt(Panel())).run(table(), "Go", session_id=session)
    assert (run.status, run.user_id) == ("succeeded", "u")
    assert (await threads(store, session))["ann"] == "t-1"


async def test_tables_that_an_embedder_creates_need_no_migration(blank_db):
    engine = create_async_engine(async_url(blank_db))
    async with engine.begin() as connection:
        await connection.run_sync(Base.metadata.create_all)
    session = await make_store(async_sessionmaker(engine)).sessions.create_session(SESSION)
    await engine.dispose()
    async with Roundtable(async_url(blank_db), models={"main": Panel()}, migrate=False) as rt:
        assert (await rt.run(table(), "Go", session_id=session["id"])).status == "succeeded"
