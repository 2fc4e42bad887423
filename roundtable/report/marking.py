"""Whether a row's result is right: its verdict, or each of its fields."""

from collections import Counter
from dataclasses import dataclass, replace

from roundtable.domain.batches import BatchRow, BatchRows
from roundtable.report.scoring import Score, expected_position, matches
from roundtable.workflow.fields.values import shown
from roundtable.workflow.right_answers import reviewed_labels
from roundtable.workflow.weighing.subjects import subjects_of

_NULL = shown(None)


@dataclass(slots=True)
class FieldScore(Score):
    """Of the wrong values, those `missed` are null, and those `invented` stand where null was expected."""

    missed: int = 0
    invented: int = 0
    unreadable: int = 0


def is_right(row: BatchRow, batch: BatchRows) -> bool | None:
    """None unless the row has a result and something to expect. With fields, all that are expected must be right."""
    if not (row.run and row.run.result):
        return None
    if batch.vote == "fields":
        return all(marks.values()) if (marks := field_marks(row, batch)) else None
    expected = expected_position(row, batch.vote)
    return None if expected is None else matches(row.run.result.verdict, expected)


def field_marks(row: BatchRow, batch: BatchRows) -> dict[str, bool]:
    subjects = subjects_of(batch.vote, batch.output_schema)
    return {
        name: subjects[name].answer(label) == subjects[name].answer(position_in(row, name))
        for name, label in row.labels.items()
        if label is not None and name in subjects and row.run and row.run.result
    }


def field_scores(batch: BatchRows) -> dict[str, FieldScore]:
    scores = {name: FieldScore() for name in subjects_of(batch.vote, batch.output_schema)}
    for row in batch.rows:
        for name, mark in field_marks(row, batch).items():
            scores[name].add(mark)
            scores[name].missed += not mark and position_in(row, name) == _NULL
            scores[name].invented += not mark and row.labels[name] == _NULL
    unreadable = Counter(name for row in batch.rows for name, label in row.labels.items() if label is None)
    return {
        name: replace(score, unreadable=unreadable[name])
        for name, score in scores.items()
        if score.total or unreadable[name]
    }


def position_in(row: BatchRow, name: str) -> str:
    """The panel's value for a field, spelled as in a tally."""
    data = row.run.result.data if row.run and row.run.result else None
    return shown(data.get(name) if isinstance(data, dict) else None)


def expecting_its_review(row: BatchRow, batch: BatchRows) -> BatchRow:
    """The row with a person's review as what is expected, unless it has an expected answer."""
    if row.expected or not (row.run and (review := row.run.review)):
        return row
    labels = reviewed_labels(row.run, batch.vote, batch.output_schema) if batch.vote == "fields" else {}
    return replace(row, expected=review.verdict, labels=labels)
