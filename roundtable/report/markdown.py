"""Writing other people's text into a Markdown report.

Whoever opens the report may use a renderer that allows HTML and images. So a model's Markdown is never
copied: it is parsed, and written anew with all of its text escaped.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode
from markupsafe import Markup

from roundtable.domain.runs import Citation
from roundtable.report.prose import UNVERIFIED, parse, places_of

# A last "!" would make an image of a link that follows.
_INLINE_SYNTAX = re.compile(r"[\\`*\[\]|~]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|!\Z")
_BLOCK_SYNTAX = re.compile(r"\A(?:\d+(?=[.)](?: |\Z))|(?=[#>]|[-+] |[-+=: ]+\Z))")
_WRAPPERS = {"em": "*", "strong": "**", "s": "~~"}


def line(value: object) -> Markup:
    """Any value as one line of literal text, fit for a table's cell. What is `Markup` is so already."""
    if isinstance(value, Markup):
        return value
    return Markup(_no_block(_literal(str(value)).strip()))


def fenced(text: str, language: str = "") -> Markup:
    fence = _backticks(text, at_least=3)
    body = re.sub(r"\r\n?", "\n", text).removesuffix("\n")
    return Markup(f"{fence}{language}\n{body}\n{fence}")


def quoted(block: Markup) -> Markup:
    return Markup("\n".join(f"> {text}" if text else ">" for text in str(block).strip("\n").split("\n")))


def rewritten(text: str, citations: Sequence[Citation] = ()) -> Markup:
    ends = [end for _, end, index in places_of(citations, text) if not citations[index].verified]
    parts = (text[start:end] for start, end in pairwise([0, *ends, len(text)]))
    tokens = parse(f" ({UNVERIFIED})".join(parts))
    # Emphasis can nest without limit, so it is kept out of the tree.
    for token in tokens:
        token.meta["rewritten"], token.children = "".join(_inline(token.children or ())), None
    return Markup(_blocks(SyntaxTreeNode(tokens).children))


def _blocks(nodes: Iterable[SyntaxTreeNode]) -> str:
    return "\n\n".join(filter(None, map(_block, nodes)))


def _block(node: SyntaxTreeNode) -> str:
    match node.type:
        case "fence" | "code_block":
            return str(fenced(node.content, node.info if re.fullmatch(r"[\w+-]+", node.info) else ""))
        case "heading":
            return "#" * int(node.tag[1]) + " " + _text(node).replace("\n", " ")
        case "blockquote":
            return str(quoted(Markup(_blocks(node.children))))
        case "bullet_list" | "ordered_list":
            return "\n".join(map(_item, node.children))
        case "table":
            head, *body = [[_cell(cell) for cell in row.children] for part in node.children for row in part.children]
            return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *body])
        case "hr":
            return "___"
    lines = (text.strip() for text in _text(node).split("\n"))
    return "  \n".join(_no_block(text) for text in lines if text)


def _item(node: SyntaxTreeNode) -> str:
    marker = f"{node.info}{node.markup} "
    return marker + re.sub(r"\n(?=.)", "\n" + " " * len(marker), _blocks(node.children))


def _cell(node: SyntaxTreeNode) -> str:
    # Renderers disagree on a bar inside code, so such a cell is given as plain text.
    source = node.children[0].content
    return str(line(source)) if "|" in source else _text(node)


def _text(node: SyntaxTreeNode) -> str:
    return str(node.children[0].meta["rewritten"])


def _inline(tokens: Iterable[Token]) -> Iterator[str]:
    addresses = []
    for token in tokens:
        match token.type:
            case "text":
                yield _literal(token.content)
            case "softbreak" | "hardbreak":
                yield "\n"
            case "code_inline":
                ticks = _backticks(token.content, at_least=1)
                gap = " " * ("`" in token.content)
                yield f"{ticks}{gap}{token.content}{gap}{ticks}"
            case "link_open":
                addresses.append(str(token.attrs["href"]).replace("(", "%28").replace(")", "%29"))
                yield "["
            case "link_close":
                yield f"]({addresses.pop()})"
            case _:
                yield _WRAPPERS[token.tag]


def _literal(text: str) -> str:
    escaped = _INLINE_SYNTAX.sub(r"\\\g<0>", re.sub(r"\s+", " ", text))
    # Not every renderer honours a backslash here. "< 5" can start no tag, and stays readable.
    return re.sub(r"<(?! \d)", "&lt;", escaped)


def _no_block(text: str) -> str:
    """Keep a line's first characters from starting a heading, a list or a quotation."""
    return _BLOCK_SYNTAX.sub(r"\g<0>\\", text)


def _backticks(text: str, *, at_least: int) -> str:
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])
