"""How the seats' positions moved from round to round."""

from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Literal

from roundtable.domain.events import Event
from roundtable.domain.runs import Run
from roundtable.workflow.positions import normalised
from roundtable.workflow.state import SEAT_ROUND
from roundtable.workflow.vote import count

# Positions up to this long fit in the picture. With any longer one, all go by letters.
_LABEL_CHARS = 7

Silence = Literal["no position", "absent", "not asked", "no reply"]
_Place = tuple[str, int]


@dataclass(frozen=True, slots=True)
class Camp:
    """A position, however it was spelled. `number` picks its colour."""

    number: int
    position: str
    label: str
    is_verdict: bool


@dataclass(frozen=True, slots=True)
class Step:
    """A seat in a round: its `camp`, or else the reason for its `silence`."""

    camp: Camp | None = None
    silence: Silence | None = None
    moved: bool = False


@dataclass(frozen=True, slots=True)
class Movement:
    rounds: range
    lanes: dict[str, list[Step]]
    camps: list[Camp]

    @property
    def movers(self) -> list[str]:
        return [seat for seat, steps in self.lanes.items() if any(step.moved for step in steps)]

    @property
    def is_lettered(self) -> bool:
        return any(camp.label != camp.position for camp in self.camps)


def movement_of(run: Run, events: Sequence[Event]) -> Movement | None:
    """None if no seat has spoken."""
    held, silences = _from_events(events)
    # Events have positions as written. A result has them as they were counted.
    if run.result:
        held |= {(one.seat, one.round): one.position for one in run.result.positions}
    if not held:
        return None
    silences |= dict.fromkeys(held, "no position")
    rounds = range(1, max(number for _, number in silences) + 1)
    verdict = run.result.verdict if run.result else None
    camps = _camps(held, verdict)
    lanes: dict[str, list[Step]] = {seat: [] for seat, _ in silences}
    for seat, steps in lanes.items():
        before = None
        for number in rounds:
            if position := held.get((seat, number)):
                camp = camps[normalised(position)]
                steps.append(Step(camp, moved=before not in (None, camp)))
                before = camp
            else:
                steps.append(Step(silence=silences.get((seat, number), "not asked")))
    return Movement(rounds, lanes, list(camps.values()))


def _from_events(events: Sequence[Event]) -> tuple[dict[_Place, str | None], dict[_Place, Silence]]:
    held: dict[_Place, str | None] = {}
    silences: dict[_Place, Silence] = {}
    for event in (event for event in events if not event.scope):
        data = event.data
        if event.type == "round.started":
            silences |= {(seat, data["round"]): "no reply" for seat in data["seats"]}
        elif event.agent_id and data.get("stage") == SEAT_ROUND:
            if event.type == "turn.completed":
                held[event.agent_id, data["round"]] = data["position"]
            elif event.type == "turn.failed":
                silences[event.agent_id, data["round"]] = "absent"
    return held, silences


def _camps(held: dict[_Place, str | None], verdict: str | None) -> dict[str, Camp]:
    """Every position that was held in any round: the verdict first, and then the most often held."""
    holders = count({str(place): position for place, position in held.items()}).positions
    winner = verdict and normalised(verdict)
    ranked = sorted(holders, key=lambda one: (normalised(one) != winner, -len(holders[one]), normalised(one)))
    fit = all(_width(position) <= _LABEL_CHARS for position in ranked)
    return {
        normalised(one): Camp(number, one, one if fit else _letter(number), normalised(one) == winner)
        for number, one in enumerate(ranked)
    }


def _width(text: str) -> int:
    return len(text) if text.isascii() else 2 * len(text)


def _letter(number: int) -> str:
    lap, place = divmod(number, len(ascii_uppercase))
    return f"{ascii_uppercase[place]}{lap + 1 if lap else ''}"
