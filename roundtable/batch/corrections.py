"""The column `rt_correction`: what a person typed there, and how a review is shown in a row."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from roundtable.batch.cells import DataColumn
from roundtable.batch.sheets.excel import text_in
from roundtable.batch.sheets.sheet import Row, Sheet
from roundtable.domain.errors import ConflictError, InvalidInputError, NotFoundError
from roundtable.domain.runs import Result, Review
from roundtable.domain.text import typed_value
from roundtable.files.cells import Cell, text_of
from roundtable.runtime import batches
from roundtable.runtime.engine import Engine
from roundtable.runtime.labels import Label, same_verdict
from roundtable.workflow.fields.schema import fields_of
from roundtable.workflow.fields.values import in_words
from roundtable.workflow.right_answers import fields_in, json_in

_CONFIRMING = ("ok", "confirm", "confirmed", "✓")
# Its key among corrected fields.
_VERDICT = "rt_verdict"


@dataclass(slots=True)
class Correction:
    """What stands in a row's cell and is not stored yet. An empty text takes a correction back."""

    text: str
    run_id: str
    # When its file was saved.
    saved_at: float
    # Why it cannot be stored. It then stays in its cell.
    problem: str | None = None


def reviewed_cells(review: Review, panel: Label, data: Mapping[str, DataColumn]) -> dict[str, Cell]:
    """The cells that a review changes. `rt_warnings` is to be added to the row's own."""
    cells: dict[str, Cell] = {"rt_review": review.status}
    if review.status == "confirmed":
        return cells
    by_panel = panel.data if isinstance(panel.data, dict) else {}
    fields = review.data if isinstance(review.data, dict) else {}
    changed = {name: fields[name] for name in (review.corrected_fields if by_panel else fields)}
    said = [f"{name} = {in_words(by_panel.get(name))}" for name in changed if by_panel]
    for header, (name, shows) in data.items():
        if name is None:
            cells[header] = review.data
        elif name in changed:  # The votes and the quote were for another value.
            cells[header] = changed[name] if shows == "value" else None
    correction: Any = changed or review.data
    if review.verdict is not None and not same_verdict(review.verdict, panel.verdict):
        cells["rt_verdict"] = review.verdict
        correction = {_VERDICT: review.verdict, **changed} if changed else review.verdict
        said = [*filter(None, [panel.verdict]), *said]
    warning = f"A person corrected this. The panel said: {'; '.join(said)}." if said else None
    return cells | {"rt_correction": text_of(correction), "rt_warnings": warning}


def correction_in(sheet: Sheet, row: Row, saved_at: float) -> Correction | None:
    """The row's correction, unless it is one that a batch wrote there."""
    if not sheet.column("rt_correction"):
        return None
    text = _text(sheet, row, "rt_correction")
    is_corrected = _text(sheet, row, "rt_review") == "corrected"
    is_new = not _shows_its_correction(sheet, row) if is_corrected else bool(text)
    return Correction(text, _text(sheet, row, "rt_run_id"), saved_at) if is_new else None


def _shows_its_correction(sheet: Sheet, row: Row) -> bool:
    """Whether the row's other cells have the values in its correction, as they do when a batch has written them."""
    if not (text := _text(sheet, row, "rt_correction")):
        return False
    if text in (_text(sheet, row, column) for column in ("rt_verdict", "rt_data")):
        return True
    fields = json_in(text)
    return isinstance(fields, dict) and all(
        _text(sheet, row, f"rt_data_{name}" if sheet.column(f"rt_data_{name}") else name) == text_of(value).strip()
        for name, value in fields.items()
    )


async def take(engine: Engine, correction: Correction) -> bool:
    """Store the correction as a review. If it cannot be, it gets its `problem`."""
    try:
        if not correction.run_id:
            raise InvalidInputError("The row had no result to review yet.")
        run = await engine.get(correction.run_id)
        if run.review and run.review.reviewed_at.timestamp() > correction.saved_at:
            return True  # The later word stands.
        if not correction.text:
            await engine.undo_review(run.id)
            return True
        table = await batches.table_of_run(engine.services, run.id)
        is_a_choice = isinstance(table.vote, list) and any(same_verdict(one, correction.text) for one in table.vote)
        if run.result is None or (correction.text.casefold().rstrip(".!") in _CONFIRMING and not is_a_choice):
            await engine.review(run.id)
        else:
            verdict, data = _read(correction.text, table.output_schema, run.result, has_verdict=table.vote != "fields")
            await engine.review(run.id, verdict=verdict, data=data)
    except (InvalidInputError, ConflictError, NotFoundError) as error:
        correction.problem = error.message
    return correction.problem is None


def _read(text: str, schema: Mapping[str, Any] | None, result: Result, *, has_verdict: bool) -> Label:
    """The whole label. The cell holds all of a row's corrections, so what it leaves out is the panel's."""
    if schema is None:
        return Label(text, None)
    names = list(fields_of(schema).parts)
    given = json_in(text)
    if not names:
        return Label(result.verdict, given) if isinstance(given, list | dict) else Label(text, result.data)
    fields = fields_in(text, [*names, _VERDICT])
    if not fields and not has_verdict:
        if len(names) > 1:
            raise InvalidInputError(f"Name the field to correct, as in: {names[0]} = VALUE.")
        fields = {names[0]: typed_value(text)}
    if not fields:
        return Label(text, result.data)
    verdict = fields.pop(_VERDICT, result.verdict if has_verdict else None)
    return Label(verdict, (result.data or {}) | fields)


def _text(sheet: Sheet, row: Row, column: str) -> str:
    return text_in(sheet, column)(row)
