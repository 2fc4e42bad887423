"""A scripted panel: one model that plays every agent, and remembers what it was asked."""

import asyncio
import inspect
from collections import Counter
from contextlib import contextmanager

from roundtable import RoundtableError, Table
from roundtable.testing import FunctionModel, Reply, ToolCall

SEATS = ("ann", "bob", "cy")
DISPATCH = {"decision": "dispatch", "reason": "It takes thought."}
FINISH = {"decision": "finish", "reason": "Enough."}
ASK = {
    "decision": "clarification",
    "reason": "The year matters.",
    "question": "Which year?",
    "missing_fields": ["year"],
    "options": ["2025", "2026"],
    "assumption": "This year.",
}


def table(seats=SEATS, **fields):
    return Table(**{"model": "main", "seats": [{"id": seat} for seat in seats], **fields})


def says(position, text="Because."):
    return f"{text}\n\nANSWER: {position}"


def prompt(request):
    return "\n".join(message.content for message in request.messages)


class Panel(FunctionModel):
    """Each keyword is an agent's script: a reply, an exception, a function of the request, or a list of them.

    A list plays in order, and its last item repeats.
    """

    def __init__(self, **scripts):
        super().__init__(self._reply)
        self.scripts = {"manager": DISPATCH, "chair": "All in all.\nANSWER: yes\nDISSENT: none", **scripts}
        self.requests = []

    def of(self, agent_id):
        return [request for request in self.requests if request.agent_id == agent_id]

    @property
    def calls(self):
        return dict(Counter(request.agent_id for request in self.requests))

    async def _reply(self, request):
        self.requests.append(request)
        reply = self.scripts.get(request.agent_id, says(1, f"{request.agent_id} thinks so."))
        if isinstance(reply, list):
            reply = reply[min(len(self.of(request.agent_id)), len(reply)) - 1]
        if callable(reply):
            reply = reply(request)
        if inspect.isawaitable(reply):
            reply = await reply
        if isinstance(reply, BaseException):
            raise reply
        return reply


class Gate:
    """A reply that is held until the test opens the gate."""

    def __init__(self, reply=None):
        self.reply = reply or says(1)
        self.reached, self.opened, self.abandoned = asyncio.Event(), asyncio.Event(), asyncio.Event()

    async def __call__(self, request):
        self.reached.set()
        try:
            await self.opened.wait()
        except asyncio.CancelledError:
            self.abandoned.set()
            raise
        return self.reply


async def events_of(rt, run_id, kind=None):
    return [event async for event in rt.events(run_id) if kind in (None, event.type)]


async def until(condition):
    """Poll an async condition. The suite's time limit ends a test whose condition never comes."""
    delay = 0.01
    while not (value := await condition()):
        await asyncio.sleep(delay)
        delay = min(delay * 1.3, 0.1)  # A long wait should leave the processor to others.
    return value


@contextmanager
def refused(code, match=None):
    import pytest  # The programs that tests start import this module too, and would start more slowly.

    with pytest.raises(RoundtableError, match=match) as caught:
        yield
    assert caught.value.code == code, caught.value


def call(name, /, **arguments):
    return ToolCall(name, arguments, "same-id")


def results(request):
    return [message.content for message in request.messages if message.role == "tool"]


def using(*steps):
    """A seat that makes these tool calls, a call or a list of them at a time, and then reports the results."""

    def reply(request):
        done = sum(message.role == "assistant" for message in request.messages)
        if done < len(steps):
            return Reply(tool_calls=steps[done] if isinstance(steps[done], list) else [steps[done]])
        return says(1, " | ".join(results(request)))

    return reply


def equipped(*tools, seats=("ann",), **fields):
    """A table that goes straight to its seats, and whose answer is the first seat's text."""
    seats = [{"id": seat, "tools": list(tools)} for seat in seats]
    return Table(**{"model": "main", "routing": False, "vote": "number", "seats": seats, **fields})


def decisions(pause, *choices):
    return [{"call_id": c.call_id, "decision": choice} for c, choice in zip(pause.calls, choices, strict=True)]
