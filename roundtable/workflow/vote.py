"""Counting positions, and the rules that end a debate. Code decides these, never a model."""

from collections.abc import Mapping
from typing import NamedTuple

from roundtable.domain.runs import StopReason
from roundtable.workflow.positions import normalised
from roundtable.workflow.state import Draft, RoundtableState


class Tally(NamedTuple):
    """Seats without a position abstain, and are in neither list."""

    verdict: str | None
    backers: list[str]
    dissenters: list[str]

    @property
    def unanimous(self) -> bool:
        return bool(self.backers) and not self.dissenters

    @property
    def agreement(self) -> float | None:
        answering = len(self.backers) + len(self.dissenters)
        return len(self.backers) / answering if answering else None


def count(drafts: Mapping[str, Draft], verdict: str | None = None) -> Tally:
    """Who is behind `verdict`, or behind the most common position. A tie goes to the seat listed first."""
    held = {seat: normalised(draft.position) for seat, draft in drafts.items() if draft.position is not None}
    if not held:
        return Tally(verdict, [], [])
    positions = list(held.values())
    winner = max(positions, key=positions.count) if verdict is None else normalised(verdict)
    backers = [seat for seat, position in held.items() if position == winner]
    dissenters = [seat for seat, position in held.items() if position != winner]
    return Tally(verdict or drafts[backers[0]].position, backers, dissenters)


def stop_reason(state: RoundtableState, before: Mapping[str, Draft]) -> StopReason | None:
    """Why the rounds end now, or None if they go on. `before` is where the seats stood a round ago."""
    out_of_rounds = state.round >= state.max_rounds
    if state.mode == "debate":
        return "max_rounds" if out_of_rounds else None
    if count(state.drafts).unanimous:
        return "unanimous"
    if state.mode == "council":
        return "finished"
    if all(seat in before and _same(before[seat], draft) for seat, draft in state.drafts.items()):
        return "stalled"
    return "max_rounds" if out_of_rounds else None


def _same(one: Draft, other: Draft) -> bool:
    return normalised(one.position or "") == normalised(other.position or "")
