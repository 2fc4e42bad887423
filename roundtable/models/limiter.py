"""One gate for all callers of a model: how many at once, how often, and the provider's "not yet"."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext


class Limiter:
    def __init__(self) -> None:
        # Tables may set different limits for one model. Those that agree share their slots.
        self._slots: dict[int, asyncio.Semaphore] = {}
        self._in_line = asyncio.Lock()
        self._open_at = 0.0

    def hold(self, seconds: float) -> None:
        """Let no call start for this long."""
        self._open_at = max(self._open_at, time.monotonic() + seconds)

    def slot(self, concurrency: int | None, per_minute: float | None) -> AbstractAsyncContextManager[None]:
        return self._slot(concurrency, per_minute) if concurrency or per_minute or self._open_at else nullcontext()

    @asynccontextmanager
    async def _slot(self, concurrency: int | None, per_minute: float | None) -> AsyncIterator[None]:
        if concurrency and concurrency not in self._slots:
            self._slots[concurrency] = asyncio.Semaphore(concurrency)
        async with self._slots[concurrency] if concurrency else nullcontext():
            if per_minute or self._open_at:
                await self._wait_for_turn(per_minute)
            yield

    async def _wait_for_turn(self, per_minute: float | None) -> None:
        async with self._in_line:
            # A loop, because another caller may be told to wait while this one sleeps.
            while (wait := self._open_at - time.monotonic()) > 0:  # noqa: ASYNC110
                await asyncio.sleep(wait)
            if per_minute:
                self.hold(60 / per_minute)
