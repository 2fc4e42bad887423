import sqlite3
from contextlib import AsyncExitStack, closing

import pytest

from roundtable import Roundtable
from roundtable.models import calling


@pytest.fixture(autouse=True)
def _no_outside_settings(monkeypatch):
    monkeypatch.delenv("ROUNDTABLE_MODEL", raising=False)
    monkeypatch.delenv("ROUNDTABLE_DB", raising=False)
    monkeypatch.setattr(calling, "FIRST_BACKOFF_SECONDS", 0.001)


@pytest.fixture
def db(tmp_path):
    return tmp_path / "runs.db"


@pytest.fixture
def sql(db):
    """Runs one statement on the database file, behind Roundtable's back."""

    def run(statement, *parameters):
        with closing(sqlite3.connect(db, timeout=60)) as connection, connection:
            return connection.execute(statement, parameters).fetchall()

    return run


@pytest.fixture
async def open_rt(db):
    """Opens a Roundtable on the test's database. The first argument is its model "main"."""
    async with AsyncExitStack() as stack:

        async def open_one(model=None, **options):
            options.setdefault("models", {"main": model} if model else {})
            return await stack.enter_async_context(Roundtable(db, **options))

        yield open_one


@pytest.fixture
def run_with(open_rt):
    """Runs one task on a model, and returns the run."""

    async def run(model, table, task="How many?", /, **options):
        return await (await open_rt(model)).run(table, task, **options)

    return run
