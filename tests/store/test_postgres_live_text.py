"""A worker in another process speaks as the test tells it to, and a reader here follows the run."""

import asyncio
import os
import signal
from contextlib import aclosing

import pytest

from roundtable import Roundtable
from roundtable.runtime.live import relay
from tests.support.databases import hang_up
from tests.support.panel import Panel, says, table
from tests.support.processes import CONTEXT, spawn

pytestmark = pytest.mark.databases("postgres")

LONG = " " + " ".join(f"🎉é{number}" for number in range(3000)) + "."


async def work(db, line):
    async def speak(request):
        text = ""
        while piece := await asyncio.to_thread(line.recv):
            request.on_text(piece)
            text += piece
            await asyncio.sleep(0.06)  # Deltas are gathered for a moment before they go out.
            line.send("said")
        return says(1, text)

    async with Roundtable(db, models={"main": Panel(ann=speak)}) as rt:
        await rt.work()


class Speaker:
    def __init__(self, line):
        self._line, self.text = line, ""

    async def say(self, piece):
        self.text += piece
        self._line.send(piece)
        await asyncio.to_thread(self._line.recv)

    def finish(self):
        self._line.send(None)


class Reader:
    def __init__(self, events):
        self._events, self.text = events, ""

    async def reach(self, text):
        while self.text != text:
            event = await anext(self._events)
            if event.type == "turn.delta":
                assert event.data["offset"] == len(self.text)
                self.text += event.data["text"]
                assert text.startswith(self.text)

    async def rest(self):
        return [event async for event in self._events]


@pytest.fixture
def speaker(db):
    ours, theirs = CONTEXT.Pipe()
    worker = spawn(work, db, theirs)
    theirs.close()
    yield Speaker(ours)
    os.kill(worker.pid, signal.SIGKILL)
    worker.join()


@pytest.fixture
async def reader(open_rt, monkeypatch):
    monkeypatch.setattr(relay, "LOOK_SECONDS", 3600)  # So that all news must come by NOTIFY.
    rt = await open_rt(drive=False)
    run = await rt.start(table(seats=["ann"], routing=False, vote="number"), "Go")
    async with aclosing(rt.events(run.id, follow=True)) as events:
        yield Reader(events)


async def assert_it_ends_well(speaker, reader):
    speaker.finish()
    rest = await reader.rest()
    assert [event.data["text"] for event in rest if event.type == "turn.completed"] == [speaker.text]
    assert "turn.delta" not in [event.type for event in rest]
    assert rest[-1].type == "run.succeeded"


async def test_short_and_long_text_arrives_as_it_is_written(speaker, reader):
    for piece in ("Café 🎉 first.", " Second.", LONG, " Last."):
        await asyncio.gather(reader.reach(speaker.text + piece), speaker.say(piece))
    await assert_it_ends_well(speaker, reader)


async def test_a_reader_who_joins_mid_turn_gets_the_text_so_far(speaker, reader):
    await speaker.say("Before." + LONG)
    await reader.reach(speaker.text)
    await speaker.say(" After.")
    await reader.reach(speaker.text)
    await assert_it_ends_well(speaker, reader)


async def test_text_written_while_the_connections_were_down_arrives_after_all(speaker, reader, db):
    await speaker.say("Before.")
    await reader.reach(speaker.text)
    hang_up(db)
    for piece in (" Meanwhile.", " After."):
        await speaker.say(piece)
        await reader.reach(speaker.text)
    await assert_it_ends_well(speaker, reader)


async def test_other_notices_on_the_channel_do_no_harm(speaker, reader, sql, caplog):
    await speaker.say("Before.")
    await reader.reach(speaker.text)
    for payload in ("", "hello", "x 0 1 7", "x 0 9 [[", "x 0 3 [7]", 'x 0 14 [["stored",7]]'):
        sql("SELECT pg_notify('roundtable', ?)", payload)
    await speaker.say(" After.")
    await reader.reach(speaker.text)
    await assert_it_ends_well(speaker, reader)
    assert caplog.records == []
