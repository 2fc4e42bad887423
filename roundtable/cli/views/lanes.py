"""One agent's turn as it goes on, worked out from its events."""

from dataclasses import dataclass, field
from typing import Literal

from roundtable.cli.views.calls import ending, glimpse
from roundtable.cli.views.narration import what_happened
from roundtable.domain.events import Event
from roundtable.report.wording import speaker

State = Literal["waiting", "working", "retrying", "paused", "done", "absent"]


@dataclass(slots=True)
class Deed:
    """A step within a turn: a tool call, or a turn at the table that sits at this seat."""

    state: State
    words: str
    agent: str = ""
    draft: str = ""


@dataclass(slots=True)
class Lane:
    """`remark` is the agent's position once it is done, and otherwise what went wrong."""

    agent: str
    state: State = "waiting"
    text: str = ""
    remark: str = ""
    # By call id, or by the key of an inner turn.
    deeds: dict[str, Deed] = field(default_factory=dict)

    @property
    def is_over(self) -> bool:
        return self.state in ("done", "absent")

    @property
    def unrecorded_bytes(self) -> int:
        drafts = [] if self.is_over else [self.text, *(deed.draft for deed in self.deeds.values())]
        return sum(len(draft.encode(errors="replace")) for draft in drafts)

    def take(self, event: Event) -> None:
        if event.type in ("clarification.required", "approval.required"):
            self.state = "paused"
        elif event.type in ("tool.started", "tool.completed"):
            self._take_call(event)
        elif event.scope:
            self._take_inner(event)
        else:
            self._take_own(event)

    def _take_own(self, event: Event) -> None:
        data = event.data
        match event.type:
            case "turn.started":
                self.state, self.text, self.remark = "working", "", ""
            case "turn.delta":
                self.state, self.text, self.remark = "working", self.text[: data["offset"]] + data["text"], ""
            case "turn.discarded":
                self.state = "retrying" if data["reason"] else "working"
                self.text, self.remark = "", data["reason"] or ""
            case "turn.completed":
                # A ballot names drafts by labels that only its writer saw.
                position = data["position"] if data["stage"] == "seat_round" else None
                self.state, self.text, self.remark = "done", data["text"], position or ""
            case "turn.failed":
                self.state, self.text, self.remark = "absent", "", data["message"]

    def _take_call(self, event: Event) -> None:
        data, who = event.data, f"{_inner_name(event)} " if event.scope else ""
        self.state, self.remark = "working", ""
        if event.type == "tool.started":
            self.deeds[data["call_id"]] = Deed("working", who + glimpse(data))
        elif data["status"] == "ok":
            self.deeds.setdefault(data["call_id"], Deed("done", who + data["tool"])).state = "done"
        else:
            # A call in doubt may have taken effect, so it must not look like one that failed.
            state: State = "paused" if data["status"] == "unknown" else "absent"
            self.deeds[data["call_id"]] = Deed(state, f"{who}{data['tool']} {ending(data)}")

    def _take_inner(self, event: Event) -> None:
        data, who = event.data, _inner_name(event)
        if not event.type.startswith("turn."):
            return
        deed = self.deeds.setdefault(data["turn"], Deed("working", who, who))
        if event.type in ("turn.completed", "turn.failed"):
            self.deeds[data["turn"]] = self.deeds.pop(data["turn"])  # After the calls that it made.
        match event.type:
            case "turn.delta":
                deed.state, deed.draft = "working", deed.draft[: data["offset"]] + data["text"]
            case "turn.discarded":
                deed.state, deed.draft = "retrying" if data["reason"] else "working", ""
            case "turn.completed":
                deed.state, deed.words, deed.draft = "done", f"{who} {what_happened(event) or 'decided'}", ""
            case "turn.failed":
                deed.state, deed.words, deed.draft = "absent", f"{who} {what_happened(event)}", ""


def _inner_name(event: Event) -> str:
    return speaker(event.scope[1:], event.agent_id)
