"""What is going on in a run right now, worked out from its events."""

from dataclasses import dataclass, field
from typing import Literal

from rich.filesize import decimal

from roundtable.domain.events import Event
from roundtable.domain.runs import Usage

_STEPS = {"download": "Downloading", "convert": "Converting", "load": "Loading"}
_ADJOURNING = {"intent.routed", "run.waiting", "run.succeeded", "run.failed", "run.cancelled"}


@dataclass(frozen=True, slots=True)
class Loading:
    model: str
    step: str
    done: int | None
    total: int | None

    @property
    def title(self) -> str:
        return f"{_STEPS.get(self.step, self.step)} {self.model}"

    @property
    def size(self) -> str:
        return f" of {decimal(self.total)}" if self.step == "download" and self.total else ""


@dataclass(slots=True)
class Lane:
    """One agent's turn. `remark` is its position once it is done, and otherwise what went wrong."""

    agent: str
    state: Literal["waiting", "working", "retrying", "done", "absent"] = "waiting"
    text: str = ""
    remark: str = ""

    @property
    def is_over(self) -> bool:
        return self.state in ("done", "absent")


@dataclass(slots=True)
class Sitting:
    """The turns that are made together: a round, a ranking, or the one turn of the manager or the chair."""

    stage: str
    round: int
    lanes: dict[str, Lane] = field(default_factory=dict)


@dataclass(slots=True)
class Board:
    sitting: Sitting | None = None
    loading: dict[str, Loading] = field(default_factory=dict)
    recorded: Usage = field(default_factory=Usage)

    @property
    def usage(self) -> Usage:
        """What is recorded, and a guess of four bytes a token for what is being written."""
        lanes = self.sitting.lanes.values() if self.sitting else ()
        tokens = sum(len(lane.text.encode(errors="replace")) for lane in lanes if not lane.is_over) // 4
        # Before the first call is recorded, nothing says whether the model has a price.
        cost = 0.0 if self.recorded.model_calls else None
        return self.recorded + Usage(output_tokens=tokens, estimated=tokens > 0, cost_usd=cost)

    def apply(self, event: Event) -> Sitting | None:
        """Take the event in, and return the sitting that it ends, if any."""
        data, finished = event.data, None
        if event.type in _ADJOURNING:
            return self.adjourn()
        if event.type == "round.started":
            finished = self.adjourn()
            self.sitting = Sitting("seat_round", data["round"], {seat: Lane(seat) for seat in data["seats"]})
        elif event.type == "turn.started":
            if self.sitting and (self.sitting.stage, self.sitting.round) != (data["stage"], data["round"]):
                finished = self.adjourn()
            self.sitting = self.sitting or Sitting(data["stage"], data["round"])
        if event.type in ("turn.completed", "turn.failed"):
            self.recorded += Usage(**data["usage"])
        if event.type.startswith("turn.") and self.sitting and event.agent_id:
            self.loading.clear()
            _advance(self.sitting.lanes.setdefault(event.agent_id, Lane(event.agent_id)), event)
        return finished

    def adjourn(self) -> Sitting | None:
        finished, self.sitting = self.sitting, None
        return finished


def _advance(lane: Lane, event: Event) -> None:
    data = event.data
    match event.type:
        case "turn.started":
            lane.state, lane.text, lane.remark = "working", "", ""
        case "turn.delta":
            lane.state, lane.text, lane.remark = "working", lane.text[: data["offset"]] + data["text"], ""
        case "turn.discarded":
            lane.state, lane.text, lane.remark = "retrying", "", data["reason"]
        case "turn.completed":
            # A ballot names drafts by labels that only its writer saw.
            position = data["position"] if data["stage"] == "seat_round" else None
            lane.state, lane.text, lane.remark = "done", data["text"], position or ""
        case "turn.failed":
            lane.state, lane.text, lane.remark = "absent", "", data["message"]
