"""The shapes that several views share: labelled lines, lists in columns, and a model's Markdown."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.segment import Segment, Segments
from rich.table import Table
from rich.text import Text

from roundtable.cli.text import safe, styled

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

if TYPE_CHECKING:
    from markdown_it.token import Token


@dataclass(frozen=True)
class Facts:
    """Labelled lines, with the values in one column. A fact with no value is left out."""

    rows: Iterable[tuple[str, str | None]]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        width = max(1, options.max_width - _LABEL_WIDTH)
        for label, value in self.rows:
            lines = styled(value, style=_STYLES.get(label, "")).wrap(console, width) if value else ()
            for number, line in enumerate(lines):
                line.rstrip()
                margin = ("" if number else label).ljust(_LABEL_WIDTH)
                yield styled((margin, _LABEL_STYLES.get(label, "dim"))).append(line)


def listing(
    rows: Sequence[Mapping[str, Text]],
    width: int | None = None,
    optional: Mapping[str, int] = {},
    numbers: Collection[str] = (),
    stretched: str | None = None,
) -> Table:
    """Rows in columns, under their keys. An `optional` column is shown only from its width of terminal on."""
    shown = [name for name in rows[0] if not width or width >= optional.get(name, 0)]
    table = Table(box=None, pad_edge=False, header_style="dim", expand=bool(stretched and width))
    for name in shown:
        table.add_column(
            name,
            justify="right" if name in numbers else "left",
            no_wrap=bool(stretched) or name in numbers,
            ratio=1 if name == stretched else None,
        )
    for row in rows:
        table.add_row(*(row[name] for name in shown))
    return table


def prose(text: str, *, rendered: bool) -> RenderableType:
    """A model's Markdown, rendered at a terminal and left as it is anywhere else."""
    if not rendered:
        # Not a `Text`, which would turn the tabs in code into spaces.
        return Segments([Segment(safe(text) + "\n")])

    # Slow to import, and most commands have no need of them.
    from markdown_it import MarkdownIt
    from rich.markdown import Markdown

    # Without hyperlinks, a link's address is printed beside its text.
    markdown = Markdown("", hyperlinks=False, code_theme="ansi_dark")
    # Rich drops HTML, and with it the end of `List<int>`. This parser takes it for text.
    markdown.parsed = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"]).parse(safe(text))
    _make_safe(markdown.parsed)
    return markdown


def _make_safe(tokens: Iterable["Token"]) -> None:
    """Check the text again, since parsing decodes entities such as `&#x202E;`."""
    for token in tokens:
        token.content = safe(token.content)
        _make_safe(token.children or ())
