"""Turning a watch into events: stored and live ones in the order that they happened, and no text twice."""

from collections import deque
from collections.abc import AsyncIterator, Callable
from datetime import UTC, datetime

from roundtable.domain.events import Event
from roundtable.runtime.live.hub import Hub, Watch

# Gives the stored events above the first number, up to the second.
Read = Callable[[int, int], AsyncIterator[Event]]

_ENDS = ("turn.completed", "turn.failed", "turn.discarded")
_ENDED_KEPT = 256


class EventReader:
    """One reader's events. With `run_id`, the live ones of the session's other runs are left out."""

    def __init__(self, hub: Hub, watch: Watch, read: Read, after: int, run_id: str | None) -> None:
        self.after = after
        self._hub = hub
        self._watch = watch
        self._read = read
        self._run_id = run_id
        # How much of each open message the reader has, and those of which it lacks a part that has been asked for.
        self._shown: dict[str, int] = {}
        self._asked: set[str] = set()
        self._ended: deque[str] = deque(maxlen=_ENDED_KEPT)

    async def unread(self) -> AsyncIterator[Event]:
        """All that has come so far. When it ends, the watch's `changed` is clear until there is more."""
        watch = self._watch
        while watch.unread:
            item = watch.unread.popleft()
            if isinstance(item, int):
                async for event in self.stored(item):
                    yield event
            elif self._run_id in (None, item.run_id):
                if watch.has_gap:
                    watch.has_gap = False
                    yield gap(item.session_id, item.run_id, "slow_reader")
                if live := self._new_part(item):
                    yield live
        watch.changed.clear()

    async def stored(self, until: int) -> AsyncIterator[Event]:
        async for event in self._read(self.after, until):
            self._note_end(event)
            self.after = event.seq or self.after
            yield event
        self.after = max(self.after, until)

    def _new_part(self, event: Event) -> Event | None:
        if event.type != "turn.delta":
            self._note_end(event)
            return event
        message_id = event.data["message_id"]
        offset = event.data["offset"]
        text = event.data["text"]
        has = self._shown.get(message_id, 0)
        if message_id in self._ended or offset + len(text) <= has:
            return None
        if offset > has:
            self._ask_again(message_id)
            return None
        self._shown[message_id] = offset + len(text)
        self._asked.discard(message_id)
        if offset == has:
            return event
        return event.model_copy(update={"data": event.data | {"offset": has, "text": text[has - offset :]}})

    def _ask_again(self, message_id: str) -> None:
        if message_id not in self._asked:
            self._asked.add(message_id)
            self._hub.ask_for_text(self._watch.session_pk)

    def _note_end(self, event: Event) -> None:
        if event.type in _ENDS and (message_id := event.data.get("message_id")):
            self._ended.append(message_id)
            self._shown.pop(message_id, None)
            self._asked.discard(message_id)


def gap(session_id: str, run_id: str, reason: str, **more: int) -> Event:
    at = datetime.now(UTC)
    data = {"reason": reason, **more}
    return Event(seq=None, type="stream.gap", session_id=session_id, run_id=run_id, at=at, data=data)
