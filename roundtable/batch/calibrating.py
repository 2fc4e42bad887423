"""Calibrating on a batch: its runs' votes, with labels from a column or from reviews. No model is called."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from roundtable.batch import report_rows
from roundtable.batch.expected import label_reader
from roundtable.batch.sheets.sheet import Sheet
from roundtable.domain import inputs
from roundtable.domain.batches import BatchRow, BatchRows
from roundtable.domain.calibration import ACCURACY, RISK, VERDICT, Calibration, Panel
from roundtable.domain.errors import InvalidInputError
from roundtable.domain.runs import Result, Run, Usage
from roundtable.domain.table import Table
from roundtable.domain.text import counted, excerpt
from roundtable.fitting.examples import FEWEST_LABELS, Example, Pilot, Target
from roundtable.runtime import batches
from roundtable.runtime.engine import Engine
from roundtable.runtime.services import Services
from roundtable.runtime.table.panel import panel_of
from roundtable.runtime.table.resolve import resolve
from roundtable.workflow.right_answers import Labels, reviewed_labels, verdict_in
from roundtable.workflow.weighing.subjects import RunVotes, Votes, subjects_of

_ROWS_NAMED = 5
# If a smaller share of hand-picked reviews confirm the panel, the rows were picked for being wrong.
_FEWEST_CONFIRMED = 0.1


@dataclass(frozen=True, slots=True)
class CalibrationRequest:
    """docs/calibration.md says what each of these does."""

    expected_column: str | None = None
    accuracy: float = ACCURACY
    risk: float = RISK
    recall: Mapping[str, float] | None = None

    def __post_init__(self) -> None:
        inputs.name("expected column", self.expected_column)
        inputs.chance("accuracy", self.accuracy)
        inputs.chance("risk", self.risk)
        if not isinstance(self.recall, Mapping | None):
            raise InvalidInputError('recall must give a label its recall, as in {"include": 0.95}.')
        for recall in (self.recall or {}).values():
            inputs.chance("recall", recall)


@dataclass(slots=True)
class _Votes:
    """The rows of a batch on which one and the same panel voted."""

    table: Table
    panel: Panel
    rows: list[tuple[BatchRow, Run, Result]]
    # What was left out, and why.
    notes: list[str] = field(default_factory=list)


async def calibrate_stored(engine: Engine, target: str, request: CalibrationRequest) -> Calibration:
    """Calibrate on the batch that has this name, or that wrote this file."""
    async with engine.open() as store:
        found = await report_rows.of_stored_batch(engine, target, None)
        if found is None:
            await batches.require_batch(store, target)
        assert found
        return await calibrate(engine.services, found.name, found, request)


async def calibrate(services: Services, name: str, batch: BatchRows, request: CalibrationRequest) -> Calibration:
    votes = await _votes_in(services, name, batch)
    usage = await batches.opening_usage(services.store, name, [run.id for _, run, _ in votes.rows])
    return await asyncio.to_thread(_fit, votes, _costs(votes.table, list(usage.values())), request)


def _fit(votes: _Votes, costs: Mapping[str, float | None], request: CalibrationRequest) -> Calibration:
    from roundtable.fitting.calibration import fit_calibration  # Only this needs numpy, which is slow to import.

    table = votes.table
    target = Target(request.accuracy, request.risk, dict(_recalls(table, request.recall or {})))
    examples, label_notes = _examples(votes, request.expected_column)
    labelled = [example for example in examples if example.labels]
    unlabelled = [example for example in examples if not example.labels]
    pilot = Pilot(subjects_of(table.vote, table.output_schema), costs, labelled, unlabelled)
    notes = [*label_notes, *votes.notes]
    if not pilot.labelled_subjects:
        raise InvalidInputError(" ".join([_too_few(pilot, request), *notes]), code="too_few_labels")
    if others := [name for name in pilot.subjects if name not in pilot.labelled_subjects]:
        notes.append(
            f"With under {FEWEST_LABELS} labels, these fields keep a plain vote, and neither a row's confidence nor "
            f"the guarantee covers them: {', '.join(others)}."
        )
    return fit_calibration(pilot, votes.panel, target, notes)


async def _votes_in(services: Services, name: str, batch: BatchRows) -> _Votes:
    """The rows that were voted on by the panel of the newest."""
    done = [(row, row.run, row.run.result) for row in batch.rows if row.run and row.run.result]
    if not done:
        raise InvalidInputError(f"The batch '{batch.name}' has no finished row to calibrate on.", code="too_few_labels")
    tables = await batches.tables_of_runs(services, name)
    newest = max((run for _, run, _ in done), key=lambda run: run.created_at)
    table = tables[newest.id]
    if not (isinstance(table, Table) and table.vote):
        raise InvalidInputError(
            f"'{table.name}' has no `vote`, and only votes can be weighed. Run the pilot on a table that has one."
        )
    set_ups = {(id(tables[run.id]), run.model): tables[run.id] for _, run, _ in done}
    panels = {
        key: (panel_of(resolve(one, key[1])), one.stop_when_sure)
        for key, one in set_ups.items()
        if isinstance(one, Table)
    }
    wanted = panels[id(table), newest.model]
    alike = [(row, run, result) for row, run, result in done if panels.get((id(tables[run.id]), run.model)) == wanted]
    voted = [(row, run, result) for row, run, result in alike if result.tally and result.stop_reason != "budget"]
    spared = [tables[run.id] for _, run, result in voted if result.tally and result.tally.spared]
    if any(isinstance(one, Table) and one.calibration and one.calibration.sparing for one in spared):
        raise InvalidInputError(
            f"An earlier calibration spared seats on {counted(len(spared), 'row')} of '{batch.name}', so their votes "
            "are unknown. Run the labelled rows without stop_when_sure, and calibrate on those."
        )
    left_out = {
        "made by an earlier table or model": len(done) - len(alike),
        "answered without a vote, or cut short by a cap": len(alike) - len(voted),
        "not finished": len(batch.rows) - len(done),
    }
    notes = [f"Left out, as {why}: {counted(number, 'row')}." for why, number in left_out.items() if number]
    return _Votes(table, wanted[0].model_copy(update={"spared_seats": bool(spared)}), voted, notes)


def _examples(votes: _Votes, column: str | None) -> tuple[list[Example], list[str]]:
    """An example for each row, and what there is to say about the labels."""
    table = votes.table
    subjects = subjects_of(table.vote, table.output_schema)
    mistakes = _only_mistakes([run for _, run, _ in votes.rows]) if column is None else set()
    if column is None:
        labels = [
            {} if run.id in mistakes else reviewed_labels(run, table.vote, table.output_schema)
            for _, run, _ in votes.rows
        ]
    else:
        columns = list(dict.fromkeys(name for row, _, _ in votes.rows for name in row.cells))
        read = label_reader(table, Sheet(columns, [], origin="the batch"), column) if votes.rows else None
        labels = [read(row.cells) for row, _, _ in votes.rows] if read else []
    # If every row is reviewed, it does not matter in what order.
    is_sample = column is not None or all(labels)
    examples = [
        Example(
            _votes_of(result),
            {name: subjects[name].answer(label) for name, label in own.items() if label is not None},
            is_random=is_sample or (run.review is not None and run.review.picked == "random"),
            unheard=_unheard(table, result),
        )
        for (_, run, result), own in zip(votes.rows, labels, strict=True)
    ]
    notes = [*_unreadable(votes, labels, column), *_about_the_sample(examples, column)]
    if mistakes:
        notes.append(
            f"Left out, as people picked them for being wrong: {counted(len(mistakes), 'review')}. Mistakes alone "
            "would teach that the seats are always wrong. Confirm the right rows too, as with ok in rt_correction."
        )
    return examples, notes


def _only_mistakes(runs: Sequence[Run]) -> set[str]:
    """The ids of the runs that people chose to review themselves, if they did little but correct them."""
    chosen = {run.id: run.review for run in runs if run.review and run.review.picked is None}
    confirmed = sum(review.status == "confirmed" for review in chosen.values())
    is_one_sided = confirmed < _FEWEST_CONFIRMED * len(chosen) and not all(run.review for run in runs)
    return set(chosen) if is_one_sided else set()


def _votes_of(result: Result) -> RunVotes:
    if result.fields:
        return {name: Votes(one.rounds[-1], one.rounds[0]) for name, one in result.fields.items() if one.rounds}
    latest = {one.seat: one.position for one in result.positions}
    last = {seat: position for seat, position in latest.items() if position is not None}
    first = {one.seat: one.position for one in result.positions if one.round == 1 and one.position is not None}
    return {VERDICT: Votes(last, last if first == last else first)}


def _unheard(table: Table, result: Result) -> set[str]:
    return {seat.id for seat in table.seats}.difference(one.seat for one in result.positions if one.round == 1)


def _unreadable(votes: _Votes, labels: Sequence[Labels], column: str | None) -> Iterator[str]:
    """Say which labels cannot be read. Refuse if that is most of them, since the column is then the wrong one."""
    rows = [(row, own) for (row, _, _), own in zip(votes.rows, labels, strict=True) if None in own.values()]
    if not rows:
        return
    vote = votes.table.vote
    kinds = {"number": "a number", "text": "a short answer", "fields": "values that fit the fields"}
    kind = f"one of {', '.join(vote)}" if isinstance(vote, list) else kinds[str(vote)]
    named = ", ".join(f"row {row.number} ({_what_is_wrong(row, own, column)})" for row, own in rows[:_ROWS_NAMED])
    problem = f"The labels of {counted(len(rows), 'row')} cannot be read as {kind}: {named}"
    problem += " and more." if len(rows) > _ROWS_NAMED else "."
    if 2 * sum(not any(own.values()) for _, own in rows) > sum(map(bool, labels)):
        raise InvalidInputError(problem, code="unreadable_labels")
    yield f"{problem} They are left out."


def _what_is_wrong(row: BatchRow, labels: Labels, column: str | None) -> str:
    if VERDICT not in labels:
        return ", ".join(name for name, label in labels.items() if label is None)
    cell = row.cells.get(Sheet(list(row.cells), []).column(column or "rt_verdict") or "")
    return f"“{excerpt(str(cell), 40)}”"


def _about_the_sample(examples: Sequence[Example], column: str | None) -> Iterator[str]:
    labelled = [example for example in examples if example.labels]
    if column is not None and labelled:
        yield "The guarantee holds if the labelled rows are a random sample of the rows that you go on to run."
    if chosen := sum(not example.is_random for example in labelled):
        yield f"Not from a random sample, and so used only for the weights: {counted(chosen, 'review')}."


def _too_few(pilot: Pilot, request: CalibrationRequest) -> str:
    where = "reviewed" if request.expected_column is None else f"labelled in '{request.expected_column}'"
    advice = "Review some, or name the column that has the right answers. " if request.expected_column is None else ""
    return (
        f"There are too few labels: {len(pilot.examples)} of {counted(len(pilot.rows), 'row')} {where}. {advice}"
        f"A calibration needs {FEWEST_LABELS} labels, and a few hundred to accept many rows."
    )


def _recalls(table: Table, recalls: Mapping[str, float]) -> Iterator[tuple[str, float]]:
    for label, recall in recalls.items():
        if not isinstance(table.vote, list):
            raise InvalidInputError("A recall can be guaranteed only where the `vote` is a list of choices.")
        if (choice := verdict_in(str(label), table.vote)) is None:
            raise InvalidInputError(f"The label '{excerpt(str(label), 40)}' is not one of {', '.join(table.vote)}.")
        yield subjects_of(table.vote, None)[VERDICT].answer(choice), recall


def _costs(table: Table, usage: Sequence[Mapping[str, Usage]]) -> dict[str, float | None]:
    """The mean cost of each seat's first round, where all its calls have a price."""
    costs: dict[str, float | None] = {}
    for seat in table.seats:
        paid = [own[seat.id].cost_usd for own in usage if seat.id in own and own[seat.id].model_calls]
        known = [cost for cost in paid if cost is not None]
        costs[seat.id] = round(fmean(known), 12) if known and len(known) == len(paid) else None
    return costs
