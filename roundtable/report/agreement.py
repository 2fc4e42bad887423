"""Agreement as a count of seats, since one seat of one says less than four of four."""

from dataclasses import dataclass

from roundtable.domain.runs import Result
from roundtable.domain.table import Vote


@dataclass(frozen=True, slots=True)
class Agreement:
    backers: int
    answering: int

    def __str__(self) -> str:
        return f"{self.backers} of {self.answering}" if self.answering else "No position"

    @property
    def share(self) -> float:
        return self.backers / self.answering if self.answering else 0

    @property
    def strength(self) -> tuple[float, int]:
        return self.share, self.backers


def agreement_of(result: Result, vote: Vote) -> Agreement | None:
    """None if no seat spoke."""
    if not result.positions:
        return None
    if result.agreement is None:
        return Agreement(0, 0)
    if result.dissent:
        answering = round(len(result.dissent) / (1 - result.agreement))
        return Agreement(answering - len(result.dissent), answering)
    latest = {one.seat: one.position for one in result.positions}
    absent = {absence.seat for absence in result.absent}
    # Without a vote the chair judges the drafts, so a seat needs no position to be behind the answer.
    backers = sum(seat not in absent and bool(position or not vote) for seat, position in latest.items())
    return Agreement(backers, backers)
