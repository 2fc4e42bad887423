"""A model that writes when the test says so, and what a reader makes of events."""

import asyncio
from collections import defaultdict

from tests.support.panel import says, table

SOLO = table(seats=["ann"], name="solo", routing=False, vote="number")


class Pen:
    """A seat that streams each piece as the test gives it."""

    def __init__(self):
        self._pieces = asyncio.Queue()

    def write(self, *pieces):
        for piece in pieces:
            self._pieces.put_nowait(piece)

    def finish(self, piece=""):
        self.write(says(1, piece), None)

    async def __call__(self, request):
        text = ""
        while (piece := await self._pieces.get()) is not None:
            if isinstance(piece, Exception):
                raise piece
            request.on_text(piece)
            text += piece
        return text


async def up_to(events, kind):
    seen = [await anext(events)]
    while seen[-1].type != kind:
        seen.append(await anext(events))
    return seen


def of(events, kind):
    return [event for event in events if event.type == kind]


def texts(events):
    """What a screen shows that appends each delta, and drops what is discarded."""
    shown = defaultdict(str)
    for event in events:
        if event.type == "turn.delta":
            assert event.data["offset"] == len(shown[event.data["message_id"]])
            shown[event.data["message_id"]] += event.data["text"]
        elif event.type == "turn.discarded":
            shown.pop(event.data["message_id"], None)
    return list(shown.values())


def said(events):
    return [(event.data["kind"], event.data["text"]) for event in of(events, "message.completed")]


def numbers(events):
    return [event.seq for event in events if event.seq]
