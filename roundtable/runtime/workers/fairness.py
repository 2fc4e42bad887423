"""Whose run a worker takes next. Users, known by their hash, take turns, and the oldest run of each goes first."""

import heapq
from collections import Counter
from collections.abc import Mapping

from roundtable_store.ids import time_of


class FairShare:
    """The user with the fewest runs at work here goes first, and of those the one that has waited longest."""

    def __init__(self) -> None:
        self._at_work = Counter[int]()
        self._last_served: dict[int, float] = {}

    def share(self, oldest: Mapping[int, int], slots: int) -> Counter[int]:
        """How many of the slots each user gets. `oldest` has the `pk` of each user's oldest run."""
        self._last_served = {user: at for user, at in self._last_served.items() if user in oldest}
        waiting = [
            (self._at_work[user], max(time_of(pk), self._last_served.get(user, 0)), pk, user)
            for user, pk in oldest.items()
        ]
        heapq.heapify(waiting)
        shares = Counter[int]()
        for _ in range(slots if waiting else 0):
            at_work, since, pk, user = waiting[0]
            shares[user] += 1
            heapq.heapreplace(waiting, (at_work + 1, since, pk, user))
        return shares

    def began(self, user: int) -> None:
        self._at_work[user] += 1

    def ended(self, user: int, now: float) -> None:
        self._at_work -= Counter([user])
        self._last_served[user] = now
