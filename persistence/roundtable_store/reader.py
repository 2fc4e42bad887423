"""Reading what is committed."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Executable
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.ext.asyncio import AsyncEngine

from roundtable_store.errors import translate


class Reader:
    """Runs each query to its end, since one that is cancelled halfway costs its connection."""

    def __init__(self, engine: AsyncEngine) -> None:
        self._engine = engine
        self._running: set[asyncio.Task[Sequence[Any]]] = set()

    async def read(self, query: Executable, parameters: Mapping[str, Any] | None = None) -> Sequence[Any]:
        task = asyncio.create_task(self._read(query, parameters))
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return await asyncio.shield(task)

    async def drain(self) -> None:
        while self._running:
            await asyncio.wait(self._running)

    async def _read(self, query: Executable, parameters: Mapping[str, Any] | None) -> Sequence[Any]:
        try:
            async with self._engine.connect() as db:
                return (await db.execute(query, parameters)).all()
        except SQLAlchemyError as error:
            raise translate(error, self._engine.url.database) from error
