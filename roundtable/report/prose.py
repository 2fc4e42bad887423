"""Reading a model's Markdown, and showing it as HTML that runs nothing and loads nothing."""

import re
import secrets
from collections.abc import Iterator, Sequence

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.rules_core import StateCore
from markdown_it.token import Token
from markdown_it.utils import EnvType, OptionsDict
from markupsafe import Markup

from roundtable.domain.runs import Citation
from roundtable.domain.source_files import is_url
from roundtable.report.formulas import as_mathml
from roundtable.report.syntax import FORMULA, keep_meaning
from roundtable.tools.sources.run_sources import quotes_by_id

UNVERIFIED = "✗ unverified"

# The report's own headings come first in the outline.
_HEADING_SHIFT = 3
# Drawing is slow, so a text's formulas are shown as their source once they add up to this.
_TEX_CHARS = 20_000
# Brackets that mean nothing in Markdown.
_OPEN, _CLOSE = "\u2045\u2046"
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
        if block.type == "list_item_open" and block.info not in ("", "1"):  # A browser would count for itself.
            block.attrSet("value", int(block.info))
        if block.children:
            block.children = [_tame_inline(token) for token in block.children]


def _tame_inline(token: Token) -> Token:
    if token.type == "image":
        return Token("text", "", 0, content=f"[image: {token.content or token.attrs['src']}]")
    if token.type == "link_open":
        token.attrs.pop("title", None)
        token.attrSet("rel", "noopener noreferrer nofollow")
    return token


def _code(renderer: RendererHTML, tokens: Sequence[Token], at: int, options: OptionsDict, env: EnvType) -> str:
    token = tokens[at]
    if formula := token.meta.get(FORMULA):
        tex, displayed = formula
        env["tex_chars"] = env.get("tex_chars", 0) + len(tex)
        if env["tex_chars"] <= _TEX_CHARS and (math := as_mathml(tex, displayed=displayed)):
            return str(math)
    return str(getattr(RendererHTML, token.type)(renderer, tokens, at, options, env))


def _parser() -> MarkdownIt:
    # Models end a line to start a new step, so line breaks are kept.
    parser = keep_meaning(_Parser("js-default", {"breaks": True}))
    parser.core.ruler.push("tame", _tame)
    parser.add_render_rule("code_inline", _code)
    parser.add_render_rule("fence", _code)
    return parser


_PARSER = _parser()
_PHRASE_PARSER = _parser().disable(["link", "autolink"])


def parse(text: str) -> Sequence[Token]:
    """Tokens with no raw HTML, no image, and no link but to http or https."""
    return _PARSER.parse(text)


def phrase_as_html(text: str) -> Markup:
    """A short text that stands within a line or a button, so with no block and no link."""
    return Markup(_PHRASE_PARSER.renderInline(text))


def as_html(text: str, citations: Sequence[Citation] = ()) -> Markup:
    """The text, in which each of these citations is marked as verified or not."""
    # While the Markdown is read, a placeholder stands for each citation, so that no mark in or around it can split it.
    nonce = secrets.token_hex(8)
    marks: list[str] = []
    parts = []
    read = 0
    for start, end, index in places_of(citations, text):
        parts += [text[read:start], f"{_OPEN}{nonce}{len(marks)}{_CLOSE}"]
        marks.append(_mark(text[start:end], citations[index], index))
        read = end
    rendered = _PARSER.render("".join([*parts, text[read:]]))
    return Markup(re.sub(rf"{_OPEN}{nonce}(\d+){_CLOSE}", lambda found: marks[int(found[1])], rendered))


def places_of(citations: Sequence[Citation], text: str) -> Iterator[tuple[int, int, int]]:
    """Where the text cites each of these, as the code that checked them reads it: a start, an end and an index."""
    indexes = {(one.source, one.quote): index for index, one in enumerate(citations)}
    for source, quote, start, end in quotes_by_id(text, {one.source for one in citations}) if citations else ():
        if (source, quote) in indexes:
            yield start, end, indexes[source, quote]


def _mark(written: str, citation: Citation, index: int) -> str:
    if citation.verified:
        return Markup('<span class="cite" data-citation="{}">{}</span>').format(index, phrase_as_html(written))
    return Markup('<span class="cite doubtful">{}<b> {}</b></span>').format(phrase_as_html(written), UNVERIFIED)
