"""Many things at once: runs, a run's turns, and the prompts of MCP servers."""

from collections.abc import Iterable, Iterator, Sequence

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table

from roundtable.cli.text import one_line, styled
from roundtable.cli.views.calls import arguments, call_status
from roundtable.cli.views.layout import SHORT_ID, cost, listing, local_time, prose, stage_title
from roundtable.cli.views.narration import narrate
from roundtable.domain.events import Event
from roundtable.domain.offers import McpPrompt
from roundtable.domain.runs import Run
from roundtable.domain.text import excerpt
from roundtable.report.wording import describe, speaker

_NARRATED = (
    *("intent.routed", "direct.skipped", "clarification.required", "approval.required", "pause.answered"),
    *("turn.failed", "validation.passed", "validation.failed", "run.interjected"),
)
_RESULT_CHARS = 600
_STATUS_STYLES = {"succeeded": "green", "failed": "red", "waiting_input": "yellow", "cancelled": "dim"}


def run_table(runs: Sequence[Run], width: int | None) -> Table:
    rows = [
        {
            "RUN": one_line(run.id[:SHORT_ID] if width else run.id, "cyan"),
            "STATUS": one_line(run.status, _STATUS_STYLES.get(run.status, "")),
            "STARTED": one_line(local_time(run.created_at), "dim"),
            "TABLE": one_line(excerpt(run.table, 16)),
            "COST": one_line(cost(run.usage)),
            "TASK": one_line(excerpt(run.task, 120)),
        }
        for run in runs
    ]
    return listing(rows, width, {"STARTED": 70, "TABLE": 90, "COST": 100}, stretched="TASK")


def turns(events: Iterable[Event], *, rendered: bool) -> Iterator[RenderableType]:
    for event in events:
        data = event.data
        who = speaker(event.scope, event.agent_id)
        if event.type == "turn.completed" and (data["text"] or data["position"]):
            yield styled(f"{stage_title(data['stage'], data['round'])}: {who}", style="bold cyan")
            yield prose(data["text"], rendered=rendered)
            if data["position"]:
                yield styled(("Position: ", "dim"), data["position"])
            yield ""
        elif event.type in ("step.completed", "step.failed") and (said := describe(event)):
            yield styled(said.headline, style="bold red" if said.tone == "trouble" else "bold cyan")
            yield from (styled(said.detail), "")
        elif event.type == "tool.started":
            yield styled((who, "bold"), " calls ", (data["tool"], "cyan"), (f"  {data['call_id']}", "dim"))
            yield from (*arguments(data["arguments"]), "")
        elif event.type == "tool.completed":
            status = (call_status(data), "green" if data["status"] == "ok" else "yellow")
            yield styled((who, "bold"), f" {data['tool']}: ", status, (f"  {data['call_id']}", "dim"))
            yield from (Padding.indent(styled(excerpt(data["result"], _RESULT_CHARS)), 2), "")
        elif event.type in _NARRATED and (line := narrate(event)):
            yield from (line, "")


def prompt_list(prompts: Iterable[McpPrompt]) -> Iterator[RenderableType]:
    for prompt in prompts:
        yield styled((f"{prompt.server}.{prompt.name}", "bold cyan"), _about(prompt.description))
        for argument in prompt.arguments:
            need = "" if argument.required else " (optional)"
            yield styled(f"  {argument.name}", (need, "dim"), _about(argument.description))


def _about(description: str) -> str:
    return f": {' '.join(description.split())}" if description.strip() else ""
