"""Finding the rate that a provider allows: from its headers if it sends them, and else from its refusals.

Nothing here reads a clock or waits, so that hours of traffic can be simulated in a moment.
"""

import math
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from roundtable.models.rate_headers import RateLimit
from roundtable.models.windows import MINUTE, FoundWindow

# A call's cost is only estimated, so this many times that must be left before it starts.
_MARGIN = 1.3
# A call reaches the provider a little after it starts, and leaves its window that much later.
_TRANSIT_SECONDS = 0.03
# After a refusal the pace drops to this share of the measured rate. It then rises at each step, at first by the second
# figure and then ever faster, so that the next refusal comes after some twenty steps.
_DROP = 0.8
_RISE = 0.015
_SLOW_STEPS = 15
# A step is a call, or this long if calls come faster.
_STEP_SECONDS = 0.05
# The rise at each call while the pace is only a guess.
_QUICK_RISE = 0.6
_MEASURED_SECONDS = 150.0
_LONGEST_WAIT_SECONDS = 30.0
_MOST_RECENT = 5_000


class Sent(NamedTuple):
    """A call's cost under each kind of limit, and all that had been sent once it had started."""

    cost: dict[str, float]
    total: dict[str, float]
    at: float
    # The limits under which it counted on a refill.
    on_credit: list[str]


class Rates:
    """All that is known of one model's limits."""

    def __init__(self) -> None:
        self._total = {"requests": 0.0, "tokens": 0.0}
        self._stated: dict[str, _StatedLimit] = {}
        self._found: _FoundRate | None = None
        # A limit that no header states is taken for a window, until its refusals show that it refills steadily.
        self._window: FoundWindow | None = None
        # The calls that may still count against a limit, oldest first.
        self._recent: deque[Sent] = deque()

    def wait(self, tokens: float, now: float) -> float:
        """The seconds until a call of so many tokens may start."""
        if not (self._stated or self._found):
            return 0
        cost = _cost(tokens)
        times = [limit.ready_at(cost[kind], self._total[kind], self._recent) for kind, limit in self._stated.items()]
        found = self._window or self._found
        return max([now, *times, found.ready_at if found else now]) - now

    def started(self, tokens: float, now: float) -> Sent:
        cost = _cost(tokens)
        on_credit = [kind for kind, limit in self._stated.items() if limit.lacking(cost[kind], self._total[kind]) > 0]
        self._total = {kind: total + cost[kind] for kind, total in self._total.items()}
        if self._window and not self._window.started(tokens, now):
            self._window = self._found = None
        if self._found and not self._found.started(tokens, now) and not self._window:
            self._found = None
        self._recent.append(Sent(cost, self._total, now, on_credit))
        while self._recent[0].at < now - _MEASURED_SECONDS or len(self._recent) > _MOST_RECENT:
            self._recent.popleft()
        return self._recent[-1]

    def stated(self, sent: Sent, limits: dict[str, RateLimit], now: float) -> None:
        """Take in a response's headers, unless a later call's have come already."""
        for kind, (limit, remaining, reset) in limits.items():
            known = self._stated.get(kind)
            if remaining is not None and reset is not None and (not known or sent.total[kind] > known.total):
                window = max(reset, known.window_seconds if known else 0)
                is_steady = not known or known.is_steady
                self._stated[kind] = _StatedLimit(kind, limit or 0, remaining, reset, window, sent, now, is_steady)

    def refused(self, sent: Sent, now: float, *, is_news: bool) -> None:
        """Take in a 429. It is no news if the call had started before the last one came."""
        exhausted = [kind for kind, limit in self._stated.items() if limit.remaining < _MARGIN * sent.cost[kind]]
        for kind in exhausted:
            self._stated[kind].is_steady &= kind not in sent.on_credit
        with suppress(ValueError):
            self._recent.remove(sent)
        if not exhausted:
            self._refused_without_reason(sent, now, is_news=is_news)

    def _refused_without_reason(self, call: Sent, now: float, *, is_news: bool) -> None:
        tokens = call.cost["tokens"]
        if not self._found:
            self._found = _FoundRate()
            if accepted := [sent for sent in self._recent if sent.at > now - MINUTE]:
                self._window = FoundWindow(accepted[0].at, tokens + sum(sent.cost["tokens"] for sent in accepted), now)
        self._found.refused(tokens, now, is_news=is_news)
        if self._window and not self._window.refused(tokens, call.at, now, is_news=is_news):
            self._window = None


