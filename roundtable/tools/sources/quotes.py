"""Finding citations such as `[report.pdf: "exact quote"]` in a model's text, in linear time."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

_DOUBLE = '"“”„«»「」『』＂'
_MARK = f"[{_DOUBLE}'‘’‚]"
_OPEN = rf"[*_]{{0,2}}\\?{_MARK}"
_CLOSE = rf"\\?{_MARK}[*_]{{0,2}}"

# An id may have colons, as a URL does, and brackets in pairs.
_ID = r'(?:[^\[\]【】［］"\n]|\[[^\[\]"\n]{0,40}\]|【[^【】"\n]{0,40}】){1,2100}?'
_HEAD = re.compile(rf"[\[【［](?P<source>{_ID})[:：]\s{{0,8}}{_OPEN}")
_PLACE = r"[(（]?(?:pp?\.?|pages?|lines?|rows?|第) ?\d[\d ,–-]{0,12}[页行]?[)）]?"
_TAIL = re.compile(rf"{_CLOSE}[\s.,;。，]{{0,4}}(?:{_PLACE})?\\?[\]】］]", re.IGNORECASE)
_BETWEEN = re.compile(
    rf"{_CLOSE}(?:,? ?{_PLACE})?"
    rf"(?:\s?[,;，；、]\s{{0,4}}(?P<source>[^{_DOUBLE}\n]{{1,300}}?)[:：]\s{{0,8}}"
    rf"|\s{{0,4}}(?:[,;，；、/]|,? ?and|和|\.\.\.|…)?\s{{0,4}}){_OPEN}"
)
_LINK_TARGET = re.compile(r'\([^\s()\[]*(?:\([^\s()\[]*\))?(?: "[^"\n\[]*")?\)')
_FENCE = re.compile(r"^[ \t>]*(?:[-*+] |\d+[.)] )?(?P<fence>`{3,}+(?!.*`)|~{3,})(?P<info>.*)", re.MULTILINE)


class Quote(NamedTuple):
    """Both parts are as the model wrote them."""

    source: str
    text: str


def find_quotes(text: str) -> list[Quote]:
    """In order, and each once. Code and Markdown links hold none."""
    return list(dict.fromkeys(quote for prose in _outside_fences(text) for quote in _in_prose(prose)))


def _outside_fences(text: str) -> Iterator[str]:
    start, opening = 0, ""
    for line in _FENCE.finditer(text):
        if not opening:
            yield text[start : line.start()]
            opening = line["fence"]
        elif line["fence"].startswith(opening) and not line["info"].strip():
            start, opening = line.end(), ""
    if not opening:
        yield text[start:]


def _in_prose(text: str) -> Iterator[Quote]:
    heads = list(_HEAD.finditer(text))
    if not heads:
        return
    code, position = _InlineCode(text), 0
    # A citation ends before the next begins, so one that is never closed swallows nothing.
    for head, stop in zip(heads, [*(head.start() for head in heads[1:]), len(text)], strict=True):
        position = code.skip(position, head.start())
        if position > head.start() or not (tail := _tail(text, head.end(), stop)):
            continue
        position = tail.end()
        if not _LINK_TARGET.match(text, position, stop):
            yield from _split(head["source"], text[head.end() : tail.start()])


def _tail(text: str, start: int, stop: int) -> re.Match[str] | None:
    """The first ending that does not close a bracket inside the quote, or else the first of all."""
    first, depth = None, 0
    for tail in _TAIL.finditer(text, start, stop):
        depth += text.count("[", start, tail.start()) - text.count("]", start, tail.start())
        if depth <= 0:
            return tail
        first, start = first or tail, tail.start()
    return first


def _split(source: str, body: str) -> Iterator[Quote]:
    """The quotes in one bracket. Marks that pair up inside a quote do not end it."""
    start = counted = marks = 0
    for between in _BETWEEN.finditer(body):
        marks += sum(character in _DOUBLE for character in body[counted : between.start()])
        counted = between.start()
        if (
            marks % 2 == 0
            and start < between.start()
            and between.end() < len(body)
            and _separates(between[0])
        ):
            yield Quote(source.strip(), body[start : between.start()])
            source, start, counted = between["source"] or source, between.end(), between.end()
    yield Quote(source.strip(), body[start:])


def _separates(between: str) -> bool:
    """Not an empty pair of marks, nor two apostrophes that happen to meet."""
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
                self._ends[start], later[end - start] = later.get(end - start, 0), end

    def skip(self, position: int, target: int) -> int:
        """Reads on from `position`. Returns `target`, or the end of the code that it lies in."""
        while (run := bisect_left(self._starts, position)) < len(self._starts) and self._starts[run] < target:
            position = self._ends.get(self._starts[run]) or self._starts[run] + 1
        return max(position, target)
