"""A batch while it runs, where it stands afterwards, and the list of all."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from roundtable.cli.text import one_line, styled
from roundtable.cli.views.layout import Facts, cost, duration, full_usage, listing, local_time
from roundtable.domain.batches import Batch, BatchSummary
from roundtable.domain.text import counted, excerpt
from roundtable.report.wording import dollars, spent_in_all

_DOT = Text(" · ", "dim")
_WIDEST_BAR = 80


def progress_bar(summary: BatchSummary, width: int) -> RenderableType:
    """The bar measures this command's work. The counts below it are of the whole sheet."""
    share = summary.done_now / summary.to_do if summary.to_do else 1
    bar = Table.grid(padding=(0, 1), expand=True)
    bar.width = min(width, _WIDEST_BAR)
    bar.add_column(no_wrap=True)
    bar.add_column(ratio=1)
    bar.add_column(no_wrap=True)
    bar.add_row(
        one_line(excerpt(summary.name, 20), "bold"),
        ProgressBar(1, share, complete_style="cyan", finished_style="green"),
        one_line(f"{summary.done_now:,}/{summary.to_do:,}"),
    )
    parts = [_counts(summary, zeros=True), _outlook(summary)]
    together = _DOT.join(parts)
    held_up = [one_line(line, "yellow") for line in _held_up(summary)]
    return Group(bar, *([together] if together.cell_len <= width else parts), *held_up)


def progress_line(summary: BatchSummary) -> Text:
    through = styled(f"{summary.done_now:,}/{summary.to_do:,} rows")
    held_up = [styled(line) for line in _held_up(summary)]
    return _DOT.join([through, _counts(summary, zeros=True), _outlook(summary), *held_up])


def _held_up(summary: BatchSummary) -> list[str]:
    if not (reason := summary.blocked_reason):
        return []
    may_leave = "You may close this, and run the same command later."
    return [reason, may_leave] if summary._can_be_left else [reason]


def standing(summary: BatchSummary, *, dry_run: bool, projects: bool, report: str | None) -> RenderableType:
    title = styled((summary.name, "bold"), f": {counted(summary.rows, 'row')}")
    facts = [
        ("Dry run", f"{counted(summary.to_do, 'row')} would be worked on" if dry_run else None),
        ("Usage", full_usage(summary.usage) if summary.usage.model_calls else None),
        ("Spent", spent_in_all(summary)),
        ("Short", f"{counted(summary.short, 'row')} answered with a seat absent" if summary.short else None),
        ("To check", _to_check(summary)),
        ("Review", _to_review(summary)),
        ("Projected", _projection(summary) if projects else None),
        ("Output", None if dry_run else summary.out),
        ("Report", report),
        *(("Warning", warning) for warning in summary.warnings),
        ("Stopped", f"{stop.message} ({stop.code})" if (stop := summary.stopped) else None),
    ]
    return Group(_DOT.join(filter(None, [title, _counts(summary, zeros=False)])), Facts(facts))


def batch_table(batches: Sequence[Batch], width: int | None) -> RenderableType:
    optional = {"CAP": 70, "UPDATED": 90, "OUTPUT": 110}
    numbers = ("DONE", "WAITING", "FAILED", "SPENT", "CAP")
    parts = [styled(f"{batch.name}: {spent}.", style="dim") for batch in batches if (spent := spent_in_all(batch))]
    return Group(listing([_cells(batch) for batch in batches], width, optional, numbers), *parts)


def _cells(batch: Batch) -> dict[str, Text]:
    runs = batch.runs
    caps = [
        *([dollars(batch.max_cost_usd)] if batch.max_cost_usd else []),
        *([counted(batch.max_total_tokens, "token")] if batch.max_total_tokens else []),
    ]
    return {
        "BATCH": one_line(batch.name, "cyan"),
        "DONE": one_line(f"{runs.get('succeeded', 0):,}"),
        "WAITING": one_line(f"{runs.get('waiting_input', 0):,}"),
        "FAILED": one_line(f"{runs.get('failed', 0):,}"),
        # Models without a price add no dollars, and "$0" would say that they were free.
        "SPENT": one_line(dollars(batch.spent_usd) if batch.spent_usd else counted(batch.spent_tokens, "token")),
        "CAP": one_line(", ".join(caps) or "none"),
        "UPDATED": one_line(local_time(batch.updated_at), "dim"),
        "OUTPUT": one_line(batch.out),
    }


def _counts(summary: BatchSummary, *, zeros: bool) -> Text:
    counts = [
        (summary.succeeded, "done", "green"),
        (summary.waiting, "waiting", "yellow"),
        (summary.failed, "failed", "red"),
    ]
    if not zeros:
        counts = [count for count in [*counts, (summary.pending + summary.running, "to do", "")] if count[0]]
    return _DOT.join(styled(f"{number:,} {word}", style=colour if number else "dim") for number, word, colour in counts)


def _outlook(summary: BatchSummary) -> Text:
    usage = summary.usage
    spent = counted(usage.input_tokens + usage.output_tokens, "token") if usage.cost_usd is None else cost(usage)
    if summary.stopped:
        return styled(f"{spent} · stopping")
    return styled(spent if summary.seconds_left is None else f"{spent} · {duration(summary.seconds_left)} left")


def _to_check(summary: BatchSummary) -> str | None:
    if not summary.doubtful:
        return None
    return f"{counted(summary.doubtful, 'row')} with a value that is disputed, or that no quote supports"


def _to_review(summary: BatchSummary) -> str | None:
    if not (summary.accepted or summary.to_review):
        return None
    return f"{summary.accepted:,} accepted, and {summary.to_review:,} for a person"


def _projection(summary: BatchSummary) -> str:
    if summary.projected_tokens is None:
        return "unknown until a row has succeeded"
    tokens = counted(summary.projected_tokens, "token")
    money = summary.projected_cost_usd
    whole = f"{tokens} (no known price)" if money is None else f"{dollars(money)} ({tokens})"
    return f"about {whole} for all rows, from the {summary.succeeded:,} done"
