"""The rows of a CSV file or a worksheet, and which of them is the header."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from roundtable.files.cells import Cell, is_blank, text_of

HEAD_ROWS = 50
_MEASURED_ROWS = 30
_LABEL_WORDS = 4

_IGNORED_IN_NAMES = re.compile(r"[\s_\u200b-\u200f\u2060\ufeff]")
# Chinese and Japanese have no spaces, and about two characters to a word.
_WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[^\s\u3040-\u9fff]+")
_NOT_A_LABEL = re.compile(r"[?？!！:：。]$|\w{4}\.$|[=+*^]|^[\W\d_]{2,}$|^\d$")
_NUMBER = re.compile(r"[-+−(]?[$€£¥]?\d[\d.,'\s]*[%)]?")
YEAR = re.compile(r"(?:19|20)\d\d")


class Line(NamedTuple):
    number: int
    cells: Sequence[Cell]

    @property
    def texts(self) -> list[str]:
        """The texts of the filled cells."""
        return [text_of(cell).strip() for cell in self.cells if not is_blank(cell)]

    def count_of(self, names: Iterable[str]) -> int:
        """How many of the names are in this row."""
        return len({folded(text) for text in self.texts} & {folded(name) for name in names})


def folded(name: str) -> str:
    """What is left of a name when the ways to type it are set aside."""
    return _IGNORED_IN_NAMES.sub("", unicodedata.normalize("NFKC", name)).casefold()


def head_of(lines: Iterable[Line]) -> list[Line]:
    """The first rows that have content. The header is looked for among them."""
    return list(islice((line for line in lines if line.texts), HEAD_ROWS))


def find_header(head: Sequence[Line], expected: Sequence[str] = (), usual: Sequence[str] = ()) -> Line | None:
    """The row that has the expected or the usual column names, or else the first that is as wide as the table."""
    header = named_row(head, [*expected, *usual])
    if header is None:
        return _first_full_row(head[:_MEASURED_ROWS])
    if header.count_of(expected):
        return header
    # A usual name such as "question" may also be a value, in a table whose header is right above.
    first = head[0]
    unbroken = header.number - first.number == head.index(header)
    as_wide = len(first.texts) >= len(header.texts) > 1
    return first if unbroken and as_wide and heads_a_table(first, head) else header


def named_row(head: Sequence[Line], names: Sequence[str]) -> Line | None:
    """The first row with one of the names, unless it is a title such as "Task | compare the vendors"."""

    def merit(line: Line) -> tuple[int, int, bool]:
        under_a_title = head.index(line) == 1 and line.number > head[0].number + 1
        return line.count_of(names), len(line.texts), under_a_title

    named = [line for line in head if line.count_of(names)]
    rivals = [line for line in named[1:] if heads_a_table(line, head)]
    return max(named[:1] + rivals, key=merit, default=None)


def heads_a_table(line: Line, head: Sequence[Line]) -> bool:
    """Whether the row is mostly short labels, and most rows below it fit under them."""
    # The corner above a column of row names is often empty.
    width = len(line.texts) + is_blank(line.cells[0])
    below = [len(other.texts) for other in head if other.number > line.number]
    if width < 2 or sum(map(is_label, line.texts)) * 3 < len(line.texts) * 2:
        return False
    if not below:
        return line is head[0]
    return sum(1 < other <= width for other in below) * 2 > len(below)


def is_label(text: str) -> bool:
    return word_count(text) <= _LABEL_WORDS and len(text) <= 40 and not _NOT_A_LABEL.search(text)


def word_count(text: str) -> int:
    return len(_WORD.findall(text))


def _first_full_row(head: Sequence[Line]) -> Line | None:
    """The first row that is about as wide as the table, unless it holds figures. Titles may be above it."""
    widths = [len(line.texts) for line in head]
    usual = sorted(widths)[(len(widths) - 1) * 3 // 4] if widths else 0
    if usual < 2:  # A single column is as likely to be notes as a table.
        return None
    for line, width in zip(head, widths, strict=True):
        if width > usual * 2 / 3 or (width == usual - 1 and is_blank(line.cells[0])):
            has_figures = any(_NUMBER.fullmatch(text) and not YEAR.fullmatch(text) for text in line.texts)
            return None if has_figures else line
    return None
