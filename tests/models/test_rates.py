"""The rate finder against simulated providers, on a simulated clock."""

import heapq
import math
import random
from collections import deque
from itertools import count, product

import pytest

from roundtable.models.rate_headers import RateLimit
from roundtable.models.rates import Rates

TOKENS = 1000


class Bucket:
    """Refills steadily, as OpenAI's and Anthropic's limits do."""

    def __init__(self, limit, seconds):
        self.limit, self.seconds, self.left, self.at = limit, seconds, limit, 0

    def advance(self, now):
        self.left = min(self.limit, self.left + (now - self.at) * self.limit / self.seconds)
        self.at = now

    def take(self, tokens):
        self.left -= tokens

    def until(self, tokens):
        return (tokens - self.left) * self.seconds / self.limit


class FixedWindow(Bucket):
    def advance(self, now):
        if now // self.seconds > self.at // self.seconds:
            self.left = self.limit
        self.at = now

    def until(self, tokens):
        return self.seconds - self.at % self.seconds


class SlidingWindow(Bucket):
    def __init__(self, limit, seconds):
        super().__init__(limit, seconds)
        self.taken = deque()

    def advance(self, now):
        self.at = now
        while self.taken and self.taken[0][0] <= now - self.seconds:
            self.left += self.taken.popleft()[1]

    def take(self, tokens):
        self.left -= tokens
        self.taken.append((self.at, tokens))

    def until(self, tokens):
        left = self.left
        for at, freed in self.taken:
            if (left := left + freed) >= tokens - 1e-6:
                return at + self.seconds - self.at
        return 0


def simulate(provider, *, headers, retry_after, seconds, callers=24, latency=1.0):
    """The share of the allowed tokens that were used, and the share of requests that were refused."""
    chance, rates, order = random.Random(1), Rates(), count()
    now = held_until = used = failures = requests = refusals = 0
    idle, responses = callers, []
    while now < seconds:
        wait = max(rates.wait(TOKENS, now), held_until - now) if idle else math.inf
        if responses and responses[0][0] <= now + wait:
            now, _, sent, failures_before, limits, retry_seconds = heapq.heappop(responses)
            idle += 1
            rates.stated(sent, limits if headers else {}, now)
            if retry_seconds is not None:
                rates.refused(sent, now, is_news=failures_before == failures)
                failures += failures_before == failures
                held_until = max(held_until, now + math.ceil(retry_seconds) * retry_after)
        elif wait > 1e-9:
            now += wait
        else:
            provider.advance(now)
            tokens = TOKENS * chance.uniform(0.75, 1.25)
            if is_accepted := tokens <= provider.left:
                provider.take(tokens)
                used += tokens
            idle, requests, refusals = idle - 1, requests + 1, refusals + (not is_accepted)
            limits = {"tokens": RateLimit(provider.limit, provider.left, provider.until(provider.limit))}
            ends = now + (latency * chance.uniform(0.5, 1.5) if is_accepted else 0.03)
            retry_seconds = None if is_accepted else provider.until(tokens)
            heapq.heappush(responses, (ends, next(order), rates.started(TOKENS, now), failures, limits, retry_seconds))
    return used / (provider.limit * seconds / provider.seconds), refusals / requests


class LateWindow(FixedWindow):
    """Most of its first window is over when the first call comes."""

    def advance(self, now):
        super().advance(now + 0.85 * self.seconds)


def reaches_the_rate(provider, **signs):
    used, refused = simulate(provider, seconds=10 * provider.seconds, **signs)
    assert (used >= 0.9, refused < 0.1) == (True, True), (used, refused)


@pytest.mark.parametrize("retry_after", [True, False])
@pytest.mark.parametrize(("kind", "headers"), [*product([Bucket, FixedWindow, SlidingWindow], [True]), (Bucket, False)])
@pytest.mark.parametrize(("calls", "seconds"), [(30, 60), (300, 60), (20, 2)])
def test_it_uses_nine_tenths_of_the_rate_and_under_a_tenth_is_refused(kind, headers, retry_after, calls, seconds):
    reaches_the_rate(kind(calls * TOKENS, seconds), headers=headers, retry_after=retry_after)


@pytest.mark.parametrize("retry_after", [True, False])
@pytest.mark.parametrize("kind", [FixedWindow, LateWindow, SlidingWindow])
@pytest.mark.parametrize(("calls", "seconds"), [(30, 60), (300, 60), (60, 30), (100, 10)])
def test_it_does_so_under_a_window_that_no_header_states(kind, retry_after, calls, seconds):
    reaches_the_rate(kind(calls * TOKENS, seconds), headers=False, retry_after=retry_after)


@pytest.mark.parametrize("kind", [FixedWindow, LateWindow, SlidingWindow])
@pytest.mark.parametrize(("calls", "seconds"), [(100, 5), (100, 2)])
def test_it_does_so_when_calls_follow_each_other_faster_than_a_refusal_comes(kind, calls, seconds):
    reaches_the_rate(kind(calls * TOKENS, seconds), headers=False, retry_after=False, callers=calls)


def test_refusals_that_have_nothing_to_do_with_the_rate_do_not_bring_it_to_a_crawl():
    chance = random.Random(2)

    class Moody(Bucket):
        def advance(self, now):
            self.left = 0 if chance.random() < 0.03 else self.limit

    # The limit is what the callers can use at most.
    used, _ = simulate(Moody(24 * 60 * TOKENS, 60), headers=False, retry_after=False, seconds=600)
    assert used > 0.5


@pytest.mark.parametrize("kind", [Bucket, FixedWindow])
def test_it_creeps_up_to_a_limit_that_was_raised(kind):
    class Raised(kind):
        def advance(self, now):
            self.limit = (20 if now < 300 else 200) * TOKENS
            super().advance(now)

    used, refused = simulate(Raised(20 * TOKENS, 60), headers=False, retry_after=False, seconds=3000)
    assert (used > 0.8, refused < 0.1) == (True, True), (used, refused)
