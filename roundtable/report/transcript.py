"""A run's events as a conversation: tool calls within their turn, and a nested table in one piece."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from roundtable.domain.events import Event
from roundtable.domain.runs import Citation
from roundtable.domain.text import excerpt
from roundtable.report.wording import ACTIONS, CUT_OFF, PAUSES, Description, Tone, choices, describe
from roundtable.workflow.state import POSITION, SEAT_ROUND

Data = dict[str, Any]

_STEP_CHARS = 1_000


@dataclass(slots=True)
class Call:
    tool: str
    arguments: Any = None
    status: str = "unfinished"
    result: str | None = None


@dataclass(slots=True)
class Entry:
    """One item of a transcript. `detail` is plain text, and `prose` is a model's Markdown."""

    kind: Literal["round", "turn", "question", "table"] | Tone
    who: str = ""
    headline: str = ""
    detail: str = ""
    prose: str = ""
    position: str | None = None
    # The model that spoke, or the person who answered.
    hint: str | None = None
    calls: list[Call] = field(default_factory=list)
    inner: list["Entry"] = field(default_factory=list)
    # Checked quotes, among them those in `prose`.
    citations: Sequence[Citation] = ()


def transcript_of(events: Sequence[Event], quotes: Sequence[Citation] = ()) -> list[Entry]:
    transcript = _TableTranscript(0, quotes)
    for event in events:
        transcript.take(event)
    return transcript.close()


class _TableTranscript:
    """One table's entries. Seats work at once, so what belongs to a turn is held until the turn ends."""

    def __init__(self, depth: int, quotes: Sequence[Citation]) -> None:
        self._quotes = quotes
        self._depth = depth
        self._entries: list[Entry] = []
        self._calls: dict[str, dict[str, Call]] = {}
        self._tables: dict[str, _TableTranscript] = {}

    def take(self, event: Event) -> None:
        who = event.agent_id or ""
        data = event.data
        if len(event.scope) > self._depth:
            self._tables.setdefault(event.scope[self._depth], _TableTranscript(self._depth + 1, self._quotes)).take(
                event
            )
        elif event.type in ("tool.started", "tool.completed"):
            call = self._calls.setdefault(who, {}).setdefault(data["call_id"], Call(data["tool"]))
            call.arguments = data.get("arguments", call.arguments)
            call.status = data.get("status", call.status)
            call.result = data.get("result")
        elif event.type == "turn.completed" and data["stage"] == POSITION:
            draft = next(one for one in reversed(self._entries) if (one.kind, one.who) == ("turn", who))
            draft.position = data["position"]
            draft.detail = f"{draft.detail} It was then asked for its position.".lstrip()
        elif event.type == "turn.completed":
            self._end_turn(_turn(who, data))
        elif event.type in ("step.completed", "step.failed") and (said := describe(event)):
            self._end_table(data["step"])
            self._entries.append(Entry(said.tone, "", said.headline, excerpt(said.detail, _STEP_CHARS)))
        elif event.type in ("clarification.required", "approval.required"):
            self._entries.append(_question(who, data))
        elif said := describe(event):
            add = self._end_turn if event.type == "turn.failed" else self._entries.append
            add(_described(event, said))

    def close(self) -> list[Entry]:
        for who in dict.fromkeys([*self._tables, *self._calls]):
            self._end_turn(Entry("turn", who, "has not finished its turn"))
        # The manager's decisions and repairs of data are JSON, and show no text.
        return [one for one in self._entries if one.kind != "turn" or one.prose or one.calls or one.position]

    def _end_table(self, name: str) -> None:
        if table := self._tables.pop(name, None):
            self._entries.append(Entry("table", name, inner=table.close()))

    def _end_turn(self, turn: Entry) -> None:
        self._end_table(turn.who)
        turn.citations = self._quotes
        turn.calls = list(self._calls.pop(turn.who, {}).values())
        self._entries.append(turn)


def _turn(who: str, data: Data) -> Entry:
    return Entry(
        "turn",
        who,
        ACTIONS.get(data["stage"], ""),
        detail=CUT_OFF if data["cut_off"] else "",
        prose=data["text"],
        position=data["position"] if data["stage"] == SEAT_ROUND else None,
        hint=data["model"],
    )


def _question(who: str, data: Data) -> Entry:
    offered = (f"{fact.label}: {fact}" for fact in choices(data["options"], data["assumption"]))
    lines = [data["question"], *offered]
    if data["kind"] == "clarification":
        return Entry("question", who, PAUSES["clarification"], prose="\n\n".join(lines))
    calls = [Call(call["tool"], call["arguments"], "proposed", call["diff"]) for call in data["calls"]]
    return Entry("question", who, PAUSES.get(data["kind"], "asks"), "\n".join(lines), calls=calls)


def _described(event: Event, said: Description) -> Entry:
    if event.type == "round.started":
        return Entry("round", "", said.headline, said.detail)
    who = "" if event.type == "pause.closed" else event.agent_id or ""
    person = event.data.get("answered_by")
    return Entry(said.tone, who, said.headline, said.detail, hint=person and f"by {person}")
