"""Showing the progress of a run or a batch on stderr: live at a terminal, and in short lines anywhere else."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

from rich.console import RenderableType
from rich.live import Live

from roundtable.cli.output import Output
from roundtable.cli.text import styled
from roundtable.cli.views.activity import Activity, Loading
from roundtable.cli.views.batches import progress_bar, progress_line
from roundtable.cli.views.live import LiveView, summary
from roundtable.cli.views.narration import narrate
from roundtable.domain.batches import BatchSummary
from roundtable.domain.events import Event
from roundtable.report.wording import speaker

_FRAME_SECONDS = 0.1
# The outcome and the question say these better.
_UNSAID = {
    *("run.queued", "run.started", "run.resumed", "run.waiting", "run.succeeded", "run.failed"),
    *("run.cancelled", "clarification.required", "approval.required", "pause.closed", "turn.started"),
    "step.started",
}
# The live view draws these.
_DRAWN = {"round.started", "turn.completed", "turn.failed", "tool.started", "tool.completed"}

OnProgress = Callable[[BatchSummary], None]

_LINE_SECONDS = 15


def watcher_for(out: Output) -> "Watcher":
    return LiveWatcher(out) if out.stderr.can_redraw else Watcher(out)


class Watcher:
    """One line for each thing that happens."""

    shows_text = False

    def __init__(self, out: Output) -> None:
        self._out = out
        self._said: set[str] = set()
        self._retries: dict[str, list[Event]] = {}

    @asynccontextmanager
    async def showing(self) -> AsyncIterator[None]:
        yield

    @asynccontextmanager
    async def busy(self, preparation: str) -> AsyncIterator[None]:
        """Show slow work that has no events."""
        self._say_once(preparation)
        yield

    def recall(self, event: Event) -> None:
        """Take in an event from before this command."""

    def see(self, event: Event) -> None:
        data = event.data
        if event.type == "model.loading":
            self.loading(data["model"], data["step"], data["done"], data["total"])
        elif event.type == "turn.discarded":
            if data["reason"]:
                self._retries.setdefault(speaker(event.scope, event.agent_id), []).append(event)
        else:
            if event.type in ("turn.completed", "turn.failed"):
                self._tell_retries(event)
            if self._tells(event):
                self._tell(event)

    def loading(self, model: str, step: str, done: int | None, total: int | None) -> None:
        loading = Loading(model, step, done, total)
        tenths = 10 * (done or 0) // total if total else 0
        self._say_once(f"{loading.title}: {10 * tenths}%{loading.size}" if tenths else loading.title)

    def _tells(self, event: Event) -> bool:
        return event.type not in _UNSAID

    def _tell(self, event: Event) -> None:
        if line := narrate(event):
            self._out.inform(line)

    def _tell_retries(self, end: Event) -> None:
        """Tell each cause of a retry once, at the turn's end. A turn that fails gives the last one itself."""
        retries = self._retries.pop(speaker(end.scope, end.agent_id), [])
        by_cause = {retry.data["reason"]: retry for retry in retries}
        if retries and end.type == "turn.failed":
            del by_cause[retries[-1].data["reason"]]
        for retry in by_cause.values():
            self._tell(retry)

    def _say_once(self, line: str) -> None:
        if line not in self._said:
            self._said.add(line)
            self._out.inform(styled(line, style="dim"))


class LiveWatcher(Watcher):
    """The seats side by side. What is finished moves up into the scrollback."""

    shows_text = True

    def __init__(self, out: Output) -> None:
        super().__init__(out)
        self._activity = Activity()

    @asynccontextmanager
    async def showing(self) -> AsyncIterator[None]:
        with _live(LiveView(self._activity), self._out) as live:
            drawing = asyncio.create_task(_keep_drawing(live))
            try:
                yield
            finally:
                drawing.cancel()
                if stage := self._activity.end_stage():
                    self._out.inform(*summary(stage))

    @asynccontextmanager
    async def busy(self, preparation: str) -> AsyncIterator[None]:
        self._activity.preparation = preparation
        async with self.showing():
            yield

    def recall(self, event: Event) -> None:
        self._activity.apply(event)

    def see(self, event: Event) -> None:
        if finished := self._activity.apply(event):
            self._out.inform(*summary(finished))
        super().see(event)

    def loading(self, model: str, step: str, done: int | None, total: int | None) -> None:
        self._activity.loading[model] = loading = Loading(model, step, done, total)
        self._say_once(loading.title)

    def _tells(self, event: Event) -> bool:
        is_drawn = event.type in _DRAWN and event.data.get("stage") != "flow"
        return super()._tells(event) and not is_drawn and not event.scope


def _live(view: RenderableType, out: Output) -> Live:
    # Drawn from the event loop, since Rich's own thread would read the view's data while it changes.
    return Live(view, console=out.stderr.console, auto_refresh=False, transient=True)


async def _keep_drawing(live: Live) -> None:
    while True:
        live.refresh()
        await asyncio.sleep(_FRAME_SECONDS)


@contextmanager
def batch_progress(out: Output) -> Iterator[OnProgress]:
    if not out.stderr.can_redraw:
        yield _now_and_then(out)
        return
    preparing = styled("Reading the rows…", style="dim")
    with _live(preparing, out) as live:
        yield lambda summary: live.update(progress_bar(summary, out.stderr.console.width), refresh=True)


def _now_and_then(out: Output) -> OnProgress:
    last = -math.inf
    was_blocked = False

    def tell(summary: BatchSummary) -> None:
        nonlocal last, was_blocked
        is_news = summary.blocked_reason and not was_blocked
        if summary.done_now < summary.to_do and (is_news or time.monotonic() - last >= _LINE_SECONDS):
            was_blocked = bool(summary.blocked_reason)
            last = time.monotonic()
            out.inform(progress_line(summary))

    return tell