@dataclass(slots=True)
class _StatedLimit:
    """One limit as the headers of a call's response stated it."""

    kind: str
    limit: float
    remaining: float
    reset_seconds: float
    # The longest reset that it has stated.
    window_seconds: float
    call: Sent
    at: float
    # Most providers refill a limit steadily. One that refuses what that would allow counts calls in a window.
    is_steady: bool

    @property
    def total(self) -> float:
        return self.call.total[self.kind]

    def lacking(self, cost: float, total: float) -> float:
        return total - self.total + min(cost * _MARGIN, self.limit or cost) - self.remaining

    def ready_at(self, cost: float, total: float, recent: Iterable[Sent]) -> float:
        if (lacking := self.lacking(cost, total)) <= 0:
            return 0
        if self.is_steady and self.limit > self.remaining:
            return self.at + lacking * self.reset_seconds / (self.limit - self.remaining)
        # After the reset one call finds out how much there is. The others wait for its headers, or a second each.
        after_reset = self.at + self.reset_seconds + max(0, total - self.total - self.remaining) / cost
        return min(after_reset, self._freed_at(lacking, recent))

    def _freed_at(self, lacking: float, recent: Iterable[Sent]) -> float:
        """When enough of our own calls will have left the window."""
        window = self.window_seconds + _TRANSIT_SECONDS
        counted = [sent for sent in recent if sent.at + window > self.call.at]
        ours = sum(sent.cost[self.kind] for sent in counted if sent.at <= self.call.at)
        # A fixed window has dropped some of them already.
        lacking += max(0, ours - (self.limit - self.remaining))
        for sent in counted:
            if (lacking := lacking - sent.cost[self.kind]) <= 0:
                return sent.at + window
        return math.inf


class _FoundRate:
    """The pace, in tokens a second, for a provider that refills steadily and only says no.

    At each refusal the provider's allowance is used up, so what it accepted between two of them measures its rate.
    """

    def __init__(self) -> None:
        self.ready_at = 0.0
        self._pace = math.inf
        self._accepted = 0.0
        # When each came, and how much had been accepted by then.
        self._refusals: deque[tuple[float, float]] = deque()
        self._repeats = 0
        self._steps = 0.0
        self._is_guess = True

    def started(self, tokens: float, now: float) -> bool:
        """Take in a call. False once the pace has long been so high that the limit must have gone."""
        self._accepted += tokens
        interval = tokens / self._pace
        self.ready_at = now + interval
        step = min(1, interval / _STEP_SECONDS)
        self._steps += step
        rise = _QUICK_RISE if self._is_guess else min(_QUICK_RISE, _RISE * (1 + (self._steps / _SLOW_STEPS) ** 3))
        self._pace *= 1 + rise * step
        return step == 1 or now - self._refusals[-1][0] < _MEASURED_SECONDS

    def refused(self, tokens: float, now: float, *, is_news: bool) -> None:
        self._accepted -= tokens
        if self._refusals and not is_news:
            self._refusals[-1] = (self._refusals[-1][0], self._refusals[-1][1] - tokens)
            return
        is_repeat = self._refusals and self._accepted - self._refusals[-1][1] < tokens / 2
        self._repeats = self._repeats + 1 if is_repeat else 0
        self._refusals.append((now, self._accepted))
        while len(self._refusals) > 2 and self._refusals[1][0] < now - _MEASURED_SECONDS:
            self._refusals.popleft()
        since, accepted_then = self._refusals[0]
        measured = self._accepted - accepted_then
        # A provider that refuses again after a whole interval refills in large parts, which a steady pace would miss.
        self._is_guess = measured < tokens or self._repeats > 0
        self._pace = _DROP * max(measured, tokens) / max(now - since, 0.5)
        self._steps = 0
        backoff = 2 * 3 ** min(self._repeats, 20) if self._repeats and measured >= tokens else 1
        self.ready_at = now + min(backoff * tokens / self._pace, _LONGEST_WAIT_SECONDS)


def _cost(tokens: float) -> dict[str, float]:
    return {"requests": 1, "tokens": max(tokens, 1)}
