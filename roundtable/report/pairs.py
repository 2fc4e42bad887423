"""The report of two batches on the rows that they share: accuracy, cost, and the rows that differ."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from itertools import takewhile

from roundtable.domain.batches import BatchRow, BatchRows
from roundtable.domain.errors import InvalidInputError
from roundtable.domain.runs import Result, Usage
from roundtable.domain.text import counted
from roundtable.files.cells import text_of
from roundtable.report.charts import cost_chart
from roundtable.report.marking import expecting_its_review, field_marks, is_right, position_in
from roundtable.report.rendering import Format, render
from roundtable.report.scoring import SIGNIFICANCE, Score, matches, mcnemar
from roundtable.report.wording import p_value
from roundtable.workflow.fields.values import in_words
from roundtable.workflow.weighing.subjects import subjects_of


@dataclass(slots=True)
class PairScore:
    """Two scores on the same rows, with the rows that only one side got right."""

    first: Score
    second: Score
    only_first: int = 0
    only_second: int = 0

    @classmethod
    def of(cls, marks: list[tuple[bool, bool]]) -> "PairScore":
        scores = (Score(sum(pair[side] for pair in marks), len(marks)) for side in (0, 1))
        return cls(next(scores), next(scores), marks.count((True, False)), marks.count((False, True)))

    @property
    def p(self) -> float:
        return mcnemar(self.only_first, self.only_second)


@dataclass(frozen=True, slots=True)
class Difference:
    row: BatchRow
    values: tuple[str, str]
    marks: tuple[bool | None, bool | None]


Pair = tuple[BatchRow, BatchRow]


def pair_report(first: BatchRows, second: BatchRows, format: Format, expected_column: str | None) -> str:  # noqa: A002
    if expected_column and all(row.expected is None for row in (*first.rows, *second.rows)):
        raise InvalidInputError(f"The expected column option names '{expected_column}', which neither batch has.")
    shared = list(_paired(first, second))
    if not shared:
        raise InvalidInputError(f"The batches '{first.name}' and '{second.name}' share no row, so cannot be compared.")
    pairs = [_with_one_label(pair, first, second) for pair in shared if all(map(_result, pair))]
    marks = [(is_right(one, first), is_right(other, second)) for one, other in pairs]
    score = PairScore.of([(one, other) for one, other in marks if one is not None and other is not None])
    usages = [sum((pair[side].full_usage for pair in pairs), Usage()) for side in (0, 1)]
    scored = [pair for pair, mark in zip(pairs, marks, strict=True) if None not in mark]
    names = (first.name, second.name)
    points = {
        name: (side_score, sum((pair[side].full_usage for pair in scored), Usage()))
        for side, (name, side_score) in enumerate(zip(names, (score.first, score.second), strict=True))
    }
    differences = [
        Difference(pair[0], values, mark)
        for pair, mark in zip(pairs, marks, strict=True)
        if (values := _differing(pair, first, second))
    ]
    return render(
        "pair",
        format,
        names=names,
        rows=len(pairs),
        headline=_headline(names, score, len(differences), len(pairs)),
        score=score if score.first.total else None,
        usages=usages,
        fields=_by_field(pairs, first, second),
        chart=cost_chart(points),
        differences=differences,
        method=list(_method(first, second, shared, len(pairs), score.first.total)),
    )


def _paired(first: BatchRows, second: BatchRows) -> Iterator[Pair]:
    """Rows with the same task and own sources, and of the rest those with the same input, as under another template."""
    partners: dict[int, BatchRow] = {}
    ways: list[Callable[[BatchRow], Hashable]] = [lambda row: row.identity, _input_of]
    for key_of in ways:
        taken = {id(row) for row in partners.values()}
        free = defaultdict[Hashable, deque[BatchRow]](deque)
        for row in second.rows:
            if id(row) not in taken:
                free[key_of(row)].append(row)
        for place, row in enumerate(first.rows):
            if place not in partners and (key := key_of(row)) and free[key]:
                partners[place] = free[key].popleft()
    return ((first.rows[place], partners[place]) for place in sorted(partners))


def _input_of(row: BatchRow) -> tuple[str, ...]:
    return tuple(text_of(row.cells[column]) for column in takewhile(lambda name: name != "rt_status", row.cells))


def _result(row: BatchRow) -> Result | None:
    return row.run.result if row.run else None


def _with_one_label(pair: Pair, first: BatchRows, second: BatchRows) -> Pair:
    """Both rows with the same expected answer: that of a column of either, or else of a review of either."""
    one, other = pair
    sources = (one, other, expecting_its_review(one, first), expecting_its_review(other, second))
    source = next((row for row in sources if row.expected or row.labels), one)
    one, other = (replace(row, expected=source.expected, labels=source.labels) for row in pair)
    return one, other


def _differing(pair: Pair, first: BatchRows, second: BatchRows) -> tuple[str, str] | None:
    """What each side says, if that is not the same. Of fields, only those that differ."""
    one, other = (result for row in pair if (result := _result(row)))
    if first.vote == second.vote == "fields":
        names = [
            name
            for name, subject in subjects_of(first.vote, first.output_schema).items()
            if name in other.fields and len({subject.answer(position_in(row, name)) for row in pair}) > 1
        ]
        said = ["; ".join(f"{name} = {in_words(result.data.get(name))}" for name in names) for result in (one, other)]
        return (said[0], said[1]) if names else None
    said = [result.verdict or result.answer for result in (one, other)]
    return None if matches(*said) else (said[0], said[1])


def _by_field(pairs: list[Pair], first: BatchRows, second: BatchRows) -> dict[str, PairScore]:
    marks = defaultdict[str, list[tuple[bool, bool]]](list)
    for one, other in pairs:
        theirs = field_marks(other, second)
        for name, mark in field_marks(one, first).items():
            marks[name] += [(mark, theirs[name])] if name in theirs else []
    return {name: PairScore.of(listed) for name, listed in marks.items() if listed}


def _headline(names: tuple[str, str], score: PairScore, differing: int, rows: int) -> str:
    if not score.first.total:
        return (
            f"The two differ on {differing:,} of {counted(rows, 'row')}. Without expected answers, neither is scored."
        )
    if score.only_first == score.only_second:
        return f"The two are right equally often on these {counted(score.first.total, 'row')}."
    better, worse = names if score.only_first > score.only_second else names[::-1]
    p = f"p {value}" if (value := p_value(score.p)).startswith("<") else f"p = {value}"
    if score.p < SIGNIFICANCE:
        return f"{better} is right more often than {worse} ({p})."
    return f"{better} is ahead of {worse}, but the lead may be chance ({p})."


def _method(first: BatchRows, second: BatchRows, shared: list[Pair], answered: int, scored: int) -> Iterator[str]:
    if scored:
        yield (
            "Intervals are 95% Wilson intervals. p is from an exact McNemar test on the rows that only one batch got"
            " right; a high p does not show that the two are equal. Where a row has no expected answer, a person's"
            " review serves as one."
        )
    yield "Each batch is judged by its panel's own results. A reused call counts at what it first cost."
    for side, batch in enumerate((first, second)):
        if alone := len(batch.rows) - len(shared):
            yield f"Left out, as only in {batch.name}: {counted(alone, 'row')}."
        if lacking := sum(not _result(pair[side]) for pair in shared):
            yield f"Left out, as failed or unfinished in {batch.name}: {counted(lacking, 'row')}."
    if scored and answered > scored:
        yield f"Not scored, with no readable expected answer: {counted(answered - scored, 'row')}."
