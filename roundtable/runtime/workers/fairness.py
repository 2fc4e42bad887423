"""Whose run a worker takes next. Each user has a lane, and within a lane the oldest goes first."""

import heapq
from collections import Counter
from collections.abc import Mapping

from roundtable_store.ids import time_of


class FairShare:
    """The lane with the fewest runs at work here goes first, and of those the one that has waited longest."""

    def __init__(self) -> None:
        self._at_work = Counter[int]()
        self._last_served: dict[int, float] = {}

    def share(self, fronts: Mapping[int, int], slots: int) -> Counter[int]:
        """How many of the slots each lane gets. `fronts` has the `pk` of each lane's oldest run."""
        self._last_served = {lane: at for lane, at in self._last_served.items() if lane in fronts}
        waiting = [
            (self._at_work[lane], max(time_of(pk), self._last_served.get(lane, 0)), pk, lane)
            for lane, pk in fronts.items()
        ]
        heapq.heapify(waiting)
        shares = Counter[int]()
        for _ in range(slots if waiting else 0):
            at_work, since, pk, lane = waiting[0]
            shares[lane] += 1
            heapq.heapreplace(waiting, (at_work + 1, since, pk, lane))
        return shares

    def began(self, lane: int) -> None:
        self._at_work[lane] += 1

    def ended(self, lane: int, now: float) -> None:
        self._at_work -= Counter([lane])
        self._last_served[lane] = now
