"""Reading a model's Markdown, and showing it as HTML that runs nothing and loads nothing."""

from collections.abc import Sequence

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token
from markupsafe import Markup

from roundtable.domain.source_files import is_url

# The report's own headings come first in the outline.
_HEADING_SHIFT = 3
_DIRECTED = {"paragraph_open", "heading_open", "bullet_list_open", "ordered_list_open", "blockquote_open"}


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:  # noqa: N802
        return is_url(url)


def _tame(state: StateCore) -> None:
    for block in state.tokens:
        if block.type in ("heading_open", "heading_close"):
            block.tag = f"h{min(6, int(block.tag[1]) + _HEADING_SHIFT)}"
        # The content security policy forbids style attributes.
        if style := block.attrs.pop("style", None):
            block.attrSet("class", str(style).removeprefix("text-align:"))
        if block.type in _DIRECTED and block.level == 0:
            block.attrSet("dir", "auto")
        if block.children:
            block.children = [_tame_inline(token) for token in block.children]


def _tame_inline(token: Token) -> Token:
    if token.type == "image":
        return Token("text", "", 0, content=f"[image: {token.content or token.attrs['src']}]")
    if token.type == "link_open":
        token.attrSet("rel", "noopener noreferrer nofollow")
    return token


# Models end a line to start a new step, so line breaks are kept.
_PARSER = _Parser("js-default", {"breaks": True})
_PARSER.core.ruler.push("tame", _tame)


def parse(text: str) -> Sequence[Token]:
    """Tokens with no raw HTML, no image, and no link but to http or https."""
    return _PARSER.parse(text)


def as_html(text: str) -> Markup:
    return Markup(_PARSER.render(text))
