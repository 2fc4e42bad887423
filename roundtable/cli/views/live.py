"""Drawing a run's turns: side by side while their stage lasts, and in a few lines once it is over."""

import re
import time
from math import ceil

from rich.cells import cell_len, chop_cells
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.padding import Padding
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from roundtable.cli.text import one_line, styled
from roundtable.cli.views.activity import Activity, Loading, Stage, Turn
from roundtable.cli.views.layout import brief_usage, duration, stage_title

_NARROWEST_STATUS = 72
_DOING = {
    "manager_dispatch": "is deciding",
    "synthesis": "is writing the answer",
    "validation": "is filling in the data",
}
_SILENT_STAGES = ("manager_dispatch", "validation")

_NARROWEST_PANEL = 26
_WIDEST_NAME = 22
_SHORTEST_PANEL = 4
_TALLEST_PANEL = 14
_TAIL_CHARS = 4000
_STEPS_KEPT = 8
_LOOKS = {
    "waiting": ("·", "dim"),
    "working": ("›", "cyan"),
    "retrying": ("!", "yellow"),
    "paused": ("?", "yellow"),
    "done": ("✓", "green"),
    "absent": ("✗", "red"),
}


class LiveView:
    """The live area. It stays shorter than the screen, since what scrolls away cannot be redrawn."""

    def __init__(self, activity: Activity) -> None:
        self._activity = activity
        self._began = time.monotonic()

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        stage = self._activity.stage
        bars = [_bar(loading) for loading in self._activity.loading.values() if loading.total]
        room = options.size.height - len(bars) - 4
        yield from bars
        yield ""
        if stage and stage.turns and stage.name not in _SILENT_STAGES and not bars and room > 0:
            yield _side_by_side(list(stage.turns.values()), console, options.max_width, room)
        yield self._status(options)

    def _status(self, options: ConsoleOptions) -> Table:
        now = time.monotonic()
        usage = self._activity.usage
        spinner = Spinner("line" if options.ascii_only else "dots", style="cyan")
        spinner.start_time = self._began
        figures = duration(now - self._began)
        if usage.model_calls or usage.output_tokens:
            figures = f"{brief_usage(usage)} · {figures}"
        line = Table.grid(padding=(0, 1), expand=True)
        line.add_column(width=1)
        line.add_column(ratio=1)
        cells = [one_line(self._headline(), "bold"), one_line(figures, "dim")]
        line.add_row(spinner.render(now), *([Group(*cells)] if options.max_width < _NARROWEST_STATUS else cells))
        return line

    def _headline(self) -> str:
        stage = self._activity.stage
        if stage is None or any(loading.step != "load" for loading in self._activity.loading.values()):
            return "Getting the model" if self._activity.loading else self._activity.preparation or "Working"
        if stage.name == "flow":
            return f"Working on {', '.join(stage.turns)}" if stage.turns else "Working"
        if stage.name == "code_task":
            return "The code program is working"
        if stage.name in _SILENT_STAGES:
            for turn in stage.turns.values():
                if turn.state == "retrying":
                    return f"{turn.label} is trying again: {turn.remark}"
        if stage.name in _DOING:
            return f"{', '.join(stage.turns)} {_DOING[stage.name]}"
        over = sum(turn.is_over for turn in stage.turns.values())
        return f"{stage_title(stage.name, stage.round)} · {over} of {len(stage.turns)} done"


def _bar(loading: Loading) -> Table:
    done = loading.done or 0
    total = loading.total or 1
    line = Table.grid(padding=(0, 1))
    line.add_row(ProgressBar(total, done, width=24), one_line(f"{100 * done // total}%{loading.size}", "dim"))
    return line


def summary(stage: Stage) -> list[RenderableType]:
    """What stays in the scrollback. The manager's decision and the chair's answer are printed in full."""
    if stage.name in _DOING or not stage.turns:
        return []
    rows = _rows()
    # A paused stage is summed up when it ends. Until then, only what led to its questions is of use.
    for turn in stage.paused or stage.turns.values():
        if turn.state == "absent":
            words: list[Text] = [styled(f"absent: {turn.remark}", style="red")]
        elif turn.state == "paused":
            words = [styled("needs you", style="yellow")]
        elif turn.state != "done":
            words = [styled("not finished", style="dim")]
        elif stage.name == "seat_round":
            position = styled(turn.remark) if turn.remark else styled("no position", style="italic")
            words = [position, *([one_line(_unmarked(turn.text[:500]), "dim")] if turn.text else [])]
        else:
            words = [styled("done", style="dim")]
        rows.add_row(_name(turn), Group(*words, *_steps(turn, _STEPS_KEPT)))
    title = styled(stage_title(stage.name, stage.round), style="bold")
    return ["", title, Padding(rows, (0, 0, 0, 2)), *([] if stage.paused else [""])]


