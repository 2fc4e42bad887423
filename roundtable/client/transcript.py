"""What a subscriber has been shown, and so what is new in an event or a snapshot. It does no I/O."""

from datetime import UTC, datetime

from roundtable.client.drafts import Drafts, derived, mismatch, overflow
from roundtable.domain.errors import RoundtableError
from roundtable.domain.events import Event
from roundtable.domain.runs import ASKED, Pause
from roundtable.domain.sessions import Message, Session, message_of

MAX_REMEMBERED = 100_000

_OPENINGS = ("clarification.required", "approval.required")
_CLOSINGS = ("pause.answered", "pause.closed")


class Transcript:
    def __init__(self, cursor: int) -> None:
        self.cursor = cursor
        self._drafts = Drafts()
        # The length and the hash of each finished message.
        self._finished: dict[str, tuple[int, int]] = {}
        # Each pause's opening, or None once it has closed.
        self._pauses: dict[str, Event | None] = {}

    def has_gap_before(self, event: Event) -> bool:
        """Whether something was lost, that only a snapshot can bring."""
        if event.type == "turn.delta":
            return event.data["message_id"] not in self._finished and self._drafts.leaves_hole(event)
        return event.type == "stream.gap" or (event.seq or 0) > self.cursor + 1

    def see(self, event: Event, task: str = "") -> list[Event]:
        """What to show for an event. A `run.queued` needs its run's `task`."""
        if event.seq is None:
            return [] if event.data.get("message_id") in self._finished else self._drafts.see(event)
        if event.seq <= self.cursor:
            return []
        self.cursor = event.seq
        if event.type in _OPENINGS:
            return self._open(event)
        if event.type in _CLOSINGS:
            self._remember_pause(event.data["pause_id"], None)
        if event.type == "run.cancelled" and not event.scope:
            return [*self._cut(event.run_id, event.seq), event]
        if not (message := message_of(event, task)):
            # A direct answer is streamed as the manager's turn, which is no message. It comes as the run's answer.
            stray = [key for key in self._drafts.open if key == event.data.get("message_id")]
            return [*map(self._drafts.discard, stray), *self._drafts.see(event)]
        return [*self._drafts.outdated_by(event), *self._complete(message, event), event]

    def questions(self, snapshot: Session) -> list[Event]:
        """Its open pauses that have not been shown."""
        return [event for pause in snapshot.pauses for event in self._open(_opening(pause, snapshot))]

    def recover(self, snapshot: Session) -> list[Event]:
        """What a settled snapshot adds, and then a `stream.reset`."""
        self._check(snapshot)
        shown = []
        for message in snapshot.messages:
            is_new = message.seq > self.cursor or message.id in self._drafts.open
            if is_new and message.id not in self._finished:
                place = message.model_dump(include={"run_id", "scope", "agent_id"})
                shown += self._complete(message, _in(snapshot, "", **place))
        for run in snapshot.runs:
            shown += self._cut(run.id, run.last_seq) if run.status == "cancelled" else []
        shown += [self._drafts.discard(message_id) for message_id in list(self._drafts.open)]
        shown += [*self._closed_by(snapshot), *self.questions(snapshot)]
        changed = [run for run in snapshot.runs if run.last_seq > self.cursor]
        data = {"cursor": snapshot.cursor, "runs": [run.model_dump(mode="json") for run in changed]}
        self.cursor = snapshot.cursor
        return [*shown, _in(snapshot, "stream.reset", run_id=changed[-1].id if changed else "", data=data)]

    def _check(self, snapshot: Session) -> None:
        if snapshot.cursor < self.cursor:
            raise mismatch(f"the session ends at event {snapshot.cursor}, and event {self.cursor} was shown")
        if len({message.id for message in snapshot.messages}) < len(snapshot.messages):
            raise mismatch("its snapshot repeats a message id")
        for message in snapshot.messages:
            length, digest = self._finished.get(message.id, (0, hash("")))
            if hash(message.text[:length]) != digest:
                raise mismatch(f"message {message.id} does not go on from the text that was shown")
        if snapshot.has_earlier and all(message.seq > self.cursor + 1 for message in snapshot.messages):
            cause = "More runs were missed than a snapshot holds. Subscribe again, with after=0 for all of them."
            raise RoundtableError(cause, code="stream_lost")

    def _complete(self, message: Message, origin: Event) -> list[Event]:
        if message.id in self._finished:
            raise mismatch(f"message {message.id} ended twice")
        self._check_room()
        rest = self._drafts.finish(message.id, message.text, origin) if message.kind == "turn" else []
        self._finished[message.id] = len(message.text), hash(message.text)
        return [*rest, derived(origin, "message.completed", message.model_dump(), agent_id=message.agent_id)]

    def _cut(self, run_id: str, seq: int) -> list[Event]:
        """Finish the messages of a cancelled run, as far as they came."""
        shown = []
        for message_id in self._drafts.of_run(run_id):
            draft = self._drafts.open[message_id]
            place = draft.origin.model_dump(include={"run_id", "scope", "agent_id"})
            message = Message(id=message_id, kind="turn", seq=seq, text=draft.text, cut_off=True, **place)
            shown += self._complete(message, draft.origin)
        return shown

    def _open(self, opening: Event) -> list[Event]:
        if opening.data["pause_id"] in self._pauses:
            return []
        self._remember_pause(opening.data["pause_id"], opening.model_copy(update={"data": {}}))
        return [opening]

    def _closed_by(self, snapshot: Session) -> list[Event]:
        still_open = {pause.id for pause in snapshot.pauses}
        closed = {key: opening for key, opening in self._pauses.items() if opening and key not in still_open}
        self._pauses |= dict.fromkeys(closed)
        return [derived(opening, "pause.closed", {"pause_id": key, "status": None}) for key, opening in closed.items()]

    def _remember_pause(self, pause_id: str, opening: Event | None) -> None:
        if pause_id not in self._pauses:
            self._check_room()
        self._pauses[pause_id] = opening

    def _check_room(self) -> None:
        """Fail when too much is remembered, since what is forgotten could be shown twice."""
        if len(self._finished) + len(self._pauses) >= MAX_REMEMBERED:
            raise overflow(f"{MAX_REMEMBERED:,} messages and pauses")


def _opening(pause: Pause, snapshot: Session) -> Event:
    data = {"pause_id": pause.id, **pause.model_dump(mode="json", include={"kind", *ASKED, "expires_at"})}
    kind = "approval.required" if pause.kind in ("approval", "unknown_outcome") else "clarification.required"
    return _in(snapshot, kind, run_id=pause.run_id, scope=pause.scope, agent_id=pause.agent_id, data=data)


def _in(snapshot: Session, kind: str, **fields: object) -> Event:
    return Event.model_validate(
        {"seq": None, "type": kind, "session_id": snapshot.id, "at": datetime.now(UTC)} | fields
    )
