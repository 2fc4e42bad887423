"""Three providers on loopback: what their models say, how they fail, and what they were paid for."""

import json
import random
import re
import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from scripts.storm.notebook import stamps_in
from tests.support.batch_provider import UNRUN, BatchProvider
from tests.support.openai_server import Body, Failure, Hangup, Text
from tests.support.provider_formats import Call, error_body

SEATS = ("ann", "bob", "cy")
# A rate limit allows so many calls a second, and twice as many at once.
_LIMITED_RATE = 5
# One call in so many hangs or, if it is deferred, fails or expires in its batch.
_MISHAP_EVERY = 250
_QUEUE_FULL = Failure(429, "Too many requests are in the queue.", "RESOURCE_EXHAUSTED")
_NO_CREDIT = {
    "anthropic": Failure(400, "Your credit balance is too low to access the Anthropic API."),
    "chat": Failure(429, "You exceeded your current quota.", "insufficient_quota"),
}


class Reply(NamedTuple):
    """A reply that was paid for."""

    # The row, the agent and the round.
    place: tuple[int, str, int]
    # Unique to this reply, and part of its text.
    stamp: str
    # The stamps of the earlier replies that its prompt held.
    shown: list[str]


def right_answer(row: int) -> int:
    return 7 * row + 1


def calls_for(rows: int) -> int:
    """In every third row cy errs at first, so that the manager calls a second round."""
    return len(SEATS) * rows + (1 + len(SEATS)) * len(range(0, rows, 3))


class Provider(BatchProvider):
    """Serves one seat, and ann's the manager too.

    `on_request` is called after each request has taken effect, and before it is answered.
    """

    def __init__(self, seat: str, protocol: str, seed: int, on_request: Callable[[], None]) -> None:
        super().__init__(self._reply)
        self.seat = seat
        self.protocol = protocol
        self.replies: list[Reply] = []
        self.faults = Counter[str]()
        self.down_until = 0.0
        self.limited_until = 0.0
        self.has_credit = True
        self.closing = threading.Event()
        self.before = self._refusal
        self.after = lambda operation: on_request()
        self._dice = random.Random(f"{seed} {seat}")
        self._calls = 0
        self._room = 0.0
        self._room_at = 0.0

    def answer(self, *request: Any) -> Any:
        answer = super().answer(*request)
        if isinstance(answer, Body) and self.protocol != "gemini" and time.monotonic() < self.limited_until:
            return replace(answer, headers={**answer.headers, **self._rate_headers()})
        return answer

    def run(self, call: Call) -> Any:
        with self._lock:
            self._calls += 1
            is_mishap = self._calls % _MISHAP_EVERY == 10
        if is_mishap and call.deferred:
            self.faults["calls that failed or expired in a batch"] += 1
            # Gemini gives no results at all for a batch that expires.
            return UNRUN if self._calls % 3 and self.protocol != "gemini" else Failure(503, "Overloaded.")
        reply = super().run(call)
        if is_mishap:
            self.faults["hung calls"] += 1
            self.closing.wait()
            return Hangup()
        if not call.deferred:
            time.sleep(self._dice.uniform(0.02, 0.1))
        return reply

    def _reply(self, call: Call) -> Text:
        row = int(re.findall(r"Row (\d+)", call.prompt)[0])
        number = 2 if "Your last draft" in call.prompt else 1
        stamp = "stamp" + "".join(secrets.choice("abcdefghijklmnop") for _ in range(12))
        agent = self.seat if "You hold one seat" in call.prompt else "manager"
        self.replies.append(Reply((row, agent, number), stamp, stamps_in(call.prompt)))
        errs = (row % 3, agent, number) == (0, "cy", 1)
        draft = f"{stamp}\nANSWER: {right_answer(row) + errs}"
        text = json.dumps({"decision": "dispatch", "reason": stamp}) if agent == "manager" else draft
        return Text(text, usage=(len(call.prompt) // 4, self._dice.randint(150, 350)))

    def _refusal(self, operation: str) -> Body | None:
        now = time.monotonic()
        if now < self.down_until:
            return self._refuse("requests during an outage", Failure(503, "Overloaded."))
        if not self.has_credit and operation in ("direct", "create"):
            return self._refuse("requests with no credit", _NO_CREDIT[self.protocol])
        if now < self.limited_until and operation == "create":  # Somebody else has filled the queue.
            return self._refuse("requests over a rate limit", _QUEUE_FULL)
        if now < self.limited_until:
            with self._lock:
                self._room = min(2 * _LIMITED_RATE, self._room + (now - self._room_at) * _LIMITED_RATE)
                self._room_at = now
                if self._room < 1:
                    return self._refuse("requests over a rate limit", Failure(429, "Slow down."))
                self._room -= 1
            self.faults["requests within a rate limit"] += 1
        return None

    def _refuse(self, name: str, failure: Failure) -> Body:
        self.faults[name] += 1
        body = error_body(self.protocol, failure)
        if self.protocol == "gemini":  # Only within a batch does it give gRPC's codes.
            body["error"]["code"] = failure.status
        return Body(body, failure.status)

    def _rate_headers(self) -> dict[str, str]:
        form = "anthropic-ratelimit-requests-{}" if self.protocol == "anthropic" else "x-ratelimit-{}-requests"
        limit = 2 * _LIMITED_RATE
        values = {"limit": limit, "remaining": int(self._room), "reset": f"{(limit - self._room) / _LIMITED_RATE:.3f}s"}
        return {form.format(name): str(value) for name, value in values.items()}
