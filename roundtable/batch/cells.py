"""A run as the cells of its row."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from roundtable.domain.runs import Citation, Pause, Run
from roundtable.files.cells import Cell
from roundtable.files.grid import folded
from roundtable.workflow.vote import votes_in

COLUMNS = (
    *("rt_status", "rt_answer", "rt_verdict", "rt_agreement", "rt_dissent", "rt_citations", "rt_unverified"),
    *("rt_assumptions", "rt_warnings", "rt_question", "rt_reply", "rt_cost_usd", "rt_error", "rt_run_id"),
)
# These follow the data, so that every column of an earlier release keeps its place.
LAST_COLUMNS = ("rt_votes",)
# Typed into rt_reply, it goes on with the assumption.
ASSUME = "assume"
# Put before a reply whose question has closed.
UNUSED = "(not used)"


def our_columns(data: Iterable[str] = ()) -> list[str]:
    """The columns that a batch adds to its input, given those of the data."""
    return [*COLUMNS, *data, *LAST_COLUMNS]


def data_columns(schema: Mapping[str, Any] | None, taken: Iterable[str]) -> dict[str, str | None]:
    """The column for each field of the data. None stands for all of it, if it has no named fields."""
    if schema is None:
        return {}
    used = {folded(name) for name in (*taken, *our_columns())}

    def free(name: str) -> str:
        return free(f"rt_data_{name}") if folded(name) in used else name

    return {free(name): name for name in schema.get("properties") or ()} or {free("rt_data"): None}


def cells_of(run: Run, data: Mapping[str, str | None]) -> dict[str, Cell]:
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
            "rt_dissent": "\n".join(f"{item.seat}: {item.position}" for item in result.dissent),
            "rt_citations": "\n".join(_quote(cited) for cited in result.citations if cited.verified),
            "rt_unverified": "\n".join(map(_quote, unverified)),
            "rt_assumptions": "\n".join(result.assumptions),
            "rt_warnings": "\n".join([*(f"{a.seat} was absent. {a.reason}" for a in result.absent), *result.warnings]),
        }
        fields = result.data if isinstance(result.data, dict) else {}
        cells |= {column: result.data if name is None else fields.get(name) for column, name in data.items()}
    return {column: cell for column, cell in cells.items() if cell not in (None, "")}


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
    return f'{cited.source}{f", {cited.locator}" if cited.locator else ""}: "{cited.quote}"'
