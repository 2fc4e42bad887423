"""Showing how a batch goes on stderr: a bar at a terminal, and a line now and then anywhere else."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.live import Live

from roundtable.cli.output import Output
from roundtable.cli.text import styled
from roundtable.cli.views.batches import progress_bar, progress_line
from roundtable.domain.batches import BatchSummary

OnProgress = Callable[[BatchSummary], None]

_LINE_SECONDS = 15


@contextmanager
def batch_progress(out: Output) -> Iterator[OnProgress]:
    if not out.stderr.can_redraw:
        yield _now_and_then(out)
        return
    preparing = styled("Reading the rows…", style="dim")
    with Live(preparing, console=out.stderr.console, auto_refresh=False, transient=True) as live:
        yield lambda summary: live.update(progress_bar(summary, out.stderr.console.width), refresh=True)


def _now_and_then(out: Output) -> OnProgress:
    last = -math.inf

    def tell(summary: BatchSummary) -> None:
        nonlocal last
        if summary.done_now < summary.to_do and time.monotonic() - last >= _LINE_SECONDS:
            last = time.monotonic()
            out.note(progress_line(summary))

    return tell
