"""The report of a batch: which answers to check first, and which rows have none."""

from dataclasses import dataclass

from roundtable.domain.batches import BatchRow, BatchRows
from roundtable.domain.runs import Result, Review, Usage
from roundtable.domain.text import counted
from roundtable.report.charts import acceptance_chart, acceptance_steps, cost_chart
from roundtable.report.findings import findings_of
from roundtable.report.marking import field_scores, is_right
from roundtable.report.rendering import Format, render
from roundtable.report.scoring import Agreement, Comparison, Score, compare
from roundtable.report.wording import STATES, percent, reviewed_value, spent_in_all, tokens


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
    name, rows, vote, spending, *_ = batch
    lines = sorted((_line(row, batch) for row in rows), key=_least_agreed_first)
    by_state = {state: [line for line in lines if line.state == state] for state in STATES}
    comparison = None if vote == "fields" else compare(rows, vote)
    marked = [(line.result, line.is_right) for line in lines if line.result and line.is_right is not None]
    steps = acceptance_steps(marked)
    usage = sum((row.run.usage for row in rows if row.run), Usage())
    return render(
        "batch",
        format,
        name=name,
        lines=lines,
        by_state={state: group for state, group in by_state.items() if group},
        disputed=sum(bool(line.result and line.result.dissent) for line in lines),
        usage=usage,
        spent_in_all=spent_in_all(spending) or _tokens_in_all(usage, batch.replaced_usage),
        comparison=comparison,
        findings=comparison and findings_of(comparison),
        field_scores=field_scores(batch),
        whole_rows=Score(sum(mark for _, mark in marked), len(marked)),
        steps=steps,
        by_share=acceptance_chart(steps),
        by_cost=comparison and cost_chart(_answerers(comparison)),
        about_calibration=batch.about_calibration,
        about_reviews=_about_reviews(lines),
    )


def _tokens_in_all(usage: Usage, replaced: Usage) -> str | None:
    """For models without a price. Rows that were weighed anew reuse their calls, and would pass for free."""
    if not replaced.model_calls:
        return None
    return f"{tokens(usage + replaced)} tokens, with {tokens(replaced)} on rows since replaced"


def _line(row: BatchRow, batch: BatchRows) -> Line:
    state = "failed" if row.error else "pending"
    if row.run is None or (result := row.run.result) is None:
        return Line(row, row.run.status if row.run else state, None, None, None)
    return Line(row, row.run.status, result, Agreement.of(result.tally) if result.tally else None, is_right(row, batch))


def _answerers(comparison: Comparison) -> dict[str, tuple[Score, Usage | None]]:
    seats = {f"{name} alone": seat for name, seat in comparison.seats.items()}
    scores = {"The panel": comparison.panel, "First-round vote": comparison.first_vote, **seats}
    return {name: (score, score.usage) for name, score in scores.items()}


def _about_reviews(lines: list[Line]) -> list[str]:
    """What people's reviews say of the panel. Only a random sample says anything of the other rows."""
    if not (reviews := [line.review for line in lines if line.review]):
        return []
    corrected = sum(review.status == "corrected" for review in reviews)
    counts = f"People have reviewed {counted(len(reviews), 'row')}, and corrected {corrected:,}."
    sample = [review.status == "confirmed" for review in reviews if review.picked == "random"]
    if not sample:
        return [counts]
    low, high = Score(sum(sample), len(sample)).interval
    return [
        counts,
        f"In the random sample, the panel was right on {sum(sample):,} of {len(sample):,}. With 95% confidence it is"
        f" right on {percent(low, 1)} to {percent(high, 1)} of such rows.",
    ]


def _least_agreed_first(line: Line) -> tuple[object, ...]:
    return list(STATES).index(line.state), line.agreement is None, line.agreement, line.row.number
