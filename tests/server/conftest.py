from contextlib import AsyncExitStack

import pytest

from tests.support.panel import Panel, table
from tests.support.server import Server


@pytest.fixture
async def serve(db, tmp_path):
    """Starts a server with a model and some tables, by default a plain panel."""
    async with AsyncExitStack() as stack:

        async def start(model=None, *tables, **options):
            options.setdefault("files", tmp_path / "files")
            server = Server(db, model or Panel(), *(tables or [table(name="panel")]), **options)
            return await stack.enter_async_context(server)

        yield start
