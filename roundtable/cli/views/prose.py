"""A model's Markdown, rendered at a terminal and left as it is anywhere else."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from rich.console import RenderableType
from rich.segment import Segment, Segments

from roundtable.cli.text import safe

if TYPE_CHECKING:
    from markdown_it.token import Token


def prose(text: str, *, rendered: bool) -> RenderableType:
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
    """Parsing decodes entities such as `&#x202E;`, so the text must be checked again."""
    for token in tokens:
        token.content = safe(token.content)
        _make_safe(token.children or ())