def _side_by_side(turns: list[Turn], console: Console, width: int, room: int) -> RenderableType:
    rows = ceil(len(turns) / max(1, width // _NARROWEST_PANEL))
    columns = ceil(len(turns) / rows)
    height = min(_TALLEST_PANEL, room // rows)
    if height < _SHORTEST_PANEL:
        return _list(turns, width, room)
    panel_width = width // columns
    panels = [_panel(turn, console, panel_width, height) for turn in turns]
    grid = Table.grid()
    for start in range(0, len(panels), columns):
        grid.add_row(*panels[start : start + columns])
    return grid


def _panel(turn: Turn, console: Console, width: int, height: int) -> Panel:
    _, colour = _LOOKS[turn.state]
    inside = max(1, width - 4)
    if turn.state in ("retrying", "absent"):
        label = "Trying again" if turn.state == "retrying" else "Absent"
        lines = list(styled(f"{label}. {turn.remark}", style=colour).wrap(console, inside))[: height - 2]
    else:
        position = [one_line(turn.remark, "bold")] if turn.remark else []
        room = height - 2 - len(position)
        steps = _steps(turn, room // 2 if turn.text else room, inside)
        lines = steps + _tail(turn.text, console, inside, room - len(steps)) + position
    return Panel(Group(*lines), title=_name(turn), title_align="left", border_style=colour, width=width, height=height)


def _steps(turn: Turn, most: int, width: int = 0) -> list[Text]:
    """The latest steps, a line each. `width` is the room for what an inner agent is writing."""
    # Those still going on come last, so that they are not the ones left out.
    steps = sorted(turn.steps.values(), key=lambda step: step.state not in ("done", "absent"))
    if len(steps) <= most:
        return [_step(step, width) for step in steps]
    kept = most - 1 if most > 1 else most
    earlier = [one_line(f"… {len(steps) - kept} earlier", "dim")] if kept < most else []
    return earlier + [_step(step, width) for step in steps[len(steps) - kept :]]


def _step(step: Turn, width: int) -> Text:
    mark, colour = _LOOKS[step.state]
    words = f"{mark} {step.label}"
    if step.text.strip() and width:
        words = f"{mark} {step.label}: "
        words += _line_end(_latest_line(step.text), width - cell_len(words))
    line = one_line(words, "dim")
    line.stylize(f"not dim {colour}", 0, len(mark))
    return line


def _tail(text: str, console: Console, width: int, height: int) -> list[Text]:
    # The cut moves in big steps, or the words would change lines with every token.
    start = max(0, len(text) // _TAIL_CHARS - 1) * _TAIL_CHARS
    paragraphs = [line for line in text[start:].split("\n") if line.strip()][-height:]
    return [line for paragraph in paragraphs for line in _wrap(paragraph, console, width)][-height:]


def _wrap(paragraph: str, console: Console, width: int) -> list[Text]:
    text = styled(_unmarked(paragraph).expandtabs(4))
    # Rich breaks at spaces, but Chinese and Japanese have few and may break anywhere.
    if text.cell_len > 1.2 * len(text):
        return [Text(line.strip()) for line in chop_cells(text.plain, width)]
    return list(text.wrap(console, width))


def _unmarked(markdown: str) -> str:
    """Without the marks for bold, which clutter a preview most."""
    return re.sub(r"(?<![a-zA-Z0-9])\*\*(\S.*?)\*\*", r"\1", markdown)


def _list(turns: list[Turn], width: int, room: int) -> RenderableType:
    """A line for each seat, when there are too many for panels. If even that is too much, busy ones first."""
    shown = turns if len(turns) <= room else sorted(turns, key=lambda turn: turn.is_over)[: room - 1]
    rows = _rows()
    for turn in shown:
        latest = _line_end(_latest_line(turn.text), max(width - _WIDEST_NAME - 2, _NARROWEST_PANEL))
        words = one_line(turn.remark or latest, "" if turn.is_over else "dim")
        rows.add_row(_name(turn), words or Group(*_steps(turn, 1)))
    if hidden := len(turns) - len(shown):
        rows.add_row(one_line(f"and {hidden} more", "dim"))
    return rows


def _latest_line(text: str) -> str:
    return text[-500:].strip().rpartition("\n")[2]


def _line_end(line: str, width: int) -> str:
    if cell_len(line) <= width:
        return line
    return "…" + chop_cells(line[::-1], max(2, width - 1))[0][::-1]


def _rows() -> Table:
    rows = Table.grid(padding=(0, 2), expand=True)
    rows.add_column(no_wrap=True, max_width=_WIDEST_NAME)
    rows.add_column(ratio=1)
    return rows


def _name(turn: Turn) -> Text:
    mark, colour = _LOOKS[turn.state]
    return one_line(f"{mark} {turn.label}", f"bold {colour}")
