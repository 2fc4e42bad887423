"""Values that are costly to make, made once and kept while there is room."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

V = TypeVar("V")


class Cache(Generic[V]):
    """Drops the least recently used values beyond `capacity`, but never the newest."""

    def __init__(self, capacity: int, weigh: Callable[[V], int]) -> None:
        self._room, self._weigh = capacity, weigh
        self._values: OrderedDict[Hashable, V] = OrderedDict()
        self._making: dict[Hashable, asyncio.Task[V]] = {}

    async def get(self, key: Hashable, make: Callable[[], Awaitable[V]]) -> V:
        if key in self._values:
            self._values.move_to_end(key)
            return self._values[key]
        if key not in self._making or self._making[key].done():
            self._making[key] = task = asyncio.create_task(self._make(key, make))
            # Reading the error marks it as seen, for when every caller has gone.
            task.add_done_callback(lambda task: task.cancelled() or task.exception())
        # One caller's timeout must not end work that others wait for.
        return await asyncio.shield(self._making[key])

    def clear(self) -> None:
        for task in self._making.values():
            task.cancel()
        self._room += sum(map(self._weigh, self._values.values()))
        self._values.clear()

    async def _make(self, key: Hashable, make: Callable[[], Awaitable[V]]) -> V:
        try:
            self._values[key] = value = await make()
        finally:
            del self._making[key]
        self._room -= self._weigh(value)
        while self._room < 0 and len(self._values) > 1:
            self._room += self._weigh(self._values.popitem(last=False)[1])
        return value
