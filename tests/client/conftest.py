from contextlib import AsyncExitStack

import pytest

from roundtable.client import RemoteRoundtable, connection
from tests.client.faults import Impostor, Network
from tests.support.panel import Panel, table
from tests.support.server import Server


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(connection, "FIRST_DELAY_SECONDS", 0.005)
    monkeypatch.setattr(connection, "LONGEST_DELAY_SECONDS", 0.05)


@pytest.fixture
async def stack():
    async with AsyncExitStack() as stack:
        yield stack


@pytest.fixture
def connect(stack, db):
    """Starts a server, and gives a client of it. That has the `server`, and the `network` between them."""

    async def start(model=None, *tables, role="user", grants=(), retry_seconds=200, **options):
        server = Server(db, model or Panel(), *(tables or [table(name="panel")]), pages=False, **options)
        await stack.enter_async_context(server)
        network = await stack.enter_async_context(Network(server))
        key = await server.key("local", role=role, grants=grants)
        rt = await stack.enter_async_context(RemoteRoundtable(network.url, api_key=key, retry_seconds=retry_seconds))
        rt.server, rt.network = server, network
        return rt

    return start


@pytest.fixture
def pretend(stack):
    """Gives a client of a made-up server, which it has as `impostor`."""

    async def start(routes, **options):
        impostor = await stack.enter_async_context(Impostor(routes))
        rt = await stack.enter_async_context(RemoteRoundtable(impostor.url, api_key="rt_made_up", **options))
        rt.impostor = impostor
        return rt

    return start
