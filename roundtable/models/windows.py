"""Finding a limit that counts calls in a window of time, from nothing but refusals.

A full window refuses everything until it opens again. So what was accepted from one opening to the next, divided by
the time between them, is its rate. Like `rates.py`, this reads no clock.
"""

import math
from typing import NamedTuple

# The usual window. No longer one is expected, and one probe goes out just after a minute is over.
MINUTE = 60.05
# After a stop the pace is this share of the measured rate, and at least that share of a pace that had held.
_DROP = 0.98
_KEPT = 0.95
# A pace that is too high shows only when a window is full. So it rises by this much a window, and steeply only after
# so many windows, when the limit must have been raised.
_RISE = 0.02
_SLOW_WINDOWS = 4
_FORGOTTEN_AT_RISE = 3
# So many stops in a row that came long before a window was full show that the limit is of another kind.
_MOST_EARLY_STOPS = 3
_SHORTEST_FIRST_WAIT_SECONDS = 0.25
_LONGEST_WAIT_SECONDS = 15.0
_LONGEST_VERDICT_SECONDS = 1.0
# `Retry-After` is rounded up to whole seconds, so the window may have opened this much sooner.
_ROUNDING_SECONDS = 0.75


class _Moment(NamedTuple):
    at: float
    # The tokens that had been accepted by then.
    accepted: float


class FoundWindow:
    """The pace for a provider that took so many `tokens` between `since` and its first refusal, which is `now`."""

    def __init__(self, since: float, tokens: float, now: float) -> None:
        self.ready_at = 0.0
        self._accepted = self._size = tokens
        self._opening = _Moment(since, 0)
        # The first call after the last refusal.
        self._probe: _Moment | None = None
        self._closed_since = now
        # The last refusal, if no call has started since.
        self._refused_at: float | None = None
        self._wait = 0.0
        # No call follows a probe until its refusal would have come. Else they would all seem to have got through.
        self._verdict_seconds = 0.0
        # In tokens a second.
        self._pace = math.inf
        self._least_pace = 0.0
        self._windows = 0.0
        self._early_stops = 0

    def started(self, tokens: float, now: float) -> bool:
        """Take in a call. False once the pace has risen so far that what was measured no longer holds."""
        least_interval = 0.0
        if self._refused_at is not None:
            closed_until = max(self._refused_at, now - max(self._wait, _ROUNDING_SECONDS))
            self._pace = max(self._least_pace, _DROP * self._rate(tokens, closed_until))
            self._probe = _Moment(now, self._accepted)
            self._refused_at = None
            self._windows = 0
            least_interval = self._verdict_seconds
        self._accepted += tokens
        rise = 1 + _RISE * self._windows + (self._windows / _SLOW_WINDOWS) ** 8
        interval = tokens / (self._pace * rise)
        self.ready_at = now + max(interval, least_interval)
        self._windows += max(tokens / self._size, interval / MINUTE)
        return rise < _FORGOTTEN_AT_RISE

    def refused(self, tokens: float, sent_at: float, now: float, *, is_news: bool) -> bool:
        """Take in a refusal. False once the refusals do not look like a window's."""
        self._accepted -= tokens
        self._verdict_seconds = min(1.5 * (now - sent_at), _LONGEST_VERDICT_SECONDS)
        if not self._probe:
            self._size = max(self._accepted, tokens)
        elif not is_news:
            return True
        elif (since_probe := self._accepted - self._probe.accepted) > tokens / 2:
            self._stopped(self._probe, since_probe, now)
        self._refused_at = now
        self._plan_probe(tokens, now)
        return self._early_stops < _MOST_EARLY_STOPS

    def _stopped(self, probe: _Moment, tokens: float, now: float) -> None:
        """The probe had got through, and the provider has stopped again after so many tokens."""
        if tokens > self._size / 2:
            self._opening = probe
            self._early_stops = 0
            if tokens > 1.5 * self._size:
                self._least_pace = _KEPT * self._pace
        else:
            self._early_stops += 1
            self._least_pace *= _KEPT
        # A small call may slip into the first window while that is still full.
        if self._opening.accepted:
            self._closed_since = now

    def _plan_probe(self, tokens: float, now: float) -> None:
        """Wait for the time of two calls, and then for half as long as it has been closed."""
        shortest = 0 if self._opening.accepted else _SHORTEST_FIRST_WAIT_SECONDS
        wait = max(shortest, 2 * tokens / self._rate(tokens, now), (now - self._closed_since) / 2)
        self._wait = min(wait, _LONGEST_WAIT_SECONDS)
        self.ready_at = now + self._wait
        if now < self._opening.at + MINUTE < now + 1.3 * self._wait:
            self.ready_at = self._opening.at + MINUTE
            self._wait = 0

    def _rate(self, tokens: float, until: float) -> float:
        return max(self._accepted - self._opening.accepted, tokens) / max(until - self._opening.at, 0.03)
