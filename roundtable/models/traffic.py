"""The calls in flight, so that a process that is stopping can let them land and start no more."""

import asyncio
from contextlib import suppress


class Traffic:
    """Enter it for each call. Whoever leaves must queue the call's record before it next awaits anything."""

    def __init__(self) -> None:
        self._in_flight = 0
        self._landed: asyncio.Event | None = None

    async def __aenter__(self) -> None:
        if self._landed:
            await asyncio.Future()  # Until its run is handed back.
        self._in_flight += 1

    async def __aexit__(self, *_: object) -> None:
        self._in_flight -= 1
        if self._landed and not self._in_flight:
            self._landed.set()

    async def halt(self, seconds: float) -> int:
        """Returns how many calls are still in flight when the time is up."""
        self._landed = asyncio.Event()
        if self._in_flight:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._landed.wait(), seconds)
        return self._in_flight
