"""How the seats' positions moved from round to round."""

from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Literal

from roundtable.domain.events import Event
from roundtable.domain.runs import Run
from roundtable.workflow.positions import normalised
from roundtable.workflow.state import POSITION, SEAT_ROUND
from roundtable.workflow.vote import count

# Positions up to this long fit in the picture. With any longer one, all go by letters.
_LABEL_CHARS = 7

Silence = Literal["no position", "absent", "not asked", "no reply"]
_Place = tuple[str, int]


@dataclass(frozen=True, slots=True)
class Position:
    """A position, however it was spelled. `number` picks its colour."""

    number: int
    text: str
    label: str
    is_verdict: bool


@dataclass(frozen=True, slots=True)
class Cell:
    """A seat in a round: its `position`, or else the reason for its `silence`."""

    position: Position | None = None
    silence: Silence | None = None
    moved: bool = False


@dataclass(frozen=True, slots=True)
class Movement:
    rounds: range
    seats: dict[str, list[Cell]]
    positions: list[Position]

    @property
    def movers(self) -> list[str]:
        return [seat for seat, cells in self.seats.items() if any(cell.moved for cell in cells)]

    @property
    def is_lettered(self) -> bool:
        return any(position.label != position.text for position in self.positions)


def movement_of(run: Run, events: Sequence[Event]) -> Movement | None:
    """Each seat's position in each round. None if no seat has spoken."""
    held, silences = _from_events(events)
    # The events of an earlier release have positions as written. A result has them as they were counted.
    if run.result:
        held |= {(one.seat, one.round): one.position for one in run.result.positions}
    if not held:
        return None
    silences |= dict.fromkeys(held, "no position")
    rounds = range(1, max(number for _, number in silences) + 1)
    verdict = run.result.verdict if run.result else None
    positions = _positions(held, verdict)
    seats: dict[str, list[Cell]] = {seat: [] for seat, _ in silences}
    for seat, cells in seats.items():
        before = None
        for number in rounds:
            if spelled := held.get((seat, number)):
                position = positions[normalised(spelled)]
                cells.append(Cell(position, moved=before not in (None, position)))
                before = position
            else:
                cells.append(Cell(silence=silences.get((seat, number), "not asked")))
    return Movement(rounds, seats, list(positions.values()))


def _from_events(events: Sequence[Event]) -> tuple[dict[_Place, str | None], dict[_Place, Silence]]:
    held: dict[_Place, str | None] = {}
    silences: dict[_Place, Silence] = {}
    for event in (event for event in events if not event.scope):
        data = event.data
        if event.type == "round.started":
            silences |= {(seat, data["round"]): "no reply" for seat in data["seats"]}
        elif event.type == "seats.spared":
            silences |= {(seat, data["round"]): "not asked" for seat in data["seats"]}
        elif event.agent_id and data.get("stage") in (SEAT_ROUND, POSITION):
            if event.type == "turn.completed":
                held[event.agent_id, data["round"]] = data["position"]
            elif event.type == "turn.failed" and data["stage"] == SEAT_ROUND:
                silences[event.agent_id, data["round"]] = "absent"
    return held, silences


def _positions(held: dict[_Place, str | None], verdict: str | None) -> dict[str, Position]:
    """Every position that was held in any round: the verdict first, and then the most often held."""
    holders = count({str(place): position for place, position in held.items()}).positions
    winner = verdict and normalised(verdict)
    ranked = sorted(holders, key=lambda one: (normalised(one) != winner, -len(holders[one]), normalised(one)))
    fit = all(_width(position) <= _LABEL_CHARS for position in ranked)
    return {
        normalised(one): Position(number, one, one if fit else _letter(number), normalised(one) == winner)
        for number, one in enumerate(ranked)
    }


def _width(text: str) -> int:
    return len(text) if text.isascii() else 2 * len(text)


def _letter(number: int) -> str:
    repeat, place = divmod(number, len(ascii_uppercase))
    return f"{ascii_uppercase[place]}{repeat + 1 if repeat else ''}"
