"""Scoring the panel, its first-round vote and each seat against expected answers, with how much may be chance."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import sqrt
from statistics import NormalDist

from roundtable.domain.batches import BatchRow
from roundtable.domain.runs import Result, Tally, Usage
from roundtable.domain.table import Vote
from roundtable.workflow.positions import normalised
from roundtable.workflow.right_answers import verdict_in
from roundtable.workflow.vote import asked_in, backers_in, count

SIGNIFICANCE = 0.05
_Z = NormalDist().inv_cdf(1 - SIGNIFICANCE / 2)


@dataclass(frozen=True, slots=True, order=True)
class Agreement:
    """The seats behind a verdict, of those asked. It sorts by strength: one of one says less than four of four."""

    share: float
    backers: int
    asked: int

    @classmethod
    def of(cls, tally: Tally) -> "Agreement":
        backers = len(backers_in(tally))
        asked = len(asked_in(tally))
        return cls(backers / asked, backers, asked)

    def __str__(self) -> str:
        return f"{self.backers} of {self.asked}" if self.backers else "No position"


@dataclass(slots=True)
class Score:
    right: int = 0
    total: int = 0

    def add(self, is_right: bool) -> None:
        self.right += is_right
        self.total += 1

    @property
    def accuracy(self) -> float:
        return self.right / self.total

    @property
    def interval(self) -> tuple[float, float]:
        return wilson_interval(self.right, self.total)


@dataclass(slots=True)
class PairedScore(Score):
    """The score of one way to get answers, paired with the panel on the rows that both answered."""

    # None if it is not known for every row.
    usage: Usage | None = field(default_factory=Usage)
    abstained: int = 0
    only_it: int = 0
    only_panel: int = 0

    def record(self, position: str | None, expected: str, usage: Usage | None, *, panel_is_right: bool) -> None:
        self.add(is_right := matches(position, expected))
        self.usage = self.usage + usage if self.usage and usage else None
        self.abstained += position is None
        self.only_it += is_right and not panel_is_right
        self.only_panel += panel_is_right and not is_right

    @property
    def lead(self) -> int:
        """How many more rows it got right than the panel did."""
        return self.only_it - self.only_panel

    @property
    def p(self) -> float:
        return mcnemar(self.only_it, self.only_panel)


@dataclass(slots=True)
class LevelScore(Score):
    """The panel's score on the rows with one level of agreement."""

    any_seat_right: int = 0


@dataclass(slots=True)
class Comparison:
    """The scores on the rows that the seats discussed. The fields from `direct` on account for the other rows."""

    vote: Vote
    panel: PairedScore = field(default_factory=PairedScore)
    first_vote: PairedScore = field(default_factory=PairedScore)
    seats: dict[str, PairedScore] = field(default_factory=lambda: defaultdict(PairedScore))
    levels: dict[Agreement, LevelScore] = field(default_factory=lambda: defaultdict(LevelScore))
    direct: Score = field(default_factory=Score)
    failed: int = 0
    unfinished: int = 0
    blank: int = 0
    unreadable: list[BatchRow] = field(default_factory=list)

    @property
    def any_seat_right(self) -> int:
        return sum(level.any_seat_right for level in self.levels.values())


def compare(rows: Sequence[BatchRow], vote: Vote) -> Comparison | None:
    """Score the rows. None if no row has an expected answer."""
    comparison = Comparison(vote)
    for row in rows:
        _score_row(comparison, row)
    comparison.seats = dict(comparison.seats)
    comparison.levels = dict(sorted(comparison.levels.items(), reverse=True))
    return comparison if comparison.blank < len(rows) else None


def expected_position(row: BatchRow, vote: Vote) -> str | None:
    """The expected answer, spelled as a position is. None if it is blank or unreadable."""
    return verdict_in((row.expected or "").strip(), vote)


def matches(position: str | None, expected: str) -> bool:
    return position is not None and normalised(position) == normalised(expected)


def _score_row(comparison: Comparison, row: BatchRow) -> None:
    run = row.run
    if not (row.expected or "").strip():
        comparison.blank += 1
    elif (expected := expected_position(row, comparison.vote)) is None:
        comparison.unreadable.append(row)
    elif run and run.result:
        _score_answer(comparison, run.result, row.full_usage, row.opening, expected)
    elif run.status == "failed" if run else row.error:
        comparison.failed += 1
    else:
        comparison.unfinished += 1


def _score_answer(
    comparison: Comparison, result: Result, usage: Usage, opening: dict[str, Usage], expected: str
) -> None:
    is_right = matches(result.verdict, expected)
    if (tally := result.tally) is None:
        comparison.direct.add(is_right)
        return
    first = {one.seat: one.position for one in result.positions if one.round == 1}
    voted = count(first).verdict
    first_round = sum(opening.values(), Usage()) if first.keys() <= opening.keys() else None
    comparison.panel.record(result.verdict, expected, usage, panel_is_right=is_right)
    comparison.first_vote.record(voted, expected, first_round, panel_is_right=is_right)
    for seat, position in first.items():
        comparison.seats[seat].record(position, expected, opening.get(seat), panel_is_right=is_right)
    level = comparison.levels[Agreement.of(tally)]
    level.add(is_right)
    level.any_seat_right += any(matches(position, expected) for position in first.values())


def wilson_interval(right: int, total: int) -> tuple[float, float]:
    """The 95% score interval. Unlike the usual approximation, it holds for few rows and near 0% or 100%."""
    middle = (right + _Z**2 / 2) / (total + _Z**2)
    reach = _Z * sqrt(right * (total - right) / total + _Z**2 / 4) / (total + _Z**2)
    return max(0.0, middle - reach), min(1.0, middle + reach)


def mcnemar(only_one: int, only_other: int) -> float:
    """The exact two-sided p-value for two answerers of the same rows, from the rows that just one got right."""
    differing = only_one + only_other
    tail = 0
    ways = 1
    for fewer in range(min(only_one, only_other) + 1):
        tail += ways
        ways = ways * (differing - fewer) // (fewer + 1)
    return min(1.0, 2 * tail / (1 << differing))
