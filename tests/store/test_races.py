"""Two Roundtables write at once. One is held just before its commit, until the other waits for its locks."""

import asyncio

import pytest

from roundtable import RoundtableError
from roundtable_store.transaction import Transaction
from tests.support.panel import Panel, refused, table, until

pytestmark = pytest.mark.databases("postgres")

BLOCKED = "SELECT pid FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"


@pytest.fixture
async def one(open_rt):
    return await open_rt(Panel())


@pytest.fixture
async def other(open_rt):
    return await open_rt(Panel())


@pytest.fixture
def race(monkeypatch, sql):
    """Gives both outcomes. `first` is held once it has changed the table of runs."""

    async def run(first, second):
        holding, flush = asyncio.Event(), Transaction.flush

        async def flush_and_hold(tx, commit=False):
            await flush(tx)
            if not holding.is_set() and await has_changed_runs(tx):
                holding.set()
                await until(lambda: asyncio.to_thread(sql, BLOCKED))
            await flush(tx, commit=commit)

        monkeypatch.setattr(Transaction, "flush", flush_and_hold)
        leading = asyncio.create_task(first)
        await holding.wait()
        return await asyncio.gather(leading, second, return_exceptions=True)

    return run


async def has_changed_runs(tx):
    locks = "pg_locks WHERE pid = pg_backend_pid() AND relation = 'rt_runs'::regclass AND mode = 'RowExclusiveLock'"
    return (await tx._db.exec_driver_sql(f"SELECT count(*) FROM {locks}")).scalar()


def code_of(outcome):
    assert isinstance(outcome, RoundtableError), outcome
    return outcome.code


@pytest.mark.parametrize("follows_up", [False, True])
async def test_one_request_launched_twice_gives_one_run(one, other, race, sql, follows_up):
    options = {"request_id": "r", "session_id": (await one.run(table(), "Go")).session_id if follows_up else None}
    first, second = await race(one.start(table(), "Go", **options), other.start(table(), "Go", **options))
    assert first == second
    assert sql("SELECT (SELECT count(*) FROM rt_sessions), count(request_id) FROM rt_runs") == [(1, 1)]


async def test_one_request_id_for_two_tasks_is_a_conflict(one, other, race):
    first, second = await race(one.start(table(), "A", request_id="r"), other.start(table(), "B", request_id="r"))
    assert (await other.runs(), code_of(second)) == ([first], "idempotency_conflict")


async def test_a_session_lets_in_one_of_two_follow_ups(one, other, race):
    session = {"session_id": (await one.run(table(), "Go")).session_id}
    first, second = await race(one.start(None, "A", **session), other.start(None, "B", **session))
    assert (first.status, code_of(second)) == ("queued", "session_busy")


async def test_a_prune_spares_a_session_that_has_just_let_a_run_in(one, other, race):
    old = await one.run(table(), "Go")
    run, pruned = await race(one.start(None, "More", session_id=old.session_id), other.prune(0))
    assert (pruned.runs, (await one.wait(run.id)).status, await one.get(old.id)) == (0, "succeeded", old)


async def test_a_follow_up_in_a_session_that_is_being_pruned_finds_no_session(one, other, race):
    old = await one.run(table(), "Go")
    pruned, follow_up = await race(other.prune(0), one.start(table(), "More", session_id=old.session_id))
    assert (pruned.runs, code_of(follow_up), await one.runs()) == (1, "not_found", [])


async def test_a_prune_spares_the_table_of_a_run_that_is_being_launched(one, other, race, open_rt):
    await one.run(table(), "Go")
    run, pruned = await race(one.start(table(), "Again"), other.prune(0))
    assert pruned.runs == 1
    assert (await (await open_rt(Panel())).wait(run.id)).status == "succeeded"


@pytest.fixture
def source(tmp_path):
    (path := tmp_path / "facts.txt").write_text("The sky is green.")
    return path


async def test_a_prune_spares_the_sources_of_a_run_that_is_being_stored(one, other, race, source, sql):
    await one.run(table(), "Go", sources=[source])
    run, pruned = await race(one.start(table(["ann"]), "Again", sources=[source]), other.prune(0))
    assert (pruned.runs, sql("SELECT count(*) FROM rt_documents")) == (1, [(1,)])
    assert (await one.wait(run.id)).status == "succeeded"


@pytest.mark.databases("sqlite", "postgres")
async def test_an_import_whose_sources_are_pruned_under_it_is_refused(one, other, source, monkeypatch):
    exported = await one.export_run((await one.run(table(), "Go", sources=[source])).id)
    await one.prune(0)
    await one.run(table(), "With the same sources", sources=[source])
    keep = (stored := one._engine.services.sources).save_list

    async def keep_then_prune(sources):
        await keep(sources)
        await other.prune(0)

    monkeypatch.setattr(stored, "save_list", keep_then_prune)
    with refused("sources_pruned"):
        await one.import_run(exported)
    assert await one.runs() == []
    assert (await one.export_run((await one.import_run(exported)).id))["documents"] == exported["documents"]


@pytest.mark.databases("sqlite", "postgres")
@pytest.mark.parametrize("after", ["read", "save_list"])
async def test_a_launch_whose_sources_are_pruned_under_it_is_refused(one, other, source, monkeypatch, after):
    await one.run(table(), "Go", sources=[source])
    step = getattr(stored := one._engine.services.sources, after)

    async def step_then_prune(*arguments):
        found = await step(*arguments)
        await other.prune(0)
        return found

    monkeypatch.setattr(stored, after, step_then_prune)
    with refused("sources_pruned"):
        await one.start(table(), "Again", sources=[source])
    assert await one.runs() == []
    assert (await one.run(table(), "Again", sources=[source])).status == "succeeded"


@pytest.mark.databases("sqlite", "postgres")
async def test_a_follow_up_whose_session_is_pruned_before_it_is_stored_finds_no_session(one, other, monkeypatch):
    old, runs = await one.run(table(), "Go"), one._engine.services.store.runs
    newest = runs.newest

    async def read_then_prune(*arguments, **options):
        found = await newest(*arguments, **options)
        await other.prune(0)
        return found

    monkeypatch.setattr(runs, "newest", read_then_prune)
    with refused("not_found", "session"):
        await one.start(table(), "More", session_id=old.session_id)
