"""The calls in flight, so that a process that is stopping can let them land and start no more."""

import asyncio
import time
from contextlib import suppress


class Traffic:
    """Enter it for each call. Whoever leaves must queue the call's record before it next awaits anything."""

    def __init__(self) -> None:
        self._in_flight = 0
        self._landed: asyncio.Event | None = None
        self._closed_at = 0.0

    async def __aenter__(self) -> None:
        if self._landed:
            await asyncio.Future()  # Until its run is handed back.
        self._in_flight += 1

    async def __aexit__(self, *_: object) -> None:
        self._in_flight -= 1
        if self._landed and not self._in_flight:
            self._landed.set()

    def close(self) -> asyncio.Event:
        """Let no more calls start. The event tells when the last in flight has landed."""
        if not self._landed:
            self._landed, self._closed_at = asyncio.Event(), time.monotonic()
        return self._landed

    async def halt(self, seconds: float) -> int:
        """Returns how many calls are still in flight, so many seconds after it closed."""
        landed = self.close()
        if self._in_flight:
            with suppress(TimeoutError):
                await asyncio.wait_for(landed.wait(), self._closed_at + seconds - time.monotonic())
        return self._in_flight
