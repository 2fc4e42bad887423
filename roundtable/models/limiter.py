"""One gate for all callers of a model: how many at once, how fast, and whether the model is down."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from roundtable.domain.table import ModelConfig
from roundtable.models.protocol import ModelError
from roundtable.models.rate_headers import RateLimit
from roundtable.models.rates import Rates, Sent

# So many failures in a row, each of a call that started after the one before, make an outage.
_OUTAGE_FAILURES = 2
# A caller that can come back later is sent away, rather than held for longer than this.
_LONGEST_HOLD_SECONDS = 10.0
# How long a batch's calls wait for the headers of its very first.
_FIRST_CALL_SECONDS = 1.0
# Any response may change how long a call must wait for the rate.
_LOOK_SECONDS = 0.05


class NotNowError(ModelError):
    """The call was not sent, since the model is down or its limit is used up. `retry_after` says when to come back."""


@dataclass(slots=True, eq=False)
class Ticket:
    """One call that the limiter has let through."""

    config: ModelConfig
    slots: asyncio.Semaphore | None
    prompt_tokens: int
    sent: Sent
    # How many failures the limiter had counted when the call started.
    failures_before: int


class Limiter:
    """With `states_limits`, the model may send rate-limit headers, as only one that is reached over HTTP can."""

    def __init__(self, *, states_limits: bool = False) -> None:
        self.has_answered = False
        # Tables may set different limits for one model. Those that agree share their slots.
        self._slots: dict[int, asyncio.Semaphore] = {}
        self._in_line = asyncio.Lock()
        self._rates = Rates()
        # What calls have used, and what their prompts were estimated at, as moving averages.
        self._used = 2.0
        self._estimated = 1.0
        # No call starts before these times: by the provider's word, by the table's limits, and at a batch's start.
        self._held_until = 0.0
        self._spaced_until = 0.0
        self._first_call_until: float | None = None if states_limits else 0.0
        self._failures = 0
        self._failures_in_a_row = 0
        self._last_failure = ModelError("")
        self._probe: Ticket | None = None
        self._probe_at = 0.0

    async def enter(
        self, config: ModelConfig, concurrency: int | None, prompt_tokens: int, *, can_come_back: bool
    ) -> Ticket:
        """Wait until a call may start. A caller that `can_come_back` gets `NotNowError` rather than a long wait."""
        if concurrency and concurrency not in self._slots:
            self._slots[concurrency] = asyncio.Semaphore(concurrency)
        slots = self._slots[concurrency] if concurrency else None
        if slots:
            await slots.acquire()
        try:
            async with self._in_line:
                # A loop, because another caller may be told to wait while this one sleeps.
                while (seconds := self._wait(prompt_tokens, can_come_back=can_come_back)) > 0:  # noqa: ASYNC110
                    await asyncio.sleep(seconds)
        except BaseException:
            if slots:
                slots.release()
            raise
        now = time.monotonic()
        tokens = self._expected(prompt_tokens)
        ticket = Ticket(config, slots, prompt_tokens, self._rates.started(tokens, now), self._failures)
        share = max(1 / (config.requests_per_minute or math.inf), tokens / (config.tokens_per_minute or math.inf))
        self._spaced_until = now + 60 * share
        if self._first_call_until is None:
            self._first_call_until = now + _FIRST_CALL_SECONDS
        if self._is_down:
            self._probe = ticket
        return ticket

    def leave(self, ticket: Ticket) -> None:
        self._first_call_until = 0.0
        if self._probe is ticket:
            self._probe = None
        if ticket.slots:
            ticket.slots.release()

    def stated(self, ticket: Ticket, limits: dict[str, RateLimit]) -> None:
        self._rates.stated(ticket.sent, limits, time.monotonic())
        self._first_call_until = 0.0

    def succeeded(self, ticket: Ticket, tokens: int) -> None:
        weight = 0.1 if self.has_answered else 1
        self._used += weight * (tokens - self._used)
        self._estimated += weight * (max(ticket.prompt_tokens, 1) - self._estimated)
        if (limit := ticket.config.tokens_per_minute) and (more := tokens - ticket.sent.cost["tokens"]) > 0:
            self._spaced_until += 60 * more / limit
        self.has_answered = True
        self._failures_in_a_row = 0

    def failed(self, ticket: Ticket, error: ModelError, backoff: Callable[[int], float]) -> None:
        """Take in a fault that may pass. `backoff` gives the wait after so many failures in a row."""
        now = time.monotonic()
        # Calls that were under way together fail together, and count as one.
        is_news = ticket.failures_before == self._failures
        self._last_failure = error
        if is_news:
            self._failures += 1
            self._failures_in_a_row += 1
            self._probe_at = now + backoff(self._failures_in_a_row)
        if error.retry_after:
            self._held_until = max(self._held_until, now + error.retry_after)
        if error.code == "rate_limited":
            self._rates.refused(ticket.sent, now, is_news=is_news)

    def seconds_until_next_try(self) -> float:
        return max(0, max(self._probe_at, self._held_until) - time.monotonic())

    @property
    def _is_down(self) -> bool:
        return self._failures_in_a_row >= _OUTAGE_FAILURES and self._last_failure.code != "rate_limited"

    def _expected(self, prompt_tokens: int) -> float:
        return prompt_tokens * self._used / self._estimated

    def _wait(self, prompt_tokens: int, *, can_come_back: bool) -> float:
        now = time.monotonic()
        held = self._held_until - now
        for_rate = self._rates.wait(self._expected(prompt_tokens), now)
        if can_come_back:
            last = self._last_failure
            if held > _LONGEST_HOLD_SECONDS or (self._is_down and (self._probe or now < self._probe_at)):
                raise NotNowError(last.message, code=last.code, retry_after=self.seconds_until_next_try())
            if for_rate > _LONGEST_HOLD_SECONDS:
                raise NotNowError("Its rate limit is used up.", code="rate_limited", retry_after=for_rate)
            for_rate = max(for_rate, (self._first_call_until or 0) - now)
        return max(held, self._spaced_until - now, min(for_rate, _LOOK_SECONDS))
