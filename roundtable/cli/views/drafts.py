"""The seats' whole drafts, side by side where there is room."""

from collections.abc import Sequence
from math import ceil

from rich.console import RenderableType
from rich.panel import Panel
from rich.table import Table

from roundtable.cli.text import one_line, styled
from roundtable.cli.views.layout import prose
from roundtable.domain.runs import Draft

_NARROWEST = 26


def drafts_view(drafts: Sequence[Draft], width: int | None) -> list[RenderableType]:
    """Without a `width`, as in a pipe, they follow one another, and each text stays as it was written."""
    if width is None:
        return [block for one in drafts for block in (styled(f"── {one.seat} ──"), prose(one.text, rendered=False), "")]
    panels = [
        Panel(prose(one.text, rendered=True), title=one_line(one.seat, "bold"), border_style="dim") for one in drafts
    ]
    rows = ceil(len(panels) / max(1, width // _NARROWEST))
    columns = ceil(len(panels) / rows)
    grid = Table.grid(expand=True)
    for _ in range(columns):
        grid.add_column(ratio=1)
    for start in range(0, len(panels), columns):
        grid.add_row(*panels[start : start + columns])
    return [grid]
