"""One browser serves all these tests, so they and their fixtures share one event loop."""

from contextlib import AsyncExitStack
from functools import partial

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from scripts.servers import find_chromium
from tests.support.panel import Panel, table
from tests.support.server import Server
from tests.web.visitor import AXE, PATIENCE_MS, Visitor

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest_asyncio.fixture(scope="package", loop_scope="session")
async def browser():
    if not (chromium := find_chromium()):
        pytest.skip("This needs Chromium on PATH. Install your system's chromium package.")
    if not AXE.exists():
        pytest.skip("This needs axe-core. Install Node.js and npm, and run scripts/test again.")
    expect.set_options(timeout=PATIENCE_MS)
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=chromium, args=_QUIET)


@pytest_asyncio.fixture(loop_scope="session")
async def serve(db):
    """Starts a server with a model and some tables, by default a plain panel."""
    async with AsyncExitStack() as stack:

        async def start(model=None, *tables, **options):
            server = Server(db, model or Panel(), *(tables or [table(name="panel")]), **options)
            server.rt.work = partial(server.rt.work, drain_seconds=0)  # A held reply would delay its stop.
            return await stack.enter_async_context(server)

        yield start


@pytest_asyncio.fixture(loop_scope="session")
async def visit(browser, serve):
    """Gives a browser profile for an address. An error in its console fails the test."""
    visitors = []

    async def new_visitor(url, **options):
        context = await browser.new_context(reduced_motion="reduce", **options)  # Animations only cost time.
        visitors.append(visitor := Visitor(context, url))
        return visitor

    yield new_visitor
    errors = [error for visitor in visitors for error in visitor.errors]
    for visitor in visitors:
        await visitor.context.close()
    assert errors == []


@pytest.fixture
def log_in(visit):
    """Gives a visitor that is logged in, and whose `api` calls the server as the same user."""

    async def logged_in(server, user="ada", role="user", **options):
        visitor, key = await visit(server.url, **options), await server.key(user, role=role)
        visitor.api = server.with_key(key)
        await visitor.log_in(key)
        return visitor

    return logged_in
