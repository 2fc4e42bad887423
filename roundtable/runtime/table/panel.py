"""Whether a table is the one that its calibration was fitted on."""

from collections.abc import Iterator

from roundtable.domain.calibration import Calibration, Panel
from roundtable.domain.errors import InvalidTableError
from roundtable.domain.table import Seat, Table, outside_agent_of
from roundtable.domain.text import fingerprint
from roundtable.runtime.table.resolve import ResolvedTable
from roundtable.workflow.weighing.subjects import subjects_of

_REWORDED = (
    "The table's instructions, tools, schema or routing have changed since its calibration was fitted, "
    "so the confidence and the promised accuracy may not hold."
)


def panel_of(resolved: ResolvedTable) -> Panel:
    table = resolved.table
    return Panel(
        vote=sorted(table.vote) if isinstance(table.vote, list) else table.vote or "",
        seats={seat.id: _model_of(resolved, seat) for seat in table.seats},
        mode=table.mode,
        max_rounds=table.max_rounds,
        wording=_wording(table),
    )


def check_calibrations(resolved: ResolvedTable) -> None:
    """Refuse a calibration that was fitted on another panel, here or at a table that sits here."""
    for at in resolved.all():
        if at.table.calibration and (differences := list(_differences(at, at.table.calibration))):
            raise InvalidTableError(
                f"The calibration was fitted on another table than '{at.table.name}': {'; '.join(differences)}. "
                "Calibrate on a pilot of this table."
            )


def calibration_warnings(table: Table) -> list[str]:
    return [_REWORDED] if table.calibration and table.calibration.panel.wording != _wording(table) else []


def _differences(resolved: ResolvedTable, calibration: Calibration) -> Iterator[str]:
    table = resolved.table
    then = calibration.panel
    now = panel_of(resolved)
    if then.seats.keys() != now.seats.keys():
        yield f"its seats were {', '.join(then.seats)}, and are now {', '.join(now.seats)}"
    for seat, model in now.seats.items():
        if then.seats.get(seat, model) != model:
            yield f"the model of the seat {seat} was {then.seats[seat]}, and is now {model}"
    for key in ("vote", "mode", "max_rounds"):
        if getattr(then, key) != getattr(now, key):
            yield f"`{key}` was {getattr(then, key)!r}, and is now {getattr(now, key)!r}"
    gone = calibration.weights.keys() - subjects_of(table.vote, table.output_schema).keys()
    if gone and then.vote == now.vote:
        yield f"it had the fields {', '.join(sorted(gone))}"
    if then.spared_seats and not table.stop_when_sure:
        yield "it had `stop_when_sure`, so the labels say nothing of rows on which all seats vote"


def _model_of(resolved: ResolvedTable, seat: Seat) -> str:
    if inner := resolved.inner.get(seat.id):
        return f"a table of {', '.join(_model_of(inner, one) for one in inner.table.seats)}"
    if outside_agent_of(seat):  # A server's callers get the calibration, and must not learn its addresses.
        return f"the agent {seat.agent or fingerprint(seat.a2a)[:8]}"
    name = seat.model or resolved.model
    return (name in resolved.configs and resolved.configs[name].model) or name


def _wording(table: Table) -> str:
    seats = {seat.id: [seat.instructions, seat.tools, seat.table and _wording(seat.table)] for seat in table.seats}
    return fingerprint([sorted(seats.items()), table.output_schema, table.routing and table.manager.instructions])[:16]
