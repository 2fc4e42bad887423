"""Open questions, with equal ones shown once."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType

from roundtable.cli.hints import Hints, option
from roundtable.cli.text import one_line, styled
from roundtable.cli.views.pauses import open_question
from roundtable.cli.views.wording import SHORT_ID, local_time
from roundtable.domain.inbox import PauseGroup
from roundtable.domain.runs import Pause, Run
from roundtable.domain.text import counted, excerpt

_SHOWN = 3


def group_list(groups: Sequence[PauseGroup], hints: Hints, batch: str | None) -> Iterator[RenderableType]:
    for number, group in enumerate(groups):
        if number:
            yield ""
        yield askers(group)
        everyone = ["--all", *option("--batch", batch)] if len(group.pauses) > 1 else []
        yield open_question(spokesman(group), hints, everyone)


def askers(group: PauseGroup) -> RenderableType:
    # Only in a group are the lines cut at the terminal's edge.
    return Group(*_asker_lines(group))


def _asker_lines(group: PauseGroup) -> Iterator[RenderableType]:
    first, *others = pauses = group.pauses
    if not others:
        asked = f"Run {first.run_id[:SHORT_ID]}, {local_time(first.created_at)}"
        yield one_line(f"{asked}: {excerpt(first.task, 120)}", "dim")
        return
    yield styled((f"Asked {len(pauses):,} times", "bold cyan"), (f", since {local_time(first.created_at)}", "dim"))
    for pause in pauses[:_SHOWN]:
        line = one_line(f"{pause.run_id[:SHORT_ID]} {excerpt(pause.task, 120)}", "dim")
        line.pad_left(2)
        yield line
    if more := len(pauses[_SHOWN:]):
        yield styled(f"  and {more:,} more", style="dim")


def spokesman(group: PauseGroup) -> Pause:
    """The first pause, without passing off its own assumption or deadline as that of all."""
    first, assumptions = group.pauses[0], {pause.assumption for pause in group.pauses}
    assumption = first.assumption if all(assumptions) else None
    if assumption and len(assumptions) > 1:
        assumption = f"each has its own, such as: {assumption}"
    earliest = min((pause.expires_at for pause in group.pauses if pause.expires_at), default=None)
    return first.model_copy(update={"assumption": assumption, "expires_at": earliest})


def ways_on(runs: Sequence[Run], hints: Hints) -> Iterator[RenderableType]:
    """How to go on with runs whose answers were only stored."""
    if hints.url:  # The server goes on by itself.
        return
    for batch in dict.fromkeys(run.batch for run in runs if run.batch):
        yield styled(f"To go on, run the batch '{batch}' again.")
    loose = list(dict.fromkeys(run.id for run in runs if not run.batch))
    for run_id in loose[:_SHOWN]:
        yield hints.to(f"To go on with run {run_id[:SHORT_ID]}", "resume", run_id)
    if more := len(loose[_SHOWN:]):
        yield hints.to(f"To find the {counted(more, 'other run')} to resume", "runs", "--status", "queued")
