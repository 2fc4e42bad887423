"""Is the panel worth it? The panel, its first-round vote and each seat, against expected answers."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from roundtable.domain.batches import BatchRow
from roundtable.domain.runs import Result, Usage
from roundtable.domain.table import Vote
from roundtable.report.chance import mcnemar, wilson_interval
from roundtable.workflow.positions import normalised, position_of
from roundtable.workflow.vote import Tally, count, stored_tally


@dataclass(frozen=True, slots=True, order=True)
class Agreement:
    """A tally's head count. It sorts by strength, in which one seat of one says less than four of four."""

    share: float
    backers: int
    voters: int

    @classmethod
    def of(cls, tally: Tally) -> "Agreement":
        return cls(tally.agreement or 0, len(tally.backers), tally.voters)

    def __str__(self) -> str:
        return f"{self.backers} of {self.voters}" if self.voters else "No position"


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
class Contender(Score):
    """One way to get answers, paired with the panel on the rows that both answered."""

    # None if it is not known for every row.
    usage: Usage | None = field(default_factory=Usage)
    abstained: int = 0
    only_it: int = 0
    only_panel: int = 0

    def enter(self, position: str | None, expected: str, usage: Usage | None, *, panel_is_right: bool) -> None:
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
class Level(Score):
    """The panel's score on the rows with one level of agreement."""

    any_seat_right: int = 0


@dataclass(slots=True)
class Comparison:
    """Only rows that the seats discussed are compared. The fields from `direct` on account for the rest."""

    vote: Vote
    panel: Contender = field(default_factory=Contender)
    first_vote: Contender = field(default_factory=Contender)
    seats: dict[str, Contender] = field(default_factory=lambda: defaultdict(Contender))
    levels: dict[Agreement, Level] = field(default_factory=lambda: defaultdict(Level))
    direct: Score = field(default_factory=Score)
    failed: int = 0
    unfinished: int = 0
    blank: int = 0
    unreadable: list[BatchRow] = field(default_factory=list)

    @property
    def any_seat_right(self) -> int:
        return sum(level.any_seat_right for level in self.levels.values())


def compare(rows: Sequence[BatchRow], vote: Vote) -> Comparison | None:
    """None if no row has an expected answer."""
    comparison = Comparison(vote)
    for row in rows:
        _enter(comparison, row)
    comparison.seats = dict(comparison.seats)
    comparison.levels = dict(sorted(comparison.levels.items(), reverse=True))
    return comparison if comparison.blank < len(rows) else None


def expected_position(row: BatchRow, vote: Vote) -> str | None:
    """The expected answer, read as a seat's would be. None if it is blank or unreadable."""
    return position_of((row.expected or "").strip(), vote)


def matches(position: str | None, expected: str) -> bool:
    return position is not None and normalised(position) == normalised(expected)


def _enter(comparison: Comparison, row: BatchRow) -> None:
    run = row.run
    if not (row.expected or "").strip():
        comparison.blank += 1
    elif (expected := expected_position(row, comparison.vote)) is None:
        comparison.unreadable.append(row)
    elif run and run.result:
        _enter_answer(comparison, run.result, run.usage, row.opening, expected)
    elif run.status == "failed" if run else row.error:
        comparison.failed += 1
    else:
        comparison.unfinished += 1


def _enter_answer(
    comparison: Comparison, result: Result, usage: Usage, opening: dict[str, Usage], expected: str
) -> None:
    is_right = matches(result.verdict, expected)
    if (tally := stored_tally(result, comparison.vote)) is None:
        comparison.direct.add(is_right)
        return
    first = {one.seat: one.position for one in result.positions if one.round == 1}
    voted = count(first).verdict
    first_round = sum(opening.values(), Usage()) if first.keys() <= opening.keys() else None
    comparison.panel.enter(result.verdict, expected, usage, panel_is_right=is_right)
    comparison.first_vote.enter(voted, expected, first_round, panel_is_right=is_right)
    for seat, position in first.items():
        comparison.seats[seat].enter(position, expected, opening.get(seat), panel_is_right=is_right)
    level = comparison.levels[Agreement.of(tally)]
    level.add(is_right)
    level.any_seat_right += any(matches(position, expected) for position in first.values())
