"""Telling a client's retry from a new request, in protocols whose requests have no id.

Equal requests get the request ids `KEY-1`, `KEY-2` and so on, so any process finds the latest of them.
"""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime, timedelta
from typing import Literal
from weakref import WeakValueDictionary

from cachetools import TTLCache

from roundtable.domain.runs import WORKING, Run

# How long after its end a run counts as a retry's, if this process does not know that its client left.
RECENT = timedelta(minutes=15)
_REMEMBERED_SECONDS = 86_400

Delivery = Literal["awaited", "delivered", "missed"]
Find = Callable[[str], Awaitable[Run | None]]


class Repeats:
    def __init__(self) -> None:
        # What became of each run's reply, by the run's id.
        self.deliveries = TTLCache[str, Delivery](100_000, _REMEMBERED_SECONDS)
        self._locks = WeakValueDictionary[str, asyncio.Lock]()

    async def run_for(self, key: str, find: Find, start: Callable[[str], Awaitable[Run]], is_retry: bool | None) -> Run:
        """The run of an earlier try, or else a new one. `is_retry` is what the client says, if it says anything."""
        async with self._locks.setdefault(key, asyncio.Lock()):
            number, run = await _latest(key, find)
            if run is None or not self._is_for_retry(run, is_retry):
                run = await start(f"{key}-{number + 1}")
            self.deliveries[run.id] = "awaited"
            return run

    def _is_for_retry(self, run: Run, is_retry: bool | None) -> bool:
        delivery = self.deliveries.get(run.id)
        is_working = run.status in WORKING
        is_recent = is_working or datetime.now(UTC) - run.updated_at < RECENT
        if is_retry:
            return is_recent or delivery == "missed"
        if run.status == "cancelled" or delivery == "delivered":
            return False
        if is_retry is None:
            return is_recent or delivery == "missed"
        # A first try, by a client that may have a loop of its own. While the earlier one waits, it wants a second run.
        return delivery == "missed" or (is_working and delivery is None)


async def _latest(key: str, find: Find) -> tuple[int, Run | None]:
    """The last number that has a run, by doubling and then halving, and that run."""
    taken = 0
    latest = None
    free: int | None = None
    while free != taken + 1:
        number = 2 * taken + 1 if free is None else (taken + free) // 2
        if run := await find(f"{key}-{number}"):
            taken = number
            latest = run
        else:
            free = number
    return taken, latest
