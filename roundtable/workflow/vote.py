"""Counting positions, and the rules that end a debate. Code decides these, never a model."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal

from roundtable.domain.runs import Result, StopReason
from roundtable.domain.table import Vote
from roundtable.workflow.positions import normalised
from roundtable.workflow.state import Draft, RoundtableState

CountedBy = Literal["code", "chair"]

# `stored_tally` looks for this warning in stored results, so its wording must stay.
NO_DISSENT_LINE = "The chair did not say who dissents, so agreement compares the seats' ANSWER lines as written."


@dataclass(frozen=True, slots=True)
class Tally:
    """Who voted for what, who abstained and who was absent."""

    verdict: str | None
    # The seats that hold each position, under its first spelling. The most held comes first.
    positions: dict[str, list[str]]
    backers: list[str]
    dissenters: list[str]
    abstained: list[str]
    absent: list[str]
    counted_by: CountedBy

    @property
    def voters(self) -> int:
        return len(self.backers) + len(self.dissenters)

    @property
    def agreement(self) -> float | None:
        return len(self.backers) / self.voters if self.voters else None

    @property
    def unanimous(self) -> bool:
        return self.agreement == 1

    @property
    def tied(self) -> bool:
        sizes = [len(seats) for seats in self.positions.values()]
        return self.counted_by == "code" and len(sizes) > 1 and sizes[0] == sizes[1]


def count(
    held: Mapping[str, str | None],
    absent: Collection[str] = (),
    *,
    verdict: str | None = None,
    dissenters: Collection[str] | None = None,
    counted_by: CountedBy = "code",
) -> Tally:
    """Count the position that each seat holds. A tie goes to the seat listed first.

    The backers hold `verdict`, or the most held position if nobody does. Where the `dissenters` are known already,
    the other voters are the backers. The chair judges whole drafts, so no seat abstains from its count.
    """
    groups: dict[str, list[str]] = {}
    for seat, position in held.items():
        if position is not None:
            groups.setdefault(normalised(position), []).append(seat)
    ranked = sorted(groups.values(), key=len, reverse=True)
    positions = {held[seats[0]] or "": seats for seats in ranked}
    abstained = [seat for seat, position in held.items() if position is None and counted_by == "code"]
    voters = [seat for seat in held if seat not in abstained]
    if dissenters is None:
        winners = (verdict and groups.get(normalised(verdict))) or next(iter(ranked), [])
        dissenters = set(voters).difference(winners)
    return Tally(
        verdict=verdict or next(iter(positions), None),
        positions=positions,
        backers=[seat for seat in voters if seat not in dissenters],
        dissenters=[seat for seat in held if seat in dissenters],
        abstained=abstained,
        absent=list(absent),
        counted_by=counted_by,
    )


def current_tally(state: RoundtableState, verdict: str | None = None, named: Collection[str] | None = None) -> Tally:
    """Count the seats' latest drafts. `named` is the seats that the chair says dissent."""
    held = {seat: draft.position for seat, draft in state.drafts.items()}
    return count(held, state.absent, verdict=verdict, dissenters=named, counted_by="code" if named is None else "chair")


def stored_tally(result: Result, vote: Vote) -> Tally | None:
    """Count a finished run's positions again, as they were counted then. None if no seat spoke."""
    if not result.positions:
        return None
    absent = [absence.seat for absence in result.absent]
    by_code = vote or result.stop_reason == "budget" or NO_DISSENT_LINE in result.warnings
    return count(
        {one.seat: one.position for one in result.positions if one.seat not in absent},
        absent,
        verdict=result.verdict,
        dissenters=[dissent.seat for dissent in result.dissent],
        counted_by="code" if by_code else "chair",
    )


def stop_reason(state: RoundtableState, before: Mapping[str, Draft]) -> StopReason | None:
    """Why the rounds end now, or None if they go on. `before` is where the seats stood a round ago."""
    out_of_rounds = state.round >= state.max_rounds
    if state.mode == "debate":
        return "max_rounds" if out_of_rounds else None
    if current_tally(state).unanimous:
        return "unanimous"
    if state.mode == "council":
        return "finished"
    if all(seat in before and _same(before[seat], draft) for seat, draft in state.drafts.items()):
        return "stalled"
    return "max_rounds" if out_of_rounds else None


def _same(one: Draft, other: Draft) -> bool:
    return normalised(one.position or "") == normalised(other.position or "")
