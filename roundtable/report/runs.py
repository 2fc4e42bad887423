"""The report of one run."""

from collections.abc import Sequence

from roundtable.domain.events import Event
from roundtable.domain.runs import Run
from roundtable.report.movement import movement_of
from roundtable.report.rendering import Format, render
from roundtable.report.spending import spending_of
from roundtable.report.transcript import transcript_of


def run_report(run: Run, events: Sequence[Event], format: Format) -> str:  # noqa: A002
    """A whole document for a run in any status, given its stored events."""
    return render(
        "run",
        format,
        run=run,
        movement=movement_of(run, events),
        spending=spending_of(run, events),
        transcript=transcript_of(events),
    )
