"""Showing progress on stderr: a live view at a terminal, and short lines anywhere else."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from rich.live import Live

from roundtable.cli.output import Output
from roundtable.cli.text import styled
from roundtable.cli.views.board import Board, Loading
from roundtable.cli.views.narration import narrate
from roundtable.cli.views.stage import Stage, summary
from roundtable.domain.events import Event
from roundtable.report.wording import speaker

_FRAME_SECONDS = 0.1
# The outcome and the question say these better.
_UNSAID = {
    *("run.queued", "run.started", "run.resumed", "run.waiting", "run.succeeded", "run.failed"),
    *("run.cancelled", "clarification.required", "approval.required", "pause.closed", "turn.started"),
}
# The live view draws these.
_DRAWN = {"round.started", "turn.completed", "turn.failed", "tool.started", "tool.completed"}


def watcher_for(out: Output) -> "Watcher":
    return LiveWatcher(out) if out.stderr.can_redraw else Watcher(out)


class Watcher:
    """One line for each thing that happens."""

    shows_text = False

    def __init__(self, out: Output) -> None:
        self._out = out
        self._said: set[str] = set()
        self._setbacks: dict[str, list[Event]] = {}

    @asynccontextmanager
    async def showing(self) -> AsyncIterator[None]:
        yield

    @asynccontextmanager
    async def busy(self, chore: str) -> AsyncIterator[None]:
        """Show slow work that has no events."""
        self._say_once(chore)
        yield

    def recall(self, event: Event) -> None:
        """Take in an event from before this command."""

    def see(self, event: Event) -> None:
        data = event.data
        if event.type == "model.loading":
            self.loading(data["model"], data["step"], data["done"], data["total"])
        elif event.type == "turn.discarded":
            if data["reason"]:
                self._setbacks.setdefault(speaker(event.scope, event.agent_id), []).append(event)
        else:
            if event.type in ("turn.completed", "turn.failed"):
                self._tell_setbacks(event)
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
            self._out.note(line)

    def _tell_setbacks(self, end: Event) -> None:
        """Each cause once. They wait for the turn's end, since a turn that fails gives the last one itself."""
        setbacks = self._setbacks.pop(speaker(end.scope, end.agent_id), [])
        by_cause = {setback.data["reason"]: setback for setback in setbacks}
        if setbacks and end.type == "turn.failed":
            del by_cause[setbacks[-1].data["reason"]]
        for setback in by_cause.values():
            self._tell(setback)

    def _say_once(self, line: str) -> None:
        if line not in self._said:
            self._said.add(line)
            self._out.note(styled(line, style="dim"))


class LiveWatcher(Watcher):
    """The seats side by side. What is finished moves up into the scrollback."""

    shows_text = True

    def __init__(self, out: Output) -> None:
        super().__init__(out)
        self._board = Board()

    @asynccontextmanager
    async def showing(self) -> AsyncIterator[None]:
        # Drawn from the event loop, since Rich's own thread would read the board while it changes.
        with Live(Stage(self._board), console=self._out.stderr.console, auto_refresh=False, transient=True) as live:
            drawing = asyncio.create_task(_keep_drawing(live))
            try:
                yield
            finally:
                drawing.cancel()
                if sitting := self._board.adjourn():
                    self._out.note(*summary(sitting))

    @asynccontextmanager
    async def busy(self, chore: str) -> AsyncIterator[None]:
        self._board.chore = chore
        async with self.showing():
            yield

    def recall(self, event: Event) -> None:
        self._board.apply(event)

    def see(self, event: Event) -> None:
        if finished := self._board.apply(event):
            self._out.note(*summary(finished))
        super().see(event)

    def loading(self, model: str, step: str, done: int | None, total: int | None) -> None:
        self._board.loading[model] = loading = Loading(model, step, done, total)
        self._say_once(loading.title)

    def _tells(self, event: Event) -> bool:
        return super()._tells(event) and event.type not in _DRAWN and not event.scope


async def _keep_drawing(live: Live) -> None:
    while True:
        live.refresh()
        await asyncio.sleep(_FRAME_SECONDS)
