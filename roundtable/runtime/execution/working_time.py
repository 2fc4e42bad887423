"""A limit on a run's working time, which does not count the time for which the computer slept."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from roundtable.models import calling
from roundtable.runtime.leases import Claim


@asynccontextmanager
async def limited_to(seconds: float | None, claim: Claim) -> AsyncIterator[None]:
    """Raise `TimeoutError` once the run has worked for so many seconds, over all its attempts."""
    if not seconds:
        yield
        return
    loop = asyncio.get_running_loop()
    next_look: asyncio.Handle

    def look(due: float) -> None:
        nonlocal next_look
        now = time.monotonic()
        if now - due > calling.SLEPT_SECONDS:
            claim.began += now - due
        left = seconds - claim.row.head.worked_seconds - (now - claim.began)
        if left <= 0:
            timer.reschedule(loop.time())
        else:
            delay = min(left, calling.SLEPT_SECONDS)
            next_look = loop.call_later(delay, look, now + delay)

    async with asyncio.timeout(None) as timer:
        next_look = loop.call_soon(look, time.monotonic())
        try:
            yield
        finally:
            next_look.cancel()
