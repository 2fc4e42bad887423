"""Reading what is committed."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Executable
from sqlalchemy.ext.asyncio import AsyncEngine

from roundtable_store.dialects import Patience
from roundtable_store.errors import translate

_ALONE: dict[str, Any] = {"isolation_level": "AUTOCOMMIT"}


class Reader:
    """Runs each query to its end, since one that is cancelled halfway costs its connection."""

    def __init__(self, engine: AsyncEngine) -> None:
        # One statement needs no transaction, which on a server would cost two more round trips.
        self._engine = engine if engine.dialect.name == "sqlite" else engine.execution_options(**_ALONE)
        self._closing = False
        self._running: set[asyncio.Task[Sequence[Any]]] = set()

    async def read(self, query: Executable, parameters: Mapping[str, Any] | None = None) -> Sequence[Any]:
        task = asyncio.create_task(self._read(query, parameters))
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return await asyncio.shield(task)

    async def drain(self) -> None:
        """Before closing. A read no longer waits for a server that is away."""
        self._closing = True
        while self._running:
            await asyncio.wait(self._running)

    async def _read(self, query: Executable, parameters: Mapping[str, Any] | None) -> Sequence[Any]:
        patience = Patience()
        while True:
            try:
                async with self._engine.connect() as db:
                    return (await db.execute(query, parameters)).all()
            except Exception as error:
                if self._closing or not await patience.outlasts(error):
                    raise translate(error, self._engine.url) from error
