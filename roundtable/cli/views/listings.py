"""Many things at once: runs, and a run's turns."""

from collections.abc import Iterable, Iterator, Sequence

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table

from roundtable.cli.text import one_line, styled
from roundtable.cli.views.calls import arguments, call_status
from roundtable.cli.views.narration import narrate
from roundtable.cli.views.prose import prose
from roundtable.cli.views.wording import SHORT_ID, STATUS_STYLES, cost, local_time, stage_title
from roundtable.domain.events import Event
from roundtable.domain.runs import Run
from roundtable.domain.text import excerpt
from roundtable.report.wording import speaker

# The columns that a narrow terminal goes without, and the width from which each is shown.
_OPTIONAL = {"STARTED": 70, "TABLE": 90, "COST": 100}
_ASIDES = (
    *("intent.routed", "direct.skipped", "clarification.required", "approval.required", "pause.answered"),
    *("turn.failed", "validation.passed", "validation.failed", "run.interjected"),
)
_RESULT_CHARS = 600


def run_table(runs: Sequence[Run], width: int | None) -> Table:
    """`width` is the terminal's, or None where there is no limit."""
    columns = {
        "RUN": [one_line(run.id[:SHORT_ID] if width else run.id, "cyan") for run in runs],
        "STATUS": [one_line(run.status, STATUS_STYLES.get(run.status, "")) for run in runs],
        "STARTED": [one_line(local_time(run.created_at), "dim") for run in runs],
        "TABLE": [one_line(excerpt(run.table, 16)) for run in runs],
        "COST": [one_line(cost(run.usage)) for run in runs],
        "TASK": [one_line(excerpt(run.task, 120)) for run in runs],
    }
    shown = [name for name in columns if not width or width >= _OPTIONAL.get(name, 0)]
    table = Table(box=None, pad_edge=False, header_style="dim", expand=bool(width))
    for name in shown:
        table.add_column(name, no_wrap=True, ratio=1 if name == "TASK" else None)
    for row in zip(*(columns[name] for name in shown), strict=True):
        table.add_row(*row)
    return table


def turns(events: Iterable[Event], *, rendered: bool) -> Iterator[RenderableType]:
    for event in events:
        data, who = event.data, speaker(event.scope, event.agent_id)
        if event.type == "turn.completed" and (data["text"] or data["position"]):
            yield styled(f"{stage_title(data['stage'], data['round'])}: {who}", style="bold cyan")
            yield prose(data["text"], rendered=rendered)
            if data["position"]:
                yield styled(("Position: ", "dim"), data["position"])
            yield ""
        elif event.type == "tool.started":
            yield styled((who, "bold"), " calls ", (data["tool"], "cyan"), (f"  {data['call_id']}", "dim"))
            yield from (*arguments(data["arguments"]), "")
        elif event.type == "tool.completed":
            status = (call_status(data), "green" if data["status"] == "ok" else "yellow")
            yield styled((who, "bold"), f" {data['tool']}: ", status, (f"  {data['call_id']}", "dim"))
            yield from (
                Padding(styled(excerpt(data["result"], _RESULT_CHARS)), (0, 0, 0, 2), expand=False),
                "",
            )
        elif event.type in _ASIDES and (line := narrate(event)):
            yield from (line, "")
