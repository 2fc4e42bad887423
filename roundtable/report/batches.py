"""The report of a batch: which answers to check first, and which rows have none."""

from dataclasses import dataclass

from roundtable.domain.batches import BatchRow, BatchRows
from roundtable.domain.runs import Result, Review, Usage
from roundtable.domain.table import Vote
from roundtable.report.findings import findings_of
from roundtable.report.rendering import Format, render
from roundtable.report.scoring import Agreement, compare, expected_position, matches
from roundtable.report.wording import STATES, reviewed_value, spent_in_all


@dataclass(frozen=True, slots=True)
class Line:
    """A row as the report lists it. `is_right` is None unless it has an answer and something to expect."""

    row: BatchRow
    state: str
    result: Result | None
    agreement: Agreement | None
    is_right: bool | None

    @property
    def review(self) -> Review | None:
        return self.row.run.review if self.row.run else None

    @property
    def is_corrected(self) -> bool:
        return self.review is not None and self.review.status == "corrected"

    @property
    def outcome(self) -> str:
        """The row's value: a person's, or else the panel's."""
        if self.review and self.is_corrected:
            return reviewed_value(self.review)
        return self.result.verdict or self.result.answer if self.result else ""

    @property
    def mark(self) -> str:
        """How the panel did against what was expected. Beside a person's value it must say that it means the panel."""
        whose = "panel " if self.is_corrected else ""
        return f"✓ {whose}right" if self.is_right else f"✗ {whose}wrong"

    @property
    def unverified(self) -> int:
        return sum(not quote.verified for quote in self.result.citations) if self.result else 0

    @property
    def is_tied(self) -> bool:
        return bool(self.result and self.result.tally and self.result.tally.tied)

    @property
    def is_flagged(self) -> bool:
        result = self.result
        return bool(result and (result.warnings or result.absent or result.assumptions or self.unverified))


def batch_report(batch: BatchRows, format: Format) -> str:  # noqa: A002
    """A whole document for a batch. If any row has an expected answer, it compares the panel with its seats."""
    name, rows, vote, spending = batch
    lines = sorted((_line(row, vote) for row in rows), key=_least_agreed_first)
    by_state = {state: [line for line in lines if line.state == state] for state in STATES}
    comparison = compare(rows, vote)
    return render(
        "batch",
        format,
        name=name,
        lines=lines,
        by_state={state: group for state, group in by_state.items() if group},
        disputed=sum(bool(line.result and line.result.dissent) for line in lines),
        usage=sum((row.run.usage for row in rows if row.run), Usage()),
        spent_in_all=spent_in_all(spending),
        comparison=comparison,
        findings=comparison and findings_of(comparison),
    )


def _line(row: BatchRow, vote: Vote) -> Line:
    state = "failed" if row.error else "pending"
    if row.run is None or (result := row.run.result) is None:
        return Line(row, row.run.status if row.run else state, None, None, None)
    expected = expected_position(row, vote)
    is_right = None if expected is None else matches(result.verdict, expected)
    return Line(row, row.run.status, result, Agreement.of(result.tally) if result.tally else None, is_right)


def _least_agreed_first(line: Line) -> tuple[object, ...]:
    return list(STATES).index(line.state), line.agreement is None, line.agreement, line.row.number
