"""What is going on in a run right now, worked out from its events."""

from dataclasses import dataclass, field
from typing import Literal

from rich.filesize import decimal

from roundtable.cli.views.calls import brief_call, call_outcome
from roundtable.cli.views.narration import what_happened
from roundtable.domain.events import Event
from roundtable.domain.runs import Usage
from roundtable.report.wording import LOADING, speaker

State = Literal["waiting", "working", "retrying", "paused", "done", "absent"]

_ENDS_A_STAGE = {
    *("intent.routed", "validation.passed", "validation.failed"),
    *("run.succeeded", "run.failed", "run.cancelled"),
}
_ENDS_A_CALL = {"step.completed", "step.failed", "turn.completed", "turn.failed"}


@dataclass(slots=True)
class Turn:
    """An agent's turn as it goes on. `label` is the agent's name, or what a step of a turn did."""

    label: str
    state: State = "waiting"
    text: str = ""
    # The agent's position once it is done, and otherwise what went wrong.
    remark: str = ""
    # Its tool calls by id, and by key the turns of the table that sits at this seat.
    steps: dict[str, "Turn"] = field(default_factory=dict)

    @property
    def is_over(self) -> bool:
        return self.state in ("done", "absent")

    @property
    def unrecorded_bytes(self) -> int:
        if self.is_over:
            return 0
        return len(self.text.encode(errors="replace")) + sum(step.unrecorded_bytes for step in self.steps.values())

    def take(self, event: Event) -> None:
        if event.type in ("clarification.required", "approval.required"):
            self.state = "paused"
        elif event.type in ("tool.started", "tool.completed"):
            self._take_call(event)
        elif not event.scope and event.data.get("stage") == "position":
            self._become("done", self.text, event.data.get("position"))
        elif not event.scope:
            self._take_own(event)
        elif event.type.startswith("turn."):
            self._take_inner(event)

    def _take_own(self, event: Event) -> None:
        data = event.data
        match event.type:
            case "turn.started":
                self._become("working")
            case "turn.delta":
                self._become("working", self.text[: data["offset"]] + data["text"])
            case "turn.discarded":
                self._become("retrying" if data["reason"] else "working", remark=data["reason"])
            case "turn.completed":
                # A ranking names drafts by labels that only its writer saw.
                self._become("done", data["text"], data["position"] if data["stage"] == "seat_round" else None)
            case "turn.failed":
                self._become("absent", remark=data["message"])

    def _take_call(self, event: Event) -> None:
        call = event.data
        who = f"{_inner_name(event)} " if event.scope else ""
        self._become("working", self.text)
        if event.type == "tool.started":
            self.steps[call["call_id"]] = Turn(who + brief_call(call), "working")
        elif call["status"] == "ok":
            self.steps.setdefault(call["call_id"], Turn(who + call["tool"])).state = "done"
        else:
            # A call in doubt may have taken effect, so it must not look like one that failed.
            state: State = "paused" if call["status"] == "unknown" else "absent"
            self.steps[call["call_id"]] = Turn(f"{who}{call['tool']} {call_outcome(call)}", state)

    def _take_inner(self, event: Event) -> None:
        key = event.data["turn"]
        step = self.steps.setdefault(key, Turn(_inner_name(event), "working"))
        step._take_own(event)
        if step.is_over:
            del self.steps[key]  # It goes after the calls that it made.
            self.steps[key] = Turn(f"{_inner_name(event)} {what_happened(event) or 'decided'}", step.state)

    def _become(self, state: State, text: str = "", remark: str | None = None) -> None:
        self.state = state
        self.text = text
        self.remark = remark or ""


def _inner_name(event: Event) -> str:
    return speaker(event.scope[1:], event.agent_id)


@dataclass(frozen=True, slots=True)
class Loading:
    model: str
    step: str
    done: int | None
    total: int | None

    @property
    def title(self) -> str:
        return f"{LOADING.get(self.step, self.step)} {self.model}"

    @property
    def size(self) -> str:
        return f" of {decimal(self.total)}" if self.step == "download" and self.total else ""


@dataclass(slots=True)
class Stage:
    """The turns that are made together: a round, a ranking, or the one turn of the manager or the chair."""

    name: str
    round: int
    turns: dict[str, Turn] = field(default_factory=dict)

    @property
    def paused(self) -> list[Turn]:
        return [turn for turn in self.turns.values() if turn.state == "paused"]


@dataclass(slots=True)
class Activity:
    stage: Stage | None = None
    loading: dict[str, Loading] = field(default_factory=dict)
    recorded: Usage = field(default_factory=Usage)
    # What is being done before there is a run.
    preparation: str | None = None

    @property
    def usage(self) -> Usage:
        """What is recorded, and a guess of four bytes a token for what is being written."""
        turns = self.stage.turns.values() if self.stage else ()
        tokens = sum(turn.unrecorded_bytes for turn in turns) // 4
        # Before the first call is recorded, nothing says whether the model has a price.
        cost = 0.0 if self.recorded.model_calls else None
        return self.recorded + Usage(output_tokens=tokens, estimated=tokens > 0, cost_usd=cost)

    def apply(self, event: Event) -> Stage | None:
        """Take the event in, and return the stage that it ends, if any."""
        # A table at a seat has rounds and a chair of its own. Here they are just that seat's steps.
        finished = None if event.scope else self._proceed(event)
        if event.type in ("turn.completed", "turn.failed"):
            self.recorded += Usage(**event.data["usage"])
        if event.type.startswith("turn."):
            self.loading.clear()
        if self.stage is None or self._ends_call_of_flow(event):
            return finished
        if event.type == "run.resumed":
            for turn in self.stage.paused:
                turn.state = "working"
        elif seat := (event.scope[0] if event.scope else event.agent_id):
            if event.type.startswith("turn."):
                self.stage.turns.setdefault(seat, Turn(seat))
            if seat in self.stage.turns:
                self.stage.turns[seat].take(event)
        return finished

    def end_stage(self) -> Stage | None:
        finished = self.stage
        self.stage = None
        return finished

    def _ends_call_of_flow(self, event: Event) -> bool:
        """Drop a flow's call once it has ended. It gets a line of its own, and a flow may make thousands."""
        if not (self.stage and self.stage.name == "flow" and event.type in _ENDS_A_CALL and not event.scope):
            return False
        self.stage.turns.pop(event.data.get("step") or event.agent_id or "", None)
        return True

    def _proceed(self, event: Event) -> Stage | None:
        data = event.data
        finished = None
        # A paused turn is not announced again, even after its question expired, so its stage must stay.
        if event.type in _ENDS_A_STAGE and not (self.stage and self.stage.paused):
            finished = self.end_stage()
        elif event.type == "step.started":
            self.stage = self.stage or Stage("flow", 0)
            self.stage.turns[data["step"]] = Turn(data["step"], "working")
        elif event.type == "round.started":
            finished = self.end_stage()
            self.stage = Stage("seat_round", data["round"], {seat: Turn(seat) for seat in data["seats"]})
        elif event.type == "seats.spared" and self.stage:
            self.stage.turns = {seat: turn for seat, turn in self.stage.turns.items() if seat not in data["seats"]}
            finished = self.end_stage()
        # A seat is asked for its position within its round.
        elif event.type == "turn.started" and data["stage"] != "position":
            if self.stage and (self.stage.name, self.stage.round) != (data["stage"], data["round"]):
                finished = self.end_stage()
            self.stage = self.stage or Stage(data["stage"], data["round"])
        return finished
