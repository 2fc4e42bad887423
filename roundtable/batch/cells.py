"""A run as the cells of its row."""

import re
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple, cast

from roundtable.batch.sheets.sheet import Tint
from roundtable.domain.flow import Definition
from roundtable.domain.runs import Citation, Pause, Result, Run
from roundtable.files.cells import Cell
from roundtable.files.grid import folded
from roundtable.workflow.fields.schema import fields_of
from roundtable.workflow.vote import votes_in

COLUMNS = (
    *("rt_status", "rt_answer", "rt_verdict", "rt_agreement", "rt_dissent", "rt_citations", "rt_unverified"),
    *("rt_assumptions", "rt_warnings", "rt_question", "rt_reply", "rt_cost_usd", "rt_error", "rt_run_id"),
)
# These follow the data, so that every column of an earlier release keeps its place.
LAST_COLUMNS = ("rt_votes", "rt_counted_by", "rt_confidence", "rt_review", "rt_correction")
# Typed into rt_reply, it goes on with the assumption.
ASSUME = "assume"
# Put before a reply whose question has closed.
UNUSED = "(not used)"

_SHARED_CHARS = 16
_Shows = Literal["value", "votes", "quote"]
_ENDINGS: dict[str, _Shows] = {"": "value", ".votes": "votes", ".quote": "quote"}


class DataColumn(NamedTuple):
    """What a column shows of a field. A `field` of None stands for all the data, if it has no named fields."""

    field: str | None
    shows: _Shows = "value"


def our_columns(data: Iterable[str] = ()) -> list[str]:
    """The columns that a batch adds to its input, given those of the data."""
    return [*COLUMNS, *data, *LAST_COLUMNS]


def data_columns(table: Definition, taken: Iterable[str]) -> dict[str, DataColumn]:
    """The columns for the table's data, under names that neither the input nor our other columns have."""
    if table.output_schema is None:
        return {}
    used = {folded(name) for name in (*taken, *our_columns())}

    def free(name: str, endings: Collection[str] = ("",)) -> str:
        return free(f"rt_data_{name}", endings) if any(folded(name + ending) in used for ending in endings) else name

    if table.vote != "fields":
        named = {free(name): DataColumn(name) for name in table.output_schema.get("properties") or ()}
        return named or {free("rt_data"): DataColumn(None)}
    columns: dict[str, DataColumn] = {}
    for name in fields_of(table.output_schema).parts:
        header = free(name, _ENDINGS)
        columns |= {header + ending: DataColumn(name, shows) for ending, shows in _ENDINGS.items()}
        used.update(folded(header + ending) for ending in _ENDINGS)
    return columns


def column_named(header: str) -> DataColumn:
    """What a data column of an earlier table showed, as far as its header tells."""
    name = re.sub(r"\A(?:rt_data_)+", "", header)
    ending = next((ending for ending in _ENDINGS if ending and name.endswith(ending)), "")
    return DataColumn(None if name == "rt_data" else name.removesuffix(ending), _ENDINGS[ending])


def cells_of(run: Run, data: Mapping[str, DataColumn]) -> dict[str, Cell]:
    cells: dict[str, Cell] = {"rt_status": run.status, "rt_cost_usd": run.usage.cost_usd, "rt_run_id": run.id}
    if run.error:
        cells["rt_error"] = f"{run.error.code}: {run.error.message}"
    if run.pauses:
        cells["rt_question"] = question_text(shown_pause(run.pauses))
    if result := run.result:
        unverified = [cited for cited in result.citations if not cited.verified]
        cells |= {
            "rt_answer": result.answer,
            "rt_verdict": result.verdict,
            "rt_agreement": None if result.agreement is None else round(result.agreement, 4),
            "rt_votes": votes_in(result.tally) if result.tally else None,
            "rt_counted_by": result.tally.counted_by if result.tally else None,
            "rt_confidence": result.confidence,
            "rt_review": {True: "accepted", False: "needed", None: None}[result.accepted],
            "rt_dissent": "\n".join(f"{item.seat}: {item.position}" for item in result.dissent),
            "rt_citations": "\n".join(_quote(cited) for cited in result.citations if cited.verified),
            "rt_unverified": "\n".join(map(_quote, unverified)),
            "rt_assumptions": "\n".join(result.assumptions),
            "rt_warnings": "\n".join([*(f"{a.seat} was absent. {a.reason}" for a in result.absent), *result.warnings]),
        }
        cells |= {header: _data_cell(result, column) for header, column in data.items()}
    return {column: _shared(cell) for column, cell in cells.items() if cell not in (None, "")}


def _shared(cell: Cell) -> Cell:
    """One copy of a short text, such as a verdict, for the thousands of rows that have it."""
    return sys.intern(cell) if type(cell) is str and len(cell) < _SHARED_CHARS else cell


def tints_of(run: Run, data: Mapping[str, DataColumn]) -> dict[str, Tint]:
    """The cells whose values a person should check."""
    fields = run.result.fields if run.result else {}
    tints: dict[str, Tint] = {}
    for header, (name, shows) in data.items():
        if shows != "value" or not (field := fields.get(name or "")):
            continue
        if field.supported is False:
            tints[header] = "unsupported"
        elif len(field.tally.positions) != 1:
            tints[header] = "disputed"
    return tints


def _data_cell(result: Result, column: DataColumn) -> Cell:
    name, shows = column
    if name is None:
        return cast("Cell", result.data)
    if shows == "value":
        return result.data.get(name) if isinstance(result.data, dict) else None
    if not (field := result.fields.get(name)):
        return None
    if shows == "votes":
        return votes_in(field.tally)
    verified = (cited.quote for cited in field.citations if cited.verified)
    return None if field.supported is False else next(verified, None)


def shown_pause(pauses: Sequence[Pause]) -> Pause:
    """A row shows one question at a time: one that a reply in the sheet can answer, if it has any."""
    return next((pause for pause in pauses if pause.kind == "clarification"), pauses[0])


def question_text(pause: Pause) -> str:
    if pause.kind != "clarification":
        return f"{pause.question} (Answer this in the inbox, not here.)"
    options = f" Options: {'; '.join(pause.options)}." if pause.options else ""
    assumption = f' Reply "{ASSUME}" for: {pause.assumption}' if pause.assumption else ""
    return f"{pause.question}{options}{assumption}"


def _quote(cited: Citation) -> str:
    place = ", ".join(filter(None, [cited.source, cited.locator, "by OCR" if cited.ocr else ""]))
    return f'{place}: "{cited.quote}"'
