"""Tests under tests/runtime and tests/store run on both databases, and the others on SQLite.

To choose, mark a test or a module: `pytest.mark.databases("sqlite")`, or `("postgres")`, or both names.
With no names, the test parametrizes `database` itself.
"""

import asyncio
import gc
import os
import signal
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest

from roundtable import Roundtable
from roundtable.models import calling
from roundtable.runtime import retries
from scripts.servers import NotInstalledError, Postgres, Temporal
from tests.support.compiled_sql import share_compiled_sql
from tests.support.databases import Databases, execute, set_up

_LONGEST = ("test_crash", "test_local", "test_real_model", "test_install", "test_chaos", "test_terminal")
_ON_BOTH = [Path(__file__).with_name(folder) for folder in ("runtime", "store")]


def pytest_configure(config):
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # Other tests are using the other cores.
    gc.set_threshold(50_000)  # Each full collection walks every library that any test has imported.
    share_compiled_sql()
    # A shell's background job ignores Ctrl-C, and so would the programs that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config.addinivalue_line("markers", "databases(*names): runs on these only, of 'sqlite' and 'postgres'")


def pytest_collection_modifyitems(items):
    """The longest files go first, so that no process is left with one at the end."""
    items.sort(key=lambda item: item.path.stem not in _LONGEST)


def pytest_generate_tests(metafunc):
    if "database" not in metafunc.fixturenames:
        return
    if marker := metafunc.definition.get_closest_marker("databases"):
        if marker.args:
            metafunc.parametrize("database", marker.args)
    elif any(map(metafunc.definition.path.is_relative_to, _ON_BOTH)):
        metafunc.parametrize("database", ["sqlite", "postgres"])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _failed_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _failed_if_skipped_in_ci((yield))


def _failed_if_skipped_in_ci(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"In CI a skip is a failure: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def _no_outside_settings(monkeypatch):
    monkeypatch.delenv("ROUNDTABLE_MODEL", raising=False)
    monkeypatch.delenv("ROUNDTABLE_DB", raising=False)
    monkeypatch.delenv("ROUNDTABLE_URL", raising=False)
    monkeypatch.delenv("ROUNDTABLE_API_KEY", raising=False)
    monkeypatch.setattr(calling, "FIRST_BACKOFF_SECONDS", 0.001)
    monkeypatch.setattr(retries, "FIRST_WAIT_SECONDS", 0.02)


@pytest.fixture(scope="session", autouse=True)
def _servers_stop_sooner():
    """Uvicorn sleeps for a fifth of a second on its way out."""
    hasty = vars(asyncio) | {"sleep": lambda seconds: asyncio.sleep(seconds / 5)}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("uvicorn.server.asyncio", SimpleNamespace(**hasty))
        yield


def _serve(kind, *arguments):
    try:
        server = kind(*arguments)
    except NotInstalledError as error:
        pytest.skip(str(error))
    with server:
        yield server


@pytest.fixture(scope="session")
def postgres_server():
    # Tests kill the server but never the machine, so nothing needs to reach the disk.
    yield from _serve(Postgres, "fsync=off")


@pytest.fixture(scope="session")
def temporal_server():
    yield from _serve(Temporal)


@pytest.fixture(scope="session")
def postgres_databases(postgres_server):
    return Databases(postgres_server)


@pytest.fixture
def postgres_url(postgres_databases):
    """A new database with no tables."""
    url = postgres_databases.new()
    yield url
    postgres_databases.drop(url)


@pytest.fixture
def database():
    """The kind of database that the test is on."""
    return "sqlite"


@pytest.fixture
def db(request, database, tmp_path):
    """The path of a file that is not there yet, or the URL of a database with empty tables."""
    return tmp_path / "runs.db" if database == "sqlite" else request.getfixturevalue("postgres_databases").emptied()


@pytest.fixture
def blank_db(request, database, tmp_path):
    """Like `db`, but Roundtable has never opened it."""
    return tmp_path / "runs.db" if database == "sqlite" else request.getfixturevalue("postgres_url")


@pytest.fixture
def sql(db):
    """Runs one statement on the database, behind Roundtable's back.

    While something is at work, write through `asyncio.to_thread`: its open commit needs the event loop to end.
    """
    return partial(execute, db)


@pytest.fixture
async def open_rt(db):
    """Opens a Roundtable on the test's database. The first argument is its model "main"."""
    async with AsyncExitStack() as stack:

        async def open_one(model=None, **options):
            options.setdefault("models", {"main": model} if model else {})
            return await stack.enter_async_context(Roundtable(db if "migrate" in options else set_up(db), **options))

        yield open_one


@pytest.fixture
def run_with(open_rt):
    """Runs one task on a model, and returns the run."""

    async def run(model, table, task="How many?", /, **options):
        return await (await open_rt(model)).run(table, task, **options)

    return run


@pytest.fixture
def with_ocr():
    pytest.importorskip("onnxruntime", reason="This needs the ocr extra, which needs Python 3.14 or older.")


@pytest.fixture
def without_ocr(monkeypatch):
    monkeypatch.setattr("roundtable.tools.sources.ocr.is_installed", lambda: False)
