"""Finding citations such as `[report.pdf: "exact quote"]` in a model's text, in linear time.

In that form, any name makes a citation. A bracket or parenthesis in a looser form must name a known source.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

_DOUBLE = '"“”„«»「」『』＂'
_SINGLE = "'‘’‚"
_MARK = f"[{_DOUBLE}{_SINGLE}]"
_OPEN = rf"[*_]{{0,2}}\\?{_MARK}"
_CLOSE = rf"\\?{_MARK}[*_]{{0,2}}"

# An id may have colons, as a URL does, and brackets in pairs.
_ID = r'(?:[^\[\]【】［］"\n]|\[[^\[\]"\n]{0,40}\]|【[^【】"\n]{0,40}】){1,2100}?'
_HEAD = re.compile(rf"[\[【［](?P<source>{_ID})[:：]\s{{0,8}}{_OPEN}")
_PLACE = r"[(（]?(?:pp?\.?|pages?|lines?|rows?|para(?:graph)?\.?|section|§|第) ?\d[\d ,–-]{0,12}[页行]?[)）]?"
_TAIL = rf"{_CLOSE}[\s.,;。，]{{0,4}}(?:{_PLACE})?\\?[\]】］]"
_BETWEEN = re.compile(
    rf"{_CLOSE}(?:,? ?{_PLACE})?"
    rf"(?:\s?[,;，；、]\s{{0,4}}(?P<source>[^{_DOUBLE}\n]{{1,300}}?)[:：]\s{{0,8}}"
    rf"|\s{{0,4}}(?:[,;，；、/]|,? ?and|和|\.\.\.|…)?\s{{0,4}}){_OPEN}"
)
_LINK_TARGET = re.compile(r'\([^\s()\[]*(?:\([^\s()\[]*\))?(?: "[^"\n\[]*")?\)')
_FENCE = re.compile(r"^[ \t>]*(?:[-*+] |\d+[.)] )?(?P<fence>`{3,}+(?!.*`)|~{3,})(?P<info>.*)", re.MULTILINE)

# The words that stand beside a quote in its bracket. Brackets among them come in pairs.
_WORD = rf"[^\[\]【】［］()（）{_DOUBLE}\n]"
_WORDS = rf"(?:{_WORD}|[(（\[]{_WORD}{{0,80}}+[)）\]])"
# A parenthesis right after a name or a bracket is a call or a link's target, and a leading mark is a list's.
_OPENING = rf"(?:[\[【［（]|(?<![A-Za-z0-9_\]])\()(?![{_SINGLE}{{])"
_LOOSE_HEAD = re.compile(
    rf"{_OPENING}(?P<source>{_WORDS}{{1,2100}}?)[*_]{{0,2}}\\?(?:[{_DOUBLE}]|(?<=[,:] )[{_SINGLE}])"
)
_LONE_QUOTE = re.compile(
    rf"{_OPENING}(?P<before>{_WORDS}{{0,300}}+)[{_DOUBLE}](?P<text>[^{_DOUBLE}]++)[{_DOUBLE}]"
    rf"(?P<after>{_WORDS}{{0,2100}}+)[\]】］)）]"
)
_OPERAND = re.compile(r"(?<=[\w\])=])|(?<== )", re.ASCII)

# Gives the part of some words that names a known source.
Known = Callable[[str], str | None]


class PlacedQuote(NamedTuple):
    """A quote in the model's own spelling, and the part of its text that cites it, with its brackets."""

    source: str
    text: str
    start: int
    end: int


def place_quotes(text: str, known: Known) -> Iterator[PlacedQuote]:
    """The quotes in order. Fenced code has none; inline code and links only those of known sources."""
    known = cache(known)
    for offset, prose in _outside_fences(text):
        for source, words, start, end in _in_prose(prose, known):
            yield PlacedQuote(known(source) or source, words, offset + start, offset + end)


def _outside_fences(text: str) -> Iterator[tuple[int, str]]:
    start = 0
    opening = ""
    for line in _FENCE.finditer(text):
        if not opening:
            yield start, text[start : line.start()]
            opening = line["fence"]
        elif line["fence"].startswith(opening) and not line["info"].strip():
            start = line.end()
            opening = ""
    if not opening:
        yield start, text[start:]


