"""A batch while it runs, where it stands afterwards, and the list of all."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from roundtable.cli.text import one_line, styled
from roundtable.cli.views.facts import Facts
from roundtable.cli.views.wording import cost, duration, full_usage, local_time
from roundtable.domain.batches import Batch, BatchSummary
from roundtable.domain.text import counted, excerpt
from roundtable.report.wording import dollars

_DOT = Text(" · ", "dim")
_WIDEST_BAR = 80
# The columns that a narrow terminal goes without, and the width from which each is shown.
_OPTIONAL = {"CAP": 70, "UPDATED": 90, "OUTPUT": 110}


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
    counts, outlook = _counts(summary, zeros=True), _outlook(summary)
    together = _DOT.join([counts, outlook])
    return Group(bar, *([together] if together.cell_len <= width else [counts, outlook]))


def progress_line(summary: BatchSummary) -> Text:
    through = styled(f"{summary.done_now:,}/{summary.to_do:,} rows")
    return _DOT.join([through, _counts(summary, zeros=True), _outlook(summary)])


def standing(summary: BatchSummary, *, dry_run: bool, projects: bool, report: str | None) -> RenderableType:
    title = styled((summary.name, "bold"), f": {counted(summary.rows, 'row')}")
    facts = [
        ("Dry run", f"{counted(summary.to_do, 'row')} would be worked on" if dry_run else None),
        ("Usage", full_usage(summary.usage) if summary.usage.model_calls else None),
        ("Projected", _projection(summary) if projects else None),
        ("Output", None if dry_run else summary.out),
        ("Report", report),
        *(("Warning", warning) for warning in summary.warnings),
        ("Stopped", f"{stop.message} ({stop.code})" if (stop := summary.stopped) else None),
    ]
    return Group(_DOT.join(filter(None, [title, _counts(summary, zeros=False)])), Facts(facts))


def batch_table(batches: Sequence[Batch], width: int | None) -> Table:
    """`width` is the terminal's, or None where there is no limit."""
    rows = [_cells(batch) for batch in batches]
    shown = [name for name in rows[0] if not width or width >= _OPTIONAL.get(name, 0)]
    table = Table(box=None, pad_edge=False, header_style="dim")
    for name in shown:
        is_number = name in ("DONE", "WAITING", "FAILED", "SPENT", "CAP")
        table.add_column(name, justify="right" if is_number else "left", no_wrap=is_number)
    for row in rows:
        table.add_row(*(row[name] for name in shown))
    return table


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
    def parts() -> Iterator[Text]:
        for number, word, colour in (
            (summary.succeeded, "done", "green"),
            (summary.waiting, "waiting", "yellow"),
            (summary.failed, "failed", "red"),
        ):
            if number or zeros:
                yield styled(f"{number:,} {word}", style=colour if number else "dim")
        if not zeros and (left := summary.pending + summary.running):
            yield styled(f"{left:,} to do")

    return _DOT.join(parts())


def _outlook(summary: BatchSummary) -> Text:
    usage, left = summary.usage, summary.seconds_left
    spent = counted(usage.input_tokens + usage.output_tokens, "token") if usage.cost_usd is None else cost(usage)
    if summary.stopped:
        return styled(f"{spent} · stopping")
    return styled(spent if left is None else f"{spent} · {duration(left)} left")


def _projection(summary: BatchSummary) -> str:
    if summary.projected_tokens is None:
        return "unknown until a row has succeeded"
    tokens, money = counted(summary.projected_tokens, "token"), summary.projected_cost_usd
    whole = f"{tokens} (no known price)" if money is None else f"{dollars(money)} ({tokens})"
    return f"about {whole} for all rows, from the {summary.succeeded:,} done"
