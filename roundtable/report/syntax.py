"""Rules that keep Markdown from changing what a model meant: products, paths, formulas and table cells stay whole."""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_block.table import escapedSplit, getLine, table
from markdown_it.rules_inline import StateInline

# A formula is a token for code with this key in its `meta`, which says whether it stands on a line of its own.
FORMULA = "formula"

_FORMULA_CHARS = 4_000
_FORMULA_LINES = 100
# Chinese and Japanese put no space around emphasis, so their characters are no operands.
_LETTER = r"[^\W_\u2e80-\U0010ffff]"
_LITERAL = re.compile(
    rf"(?:(?<={_LETTER})|(?<=[)\]}}%′]))\*{{1,2}}(?={_LETTER}|[(\[{{√])"  # 3*4, 2**10
    r"|(?<=\w\|)\*(?=[|\w])|(?<=\S\$)\*(?=\$)|(?<=\w['\"])\*(?=\d)"  # |x|*|y|, $x$*$y$, "ab"*3
    r"|(?<!\w)__[a-z]+(?:_[a-z]+)*__(?!\w)"  # __init__
    r"|(?<=\^)\*"  # x^*
    r"|(?<=/)\*{1,2}(?=[/.])|\*\*(?=/\*(?!\*))"  # src/**/*.py
    r"|(?<=\()\*(?=\))"  # COUNT(*)
    r"|(?<=\b[A-Za-z]:)\\[^\s`]*?(?=\*\*|[\s`]|\Z)|(?<!\S)\\\\\w[^\s`]*"  # C:\_old, \\server
)
_DISPLAYED = re.compile(r"(?<!\$)\$\$([^$`]+)\$\$(?!\$)|\\\[((?:(?!\\[\[\]])[^`]|(?<=\\)\\)+)\\\]")
_IN_LINE = re.compile(
    rf"(?<!{_LETTER})\$(?![\s$])((?:\\.|[^$`\n\\])+)(?<!\s)\$(?!{_LETTER}|\{{)|\\\(((?:(?!\\[()])[^`\n])+)\\\)"
)
_SIGN_OF_TEX = re.compile(r"[\\^_=]")
_WORDS = re.compile(r"[^\W\d_]{2} +[^\W\d_]{2}|\A[\d.,]+\S* +[^\W\d_]{2}|[\u2e80-\uffff]|[-–/,(]\Z")
_CLOSINGS = {"$$": "$$", "\\[": "\\]"}


def keep_meaning(parser: MarkdownIt) -> MarkdownIt:
    # A definition such as "[1]: https://example.org" would vanish from the text.
    parser.disable("reference")
    parser.inline.ruler.before("escape", "formula", _formula)
    parser.inline.ruler.before("escape", "literal", _literal)
    parser.block.ruler.before("table", "formula", _formula_lines, {"alt": ["paragraph"]})
    parser.block.ruler.at("table", _whole_table, {"alt": ["paragraph", "reference"]})
    return parser


def _literal(state: StateInline, silent: bool) -> bool:
    if state.src[state.pos] not in "*_\\" or not (found := _LITERAL.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.pending += found[0]
    state.pos = found.end()
    return True


def _formula(state: StateInline, silent: bool) -> bool:
    if state.src[state.pos] not in "$\\":
        return False
    within = (state.src, state.pos, min(state.posMax, state.pos + _FORMULA_CHARS))
    displayed = _DISPLAYED.match(*within)
    if not (found := displayed or _IN_LINE.match(*within)) or not _is_tex(found[0], tex := found[1] or found[2]):
        return False
    if not silent:
        token = state.push("code_inline", "code", 0)
        token.content = " ".join(found[0].split())
        token.meta[FORMULA] = (tex, bool(displayed))
    state.pos = found.end()
    return True


def _is_tex(written: str, inside: str) -> bool:
    """Whether this is a formula, and not the text between two prices, or brackets that were only escaped."""
    if written.startswith("\\["):
        return '"' not in inside and bool(re.search(r"[\\^_=+<>]|\A\s", inside))
    return written.startswith("\\(") or bool(_SIGN_OF_TEX.search(inside)) or not _WORDS.search(inside)


def _formula_lines(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A formula on several lines, of which some may look like a list's item or a heading's underline."""
    first = getLine(state, start).strip()
    if not (closing := _CLOSINGS.get(first[:2])) or closing in first[2:] or state.is_code_block(start):
        return False
    lines = [first]
    for number in range(start + 1, min(end, start + _FORMULA_LINES)):
        lines.append(getLine(state, number).strip())
        if not lines[-1] or closing in lines[-1] or lines[-1].startswith(first[:2]):
            break
    if not (found := _DISPLAYED.fullmatch(written := "\n".join(lines))) or len(written) > _FORMULA_CHARS:
        return False
    if not silent:
        token = state.push("fence", "code", 0)
        token.content = f"{written}\n"
        token.meta[FORMULA] = (found[1] or found[2], True)
        state.line = start + len(lines)
    return True


def _whole_table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A table, or its source if a row has more cells than the header, since those would be dropped."""
    before = len(state.tokens)
    if not table(state, start, end, silent):
        return False
    if silent or all(_cells(state, line) <= _cells(state, start) for line in range(start + 2, state.line)):
        return True
    del state.tokens[before:]
    state.push("code_block", "code", 0).content = state.getLines(start, state.line, state.blkIndent, keepLastLF=True)
    return True


def _cells(state: StateBlock, line: int) -> int:
    return len(escapedSplit(getLine(state, line).strip().removeprefix("|").removesuffix("|")))
