"""How much a server lets each caller ask of it."""

import math
import time
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import asdict, dataclass

from roundtable.domain import inputs
from roundtable.domain.errors import RateLimitedError

_CALLERS_KEPT = 100_000


@dataclass(frozen=True, kw_only=True)
class Limits:
    """What one server process allows its callers."""

    body_bytes: int = 8_000_000
    upload_bytes: int = 50_000_000
    requests_per_minute: int = 6_000
    streams_per_user: int = 1_000
    streams: int = 10_000
    stored_bytes_per_user: int = 2_000_000_000

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            inputs.whole_number(name, value, 1, 10**12)


class RequestRate:
    """A bucket for each caller, which holds a minute's requests and refills steadily."""

    def __init__(self, per_minute: int) -> None:
        self._size = per_minute
        self._buckets: OrderedDict[Hashable, tuple[float, float]] = OrderedDict()

    def count(self, caller: Hashable) -> None:
        now = time.monotonic()
        per_second = self._size / 60
        left, since = self._buckets.pop(caller, (self._size, now))
        left = min(self._size, left + (now - since) * per_second)
        self._buckets[caller] = (left - 1 if left >= 1 else left, now)
        if len(self._buckets) > _CALLERS_KEPT:
            self._buckets.popitem(last=False)
        if left < 1:
            wait = math.ceil((1 - left) / per_second)
            message = f"The limit is {self._size:,} requests a minute. Try again in {wait} s."
            raise RateLimitedError(message, retry_after=wait)
