"""The calls in flight, so that a process that is stopping can let them end and start no more."""

import asyncio
import time

import anyio


class CallsInFlight:
    """Enter it for each call. Whoever leaves must queue the call's record before it next awaits anything."""

    def __init__(self) -> None:
        self.count = 0
        self._all_ended: asyncio.Event | None = None
        self._closed_at = 0.0

    async def __aenter__(self) -> None:
        if self._all_ended:
            await asyncio.Future()  # Until its run is handed back.
        self.count += 1

    async def __aexit__(self, *_: object) -> None:
        self.count -= 1
        if self._all_ended and not self.count:
            self._all_ended.set()

    def close(self) -> asyncio.Event:
        """Let no more calls start. The event tells when the last in flight has ended."""
        if not self._all_ended:
            self._all_ended = asyncio.Event()
            self._closed_at = time.monotonic()
        return self._all_ended

    def reopen(self) -> None:
        self._all_ended = None

    async def drain(self, seconds: float) -> int:
        """Close it, and wait until so many seconds after that. Returns how many calls are still in flight."""
        all_ended = self.close()
        if self.count:
            with anyio.move_on_after(self._closed_at + seconds - time.monotonic()):
                await all_ended.wait()
        return self.count
