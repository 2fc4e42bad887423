"""Drawing the board: live while a sitting lasts, and as a summary once it is over."""

import time

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table

from roundtable.cli.text import one_line
from roundtable.cli.views.board import Board, Loading, Sitting
from roundtable.cli.views.seats import side_by_side, summed_up
from roundtable.cli.views.wording import brief_usage, duration, stage_title

_NARROWEST_STATUS = 72
_ACTIVITIES = {
    "manager_dispatch": "is deciding",
    "synthesis": "is writing the answer",
    "validation": "is filling in the data",
}
_SILENT_STAGES = ("manager_dispatch", "validation")


class Stage:
    """The live area. It stays shorter than the screen, since what scrolls away cannot be redrawn."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self._began = time.monotonic()

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        sitting = self._board.sitting
        bars = [_bar(loading) for loading in self._board.loading.values() if loading.total]
        room = options.size.height - len(bars) - 4
        yield from bars
        yield ""
        if sitting and sitting.stage not in _SILENT_STAGES and not bars and room > 0:
            yield side_by_side(list(sitting.lanes.values()), console, options.max_width, room)
        yield self._status(options)

    def _status(self, options: ConsoleOptions) -> Table:
        now, usage = time.monotonic(), self._board.usage
        spinner = Spinner("line" if options.ascii_only else "dots", style="cyan")
        spinner.start_time = self._began
        figures = duration(now - self._began)
        if usage.model_calls or usage.output_tokens:
            figures = f"{brief_usage(usage)} · {figures}"
        line = Table.grid(padding=(0, 1), expand=True)
        line.add_column(width=1)
        line.add_column(ratio=1)
        activity, spent = one_line(self._activity(), "bold"), one_line(figures, "dim")
        if options.max_width < _NARROWEST_STATUS:
            line.add_row(spinner.render(now), Group(activity, spent))
        else:
            line.add_row(spinner.render(now), activity, spent)
        return line

    def _activity(self) -> str:
        sitting = self._board.sitting
        if sitting is None or any(loading.step != "load" for loading in self._board.loading.values()):
            return "Getting the model" if self._board.loading else self._board.chore or "Working"
        if sitting.stage == "code_task":
            return "The code program is working"
        if sitting.stage in _SILENT_STAGES:
            for lane in sitting.lanes.values():
                if lane.state == "retrying":
                    return f"{lane.agent} is trying again: {lane.remark}"
        if sitting.stage in _ACTIVITIES:
            return f"{', '.join(sitting.lanes)} {_ACTIVITIES[sitting.stage]}"
        over = sum(lane.is_over for lane in sitting.lanes.values())
        return f"{stage_title(sitting.stage, sitting.round)} · {over} of {len(sitting.lanes)} done"


def summary(sitting: Sitting) -> list[RenderableType]:
    """What stays in the scrollback. The manager's decision and the chair's answer are printed in full."""
    return [] if sitting.stage in _ACTIVITIES else summed_up(sitting)


def _bar(loading: Loading) -> Table:
    done, total = loading.done or 0, loading.total or 1
    line = Table.grid(padding=(0, 1))
    line.add_row(ProgressBar(total, done, width=24), one_line(f"{100 * done // total}%{loading.size}", "dim"))
    return line
