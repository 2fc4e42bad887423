"""What is going on in a run right now, worked out from its events."""

from dataclasses import dataclass, field

from rich.filesize import decimal

from roundtable.cli.views.lanes import Lane
from roundtable.domain.events import Event
from roundtable.domain.runs import Usage
from roundtable.report.wording import LOADING

_ADJOURNING = {
    *("intent.routed", "validation.passed", "validation.failed"),
    *("run.succeeded", "run.failed", "run.cancelled"),
}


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
class Sitting:
    """The turns that are made together: a round, a ranking, or the one turn of the manager or the chair."""

    stage: str
    round: int
    lanes: dict[str, Lane] = field(default_factory=dict)

    @property
    def paused(self) -> list[Lane]:
        return [lane for lane in self.lanes.values() if lane.state == "paused"]


@dataclass(slots=True)
class Board:
    sitting: Sitting | None = None
    loading: dict[str, Loading] = field(default_factory=dict)
    recorded: Usage = field(default_factory=Usage)
    # What is being done before there is a run.
    chore: str | None = None

    @property
    def usage(self) -> Usage:
        """What is recorded, and a guess of four bytes a token for what is being written."""
        lanes = self.sitting.lanes.values() if self.sitting else ()
        tokens = sum(lane.unrecorded_bytes for lane in lanes) // 4
        # Before the first call is recorded, nothing says whether the model has a price.
        cost = 0.0 if self.recorded.model_calls else None
        return self.recorded + Usage(output_tokens=tokens, estimated=tokens > 0, cost_usd=cost)

    def apply(self, event: Event) -> Sitting | None:
        """Take the event in, and return the sitting that it ends, if any."""
        # A table at a seat has rounds and a chair of its own. Here they are just that seat's doings.
        finished = None if event.scope else self._proceed(event)
        if event.type in ("turn.completed", "turn.failed"):
            self.recorded += Usage(**event.data["usage"])
        if event.type.startswith("turn."):
            self.loading.clear()
        if self.sitting is None:
            return finished
        if event.type == "run.resumed":
            for lane in self.sitting.paused:
                lane.state = "working"
        elif seat := (event.scope[0] if event.scope else event.agent_id):
            if event.type.startswith("turn."):
                self.sitting.lanes.setdefault(seat, Lane(seat))
            if seat in self.sitting.lanes:
                self.sitting.lanes[seat].take(event)
        return finished

    def adjourn(self) -> Sitting | None:
        finished, self.sitting = self.sitting, None
        return finished

    def _proceed(self, event: Event) -> Sitting | None:
        data, finished = event.data, None
        # A paused turn is not announced again, even after its question expired, so its sitting must stay.
        if event.type in _ADJOURNING and not (self.sitting and self.sitting.paused):
            finished = self.adjourn()
        elif event.type == "round.started":
            finished = self.adjourn()
            self.sitting = Sitting("seat_round", data["round"], {seat: Lane(seat) for seat in data["seats"]})
        elif event.type == "turn.started":
            if self.sitting and (self.sitting.stage, self.sitting.round) != (data["stage"], data["round"]):
                finished = self.adjourn()
            self.sitting = self.sitting or Sitting(data["stage"], data["round"])
        return finished
