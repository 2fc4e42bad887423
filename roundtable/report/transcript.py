"""A run's events as a conversation: tool calls within their turn, and a nested table in one piece."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from roundtable.domain.events import Event
from roundtable.report.wording import DEEDS, OVERRULED, PAUSES, as_json, routed
from roundtable.workflow.state import SEAT_ROUND

Data = dict[str, Any]


@dataclass(slots=True)
class Call:
    tool: str
    arguments: Any = None
    status: str = "unfinished"
    result: str | None = None


@dataclass(slots=True)
class Entry:
    """`detail` is plain text, and `prose` is a model's Markdown."""

    kind: Literal["round", "turn", "note", "question", "person", "trouble", "table"]
    who: str = ""
    deed: str = ""
    detail: str = ""
    prose: str = ""
    position: str | None = None
    model: str | None = None
    calls: list[Call] = field(default_factory=list)
    inner: list["Entry"] = field(default_factory=list)


def transcript_of(events: Sequence[Event]) -> list[Entry]:
    minutes = _Minutes(depth=0)
    for event in events:
        minutes.take(event)
    return minutes.close()


class _Minutes:
    """One table's entries. Seats work at once, so what belongs to a turn is held until the turn ends."""

    def __init__(self, depth: int) -> None:
        self._depth = depth
        self._entries: list[Entry] = []
        self._calls: dict[str, dict[str, Call]] = {}
        self._tables: dict[str, _Minutes] = {}

    def take(self, event: Event) -> None:
        who, data = event.agent_id or "", event.data
        if len(event.scope) > self._depth:
            self._tables.setdefault(event.scope[self._depth], _Minutes(self._depth + 1)).take(event)
        elif event.type in ("tool.started", "tool.completed"):
            call = self._calls.setdefault(who, {}).setdefault(data["call_id"], Call(data["tool"]))
            call.arguments = data.get("arguments", call.arguments)
            call.status, call.result = data.get("status", call.status), data.get("result")
        elif event.type in ("turn.completed", "turn.failed"):
            self._end_turn(_turn(who, data) if event.type == "turn.completed" else _failure(who, data))
        elif tell := _TELLERS.get(event.type):
            self._entries.append(tell(who, data))

    def close(self) -> list[Entry]:
        for who in dict.fromkeys([*self._tables, *self._calls]):
            self._end_turn(Entry("turn", who, "has not finished its turn"))
        # The manager's decisions and repairs of data are JSON, and show no text.
        return [one for one in self._entries if one.kind != "turn" or one.prose or one.calls or one.position]

    def _end_turn(self, turn: Entry) -> None:
        if table := self._tables.pop(turn.who, None):
            self._entries.append(Entry("table", turn.who, inner=table.close()))
        turn.calls = list(self._calls.pop(turn.who, {}).values())
        self._entries.append(turn)


def _turn(who: str, data: Data) -> Entry:
    return Entry(
        "turn",
        who,
        DEEDS.get(data["stage"], ""),
        detail="The reply was cut off at its token limit." if data["cut_off"] else "",
        prose=data["text"],
        position=data["position"] if data["stage"] == SEAT_ROUND else None,
        model=data["model"],
    )


def _failure(who: str, data: Data) -> Entry:
    return Entry("trouble", who, "is absent" if data["stage"] == SEAT_ROUND else "failed", data["message"])


def _round(who: str, data: Data) -> Entry:
    manner = ", one after another" if data["execution_mode"] == "sequential" else ""
    return Entry("round", deed=f"Round {data['round']}", detail=", ".join(data["seats"]) + manner)


def _routing(who: str, data: Data) -> Entry:
    deed = routed(data["route"], data["source"])
    return Entry("note", who, deed + OVERRULED.get(data["source"], ""), data["reason"] or "")


def _question(who: str, data: Data) -> Entry:
    lines = [data["question"]]
    if data["options"]:
        lines.append(f"Options: {', '.join(data['options'])}")
    if data["assumption"]:
        lines.append(f"Without an answer: {data['assumption']}")
    calls = [Call(call["tool"], call["arguments"], "proposed", call["diff"]) for call in data["calls"]]
    return Entry("question", who, PAUSES.get(data["kind"], "asks"), "\n".join(lines), calls=calls)


def _answer(who: str, data: Data) -> Entry:
    person = data["answered_by"] or "The user"
    if data["decisions"]:
        rulings = (": ".join(filter(None, [one["decision"], one["reason"]])) for one in data["decisions"])
        return Entry("person", person, f"decides for {who}", "\n".join(rulings))
    if data["action"] == "decline":
        return Entry("person", person, f"lets {who} go on without an answer")
    said = [data["answer"], data["data"] and as_json(data["data"])]
    return Entry("person", person, f"answers {who}", "\n".join(filter(None, said)))


_TELLERS: dict[str, Callable[[str, Data], Entry]] = {
    "round.started": _round,
    "intent.routed": _routing,
    "clarification.required": _question,
    "approval.required": _question,
    "pause.answered": _answer,
    "pause.closed": lambda who, data: Entry("note", deed=f"The question closed unanswered ({data['status']})"),
    "direct.skipped": lambda who, data: Entry("note", deed="A direct answer could not serve, so every seat is asked"),
    "validation.failed": lambda who, data: Entry("trouble", "", "The result failed its checks", data["reason"]),
    "run.interjected": lambda who, data: Entry("person", "The user", "adds a note", data["text"]),
    "run.recovered": lambda who, data: Entry("note", deed="The run went on after an interruption"),
    "run.retrying": lambda who, data: Entry("trouble", "", f"An attempt failed ({data['code']})", data["message"]),
    "session.escalated": lambda who, data: Entry("note", deed="After a direct answer, the session goes to the panel"),
    "run.failed": lambda who, data: Entry("trouble", "", f"The run failed ({data['code']})", data["message"]),
    "run.cancelled": lambda who, data: Entry("trouble", deed="The run was cancelled"),
}