def _in_prose(text: str, known: Known) -> Iterator[PlacedQuote]:
    heads = _heads(text, known)
    code = _InlineCode(text)
    position = read = 0
    # A citation ends before the next begins, so one that is never closed swallows nothing.
    for head, stop in zip(heads, [*(head.start() for head in heads), len(text)][1:], strict=True):
        is_known = bool(known(head["source"].strip()))
        position = code.skip(position, head.start())
        if position > head.start() and (not is_known or _OPERAND.match(text, head.start())):
            continue
        if not (tail := _tail(head, stop, loose=is_known)):
            continue
        position = max(position, tail.end())
        if is_known or not _LINK_TARGET.match(text, tail.end(), stop):
            yield from _left_over(text, read, head.start(), known)
            yield from _split(head, tail)
            read = tail.end()
    yield from _left_over(text, read, len(text), known)


def _heads(text: str, known: Known) -> list[re.Match[str]]:
    """Where citations may begin, each up to its opening mark."""
    loose = {head.start(): head for head in _LOOSE_HEAD.finditer(text) if known(head["source"].strip())}
    heads: list[re.Match[str]] = []
    for start, head in sorted((loose | {head.start(): head for head in _HEAD.finditer(text)}).items()):
        if not heads or heads[-1].end() <= start:
            heads.append(head)
    return heads


def _tail(head: re.Match[str], stop: int, *, loose: bool) -> re.Match[str] | None:
    """The first ending that does not close a bracket inside the quote, or else the first of all."""
    text = head.string
    start = head.end()
    first = None
    depth = 0
    left, right = "()" if head[0][0] in "(（" else "[]"
    for tail in _ending(right, loose=loose, single=head[0][-1] in _SINGLE).finditer(text, start, stop):
        depth += text.count(left, start, tail.start()) - text.count(right, start, tail.start())
        if depth <= 0:
            return tail
        first = first or tail
        start = tail.start()
    return first


@cache
def _ending(bracket: str, *, loose: bool, single: bool) -> re.Pattern[str]:
    """The pattern of a citation's end. A loose one may have a remark before its bracket, but no further quote."""
    mark = rf"\\?[{_SINGLE}](?!\w)" if single else rf"\\?[{_DOUBLE}]"
    remark = rf"(?:(?!{_MARK}){_WORDS}|(?<=\w)['’](?=\w)){{0,300}}+"
    if bracket == ")":
        return re.compile(rf"{mark}{remark}[)）]")
    return re.compile(rf"{_TAIL}|{mark}{remark}\)?[\]】］]" if loose else _TAIL, re.IGNORECASE)


def _left_over(text: str, start: int, stop: int, known: Known) -> Iterator[PlacedQuote]:
    """The quotes between the other citations, such as `("exact quote", report.pdf)`."""
    for found in _LONE_QUOTE.finditer(text, start, stop):
        if not _OPERAND.match(text, found.start()) and (source := known(found["after"]) or known(found["before"])):
            yield PlacedQuote(source, found["text"], *found.span())


def _split(head: re.Match[str], tail: re.Match[str]) -> Iterator[PlacedQuote]:
    """The quotes in one bracket. Marks that pair up inside a quote do not end it."""
    source = head["source"]
    body = head.string[head.end() : tail.start()]
    cited_from = head.start()
    start = counted = marks = 0
    for between in _BETWEEN.finditer(body):
        marks += sum(character in _DOUBLE for character in body[counted : between.start()])
        counted = between.start()
        if marks % 2 == 0 and start < between.start() and between.end() < len(body) and _separates(between[0]):
            cited_to = head.end() + between.start() + len(re.split(f"(?<={_MARK})", between[0], maxsplit=1)[0])
            yield PlacedQuote(source.strip(), body[start : between.start()], cited_from, cited_to)
            cited_from = cited_to
            source = between["source"] or source
            start = between.end()
            counted = between.end()
    yield PlacedQuote(source.strip(), body[start:], cited_from, tail.end())


def _separates(between: str) -> bool:
    """Whether this parts two quotes. It is not an empty pair of marks, nor two apostrophes that happen to meet."""
    if any(mark in between for mark in _DOUBLE):
        return between not in ('""', "“”", "「」")
    return "," in between or ";" in between


class _InlineCode:
    """Spans between equal runs of backticks on one line."""

    def __init__(self, text: str) -> None:
        runs = [run.span() for run in re.finditer(r"`+|\n", text)]
        self._starts = [start for start, _ in runs]
        self._ends: dict[int, int] = {}
        later: dict[int, int] = {}  # For each length, where the next such run ends.
        for start, end in reversed(runs):
            if text[start] == "\n":
                later.clear()
            else:
                self._ends[start] = later.get(end - start, 0)
                later[end - start] = end

    def skip(self, position: int, target: int) -> int:
        """Reads on from `position`. Returns `target`, or the end of the code that it lies in."""
        while (run := bisect_left(self._starts, position)) < len(self._starts) and self._starts[run] < target:
            position = self._ends.get(self._starts[run]) or self._starts[run] + 1
        return max(position, target)
