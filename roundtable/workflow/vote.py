"""Counting positions, and the rules that end a debate. Code decides these, never a model."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from roundtable.domain.runs import StopReason, Tally
from roundtable.workflow.positions import normalised
from roundtable.workflow.state import Draft, RoundtableState

# The views look for this warning in stored results, so its wording must stay.
NO_DISSENT_LINE = "The chair did not say who dissents, so agreement compares the seats' ANSWER lines as written."


@dataclass(slots=True)
class Count:
    """How the seats' positions stand to a verdict."""

    verdict: str | None
    # The seats that hold each position, under its first spelling. The winning one comes first.
    positions: dict[str, list[str]]
    backers: list[str]
    dissenters: list[str]
    abstained: list[str]
    # How many of the first positions a calibration's weights put in the lead. Without one, votes decide.
    weighed_leaders: int = 0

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
    def leaders(self) -> list[str]:
        """The winning position, or all of them in a tie."""
        return list(self.positions)[: self.weighed_leaders] or self.most_held

    @property
    def outweighs(self) -> bool:
        """Whether the winning position has fewer votes than another."""
        return bool(self.weighed_leaders) and self.leaders[0] not in self.most_held

    @property
    def most_held(self) -> list[str]:
        most = max(map(len, self.positions.values()), default=0)
        return [position for position, seats in self.positions.items() if len(seats) == most]


def count(
    held: Mapping[str, str | None],
    *,
    verdict: str | None = None,
    dissenters: Collection[str] | None = None,
    form: Callable[[str], str] = normalised,
    favoured: Collection[str] = (),
) -> Count:
    """Count the position that each seat holds. Those with the same `form` are one. A tie goes to the seat listed first.

    The backers hold `verdict`, or the most held position if nobody does. Where the chair has named the `dissenters`,
    all others are the backers: it judges whole drafts, so no seat abstains. The positions of the seats that a
    calibration has `favoured` win over the most held.
    """
    groups: dict[str, list[str]] = {}
    for seat, position in held.items():
        if position is not None:
            groups.setdefault(form(position), []).append(seat)
    ranked = sorted(groups.values(), key=lambda seats: (seats[0] in favoured, len(seats)), reverse=True)
    positions = {held[seats[0]] or "": seats for seats in ranked}
    abstained = [seat for seat, position in held.items() if position is None and dissenters is None]
    voters = [seat for seat in held if seat not in abstained]
    if dissenters is None:
        winners = (verdict and groups.get(form(verdict))) or next(iter(ranked), [])
        dissenters = set(voters).difference(winners)
    return Count(
        verdict=verdict or next(iter(positions), None),
        positions=positions,
        backers=[seat for seat in voters if seat not in dissenters],
        dissenters=[seat for seat in held if seat in dissenters],
        abstained=abstained,
        weighed_leaders=sum(seats[0] in favoured for seats in ranked),
    )


def current_count(state: RoundtableState, verdict: str | None = None, named: Collection[str] | None = None) -> Count:
    """Count the seats' latest drafts. `named` is the seats that the chair says dissent."""
    return count({seat: draft.position for seat, draft in state.drafts.items()}, verdict=verdict, dissenters=named)


def backers_in(tally: Tally) -> list[str]:
    return next(iter(tally.positions.values()), [])


def asked_in(tally: Tally) -> set[str]:
    return {*tally.abstained, *tally.absent}.union(*tally.positions.values())


def votes_in(tally: Tally) -> str:
    """The seats behind the verdict, of those asked, as in "2 of 4"."""
    return f"{len(backers_in(tally))} of {len(asked_in(tally))}"


def stop_reason(state: RoundtableState, before: Mapping[str, Draft]) -> StopReason | None:
    """Why the rounds end now, or None if they go on. `before` is where the seats stood a round ago."""
    out_of_rounds = state.round >= state.max_rounds
    if state.mode == "debate" and not state.ends_early:
        return "max_rounds" if out_of_rounds else None
    if current_count(state).unanimous:
        return "unanimous"
    if state.mode == "council" or state.ends_early:
        return "finished"
    if all(seat in before and _same(before[seat], draft) for seat, draft in state.drafts.items()):
        return "stalled"
    return "max_rounds" if out_of_rounds else None


def _same(one: Draft, other: Draft) -> bool:
    return normalised(one.position or "") == normalised(other.position or "")
