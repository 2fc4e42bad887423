"""Drawing the seats of a sitting: side by side while it lasts, and in a few lines once it is over."""

import re
from math import ceil

from rich import box
from rich.cells import cell_len, chop_cells
from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from roundtable.cli.text import one_line, styled
from roundtable.cli.views.board import Sitting
from roundtable.cli.views.lanes import Deed, Lane
from roundtable.cli.views.wording import stage_title

_NARROWEST_PANEL = 26
_WIDEST_NAME = 22
_SHORTEST_PANEL = 4
_TALLEST_PANEL = 14
_TAIL_CHARS = 4000
_DEEDS_KEPT = 8
_LOOKS = {
    "waiting": ("·", "dim"),
    "working": ("›", "cyan"),
    "retrying": ("!", "yellow"),
    "paused": ("?", "yellow"),
    "done": ("✓", "green"),
    "absent": ("✗", "red"),
}


def summed_up(sitting: Sitting) -> list[RenderableType]:
    rows = _rows()
    # A paused sitting is summed up when it ends. Until then, only what led to its questions is of use.
    for lane in sitting.paused or sitting.lanes.values():
        if lane.state == "absent":
            words: list[Text] = [styled(f"absent: {lane.remark}", style="red")]
        elif lane.state == "paused":
            words = [styled("needs you", style="yellow")]
        elif lane.state != "done":
            words = [styled("not finished", style="dim")]
        elif sitting.stage == "seat_round":
            position = styled(lane.remark) if lane.remark else styled("no position", style="italic")
            words = [position, *([one_line(_unmarked(lane.text[:500]), "dim")] if lane.text else [])]
        else:
            words = [styled("done", style="dim")]
        rows.add_row(_name(lane), Group(*words, *_deeds(lane, _DEEDS_KEPT)))
    title = styled(stage_title(sitting.stage, sitting.round), style="bold")
    return ["", title, Padding(rows, (0, 0, 0, 2)), *([] if sitting.paused else [""])]


def side_by_side(lanes: list[Lane], console: Console, width: int, room: int) -> RenderableType:
    rows = ceil(len(lanes) / max(1, width // _NARROWEST_PANEL))
    columns, height = ceil(len(lanes) / rows), min(_TALLEST_PANEL, room // rows)
    if height < _SHORTEST_PANEL:
        return _list(lanes, width, room)
    panel_width = width // columns
    panels = [_panel(lane, console, panel_width, height) for lane in lanes]
    grid = Table.grid()
    for start in range(0, len(panels), columns):
        grid.add_row(*panels[start : start + columns])
    return grid


def _panel(lane: Lane, console: Console, width: int, height: int) -> Panel:
    colour, inside = _LOOKS[lane.state][1], max(1, width - 4)
    if lane.state in ("retrying", "absent"):
        label = "Trying again" if lane.state == "retrying" else "Absent"
        lines = list(styled(f"{label}. {lane.remark}", style=colour).wrap(console, inside))[: height - 2]
    else:
        position = [one_line(lane.remark, "bold")] if lane.remark else []
        room = height - 2 - len(position)
        deeds = _deeds(lane, room // 2 if lane.text else room, inside)
        lines = deeds + _tail(lane.text, console, inside, room - len(deeds)) + position
    return Panel(
        Group(*lines),
        box.ROUNDED,
        title=_name(lane),
        title_align="left",
        border_style=colour,
        width=width,
        height=height,
    )


def _deeds(lane: Lane, most: int, width: int = 0) -> list[Text]:
    """The latest, a line each. `width` is the room for what an inner agent is writing."""
    # Those still going on come last, so that they are not the ones left out.
    deeds = sorted(lane.deeds.values(), key=lambda deed: deed.state not in ("done", "absent"))
    if len(deeds) <= most:
        return [_deed(deed, width) for deed in deeds]
    kept = most - 1 if most > 1 else most
    earlier = [one_line(f"… {len(deeds) - kept} earlier", "dim")] if kept < most else []
    return earlier + [_deed(deed, width) for deed in deeds[len(deeds) - kept :]]


def _deed(deed: Deed, width: int) -> Text:
    mark, colour = _LOOKS[deed.state]
    words = f"{mark} {deed.words}"
    if deed.draft.strip() and width:
        words = f"{mark} {deed.agent}: "
        words += _last_words(_latest_line(deed.draft), width - cell_len(words))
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
    """Without the marks for bold, which clutter a glimpse most."""
    return re.sub(r"(?<![a-zA-Z0-9])\*\*(\S.*?)\*\*", r"\1", markdown)


def _list(lanes: list[Lane], width: int, room: int) -> RenderableType:
    """A line for each seat, when there are too many for panels. If even that is too much, busy ones first."""
    shown = lanes if len(lanes) <= room else sorted(lanes, key=lambda lane: lane.is_over)[: room - 1]
    rows = _rows()
    for lane in shown:
        latest = _last_words(_latest_line(lane.text), max(width - _WIDEST_NAME - 2, _NARROWEST_PANEL))
        words = one_line(lane.remark or latest, "" if lane.is_over else "dim")
        rows.add_row(_name(lane), words or Group(*_deeds(lane, 1)))
    if hidden := len(lanes) - len(shown):
        rows.add_row(one_line(f"and {hidden} more", "dim"))
    return rows


def _latest_line(text: str) -> str:
    return text[-500:].strip().rpartition("\n")[2]


def _last_words(line: str, width: int) -> str:
    if cell_len(line) <= width:
        return line
    return "…" + chop_cells(line[::-1], max(2, width - 1))[0][::-1]


def _rows() -> Table:
    rows = Table.grid(padding=(0, 2), expand=True)
    rows.add_column(no_wrap=True, max_width=_WIDEST_NAME)
    rows.add_column(ratio=1)
    return rows


def _name(lane: Lane) -> Text:
    mark, colour = _LOOKS[lane.state]
    return one_line(f"{mark} {lane.agent}", f"bold {colour}")
