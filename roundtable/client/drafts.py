"""The messages that are being written. Whatever a connection repeats or loses, each one's deltas add up to its text."""

from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from roundtable.domain.errors import RoundtableError
from roundtable.domain.events import Event

MAX_DRAFTS = 10_000
MAX_CHARS = 20_000_000

_ENDS = ("turn.completed", "turn.failed")
_STOPS = ("run.waiting", "run.failed", "run.succeeded")


@dataclass(slots=True)
class Draft:
    # Any event of its turn. It says whose the message is.
    origin: Event
    text: str = ""


class Drafts:
    """The unfinished messages of a stream. Each method returns the events to show, and does no I/O."""

    def __init__(self) -> None:
        self.open: dict[str, Draft] = {}
        self._chars = 0

    def see(self, event: Event) -> list[Event]:
        """The event, after any that it shows to have been missed. A delta is cut to its new part."""
        if event.type == "turn.delta":
            return [] if self.leaves_hole(event) else [*self.outdated_by(event), *self._new_part(event)]
        missed = self.outdated_by(event)
        if (message_id := event.data.get("message_id")) in self.open:
            if event.type == "turn.completed":
                missed += self.finish(message_id, event.data["text"], event)
            elif event.type == "turn.failed":
                missed.append(self.discard(message_id))
            elif event.type == "turn.discarded":
                self.close(message_id)
        return [*missed, event]

    def outdated_by(self, event: Event) -> list[Event]:
        """Discards that were lost with a connection. A turn has one message at a time, and a stopped run has none."""
        stale = []
        kept = event.data.get("message_id")
        if event.type in _STOPS and not event.scope:
            stale = self.of_run(event.run_id)
        elif event.type in _ENDS or (event.type == "turn.delta" and kept not in self.open):
            turn = _turn_of(event)
            stale = [key for key, draft in self.open.items() if key != kept and _turn_of(draft.origin) == turn]
        return [self.discard(message_id) for message_id in stale]

    def leaves_hole(self, delta: Event) -> bool:
        draft = self.open.get(delta.data["message_id"])
        return bool(delta.data["offset"] > (len(draft.text) if draft else 0))

    def of_run(self, run_id: str) -> list[str]:
        return [message_id for message_id, draft in self.open.items() if draft.origin.run_id == run_id]

    def finish(self, message_id: str, text: str, origin: Event) -> list[Event]:
        """The end of `text` that has not been shown."""
        draft = self.close(message_id) if message_id in self.open else Draft(origin)
        if not text.startswith(draft.text):
            raise mismatch(f"message {message_id} does not go on from the text that was shown")
        rest = text[len(draft.text) :]
        return [_about(draft, "turn.delta", message_id, offset=len(draft.text), text=rest)] if rest else []

    def discard(self, message_id: str) -> Event:
        return _about(self.close(message_id), "turn.discarded", message_id, reason=None)

    def close(self, message_id: str) -> Draft:
        draft = self.open.pop(message_id)
        self._chars -= len(draft.text)
        return draft

    def _new_part(self, event: Event) -> list[Event]:
        message_id, offset, text = itemgetter("message_id", "offset", "text")(event.data)
        draft = self.open.setdefault(message_id, Draft(event))
        has = len(draft.text)
        if not draft.text.startswith(text[: has - offset], offset):
            raise mismatch(f"a part of message {message_id} came again with other text")
        draft.text += (new := text[has - offset :])
        self._chars += len(new)
        if len(self.open) > MAX_DRAFTS or self._chars > MAX_CHARS:
            raise overflow(f"{MAX_DRAFTS:,} unfinished messages, of {MAX_CHARS:,} characters in all")
        return [event.model_copy(update={"data": event.data | {"offset": has, "text": new}})] if new else []


def derived(origin: Event, kind: str, data: dict[str, Any], **place: Any) -> Event:
    """An event that the client makes. Like all that is not stored, it has no `seq`."""
    return origin.model_copy(update={"seq": None, "type": kind, "data": data, **place})


def mismatch(cause: str) -> RoundtableError:
    return RoundtableError(
        f"The server contradicts what it sent before: {cause}. Start afresh.", code="stream_mismatch"
    )


def overflow(bound: str) -> RoundtableError:
    return RoundtableError(f"A reader keeps track of at most {bound}. Start afresh.", code="stream_overflow")


def _about(draft: Draft, kind: str, message_id: str, **data: Any) -> Event:
    return derived(draft.origin, kind, {"turn": draft.origin.data.get("turn"), "message_id": message_id, **data})


def _turn_of(event: Event) -> tuple[object, ...]:
    return event.run_id, event.scope, event.agent_id, event.data.get("turn")
