"""Labelled lines, with the values in one column."""

from collections.abc import Iterable
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, RenderResult

from roundtable.cli.text import styled

_STYLES = {
    "Verdict": "bold",
    "Absent": "yellow",
    "Warning": "yellow",
    "Blocked": "yellow",
    "Stopped": "bold yellow",
    "UNVERIFIED": "red",
    "Usage": "dim",
}
_LABEL_STYLES = {"Verified": "green", "UNVERIFIED": "bold red"}
_LABEL_WIDTH = 11


@dataclass(frozen=True)
class Facts:
    """A fact with no value is left out."""

    rows: Iterable[tuple[str, str | None]]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        width = max(1, options.max_width - _LABEL_WIDTH)
        for label, value in self.rows:
            lines = styled(value, style=_STYLES.get(label, "")).wrap(console, width) if value else ()
            for number, line in enumerate(lines):
                line.rstrip()
                margin = ("" if number else label).ljust(_LABEL_WIDTH)
                yield styled((margin, _LABEL_STYLES.get(label, "dim"))).append(line)
