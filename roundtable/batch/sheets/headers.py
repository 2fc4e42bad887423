"""Which row of a grid is its header."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice, pairwise, takewhile
from typing import NamedTuple

from roundtable.batch.sheets.sheet import TASK_COLUMNS, Cell, folded, is_blank, text_of
from roundtable.domain.errors import InvalidInputError
from roundtable.domain.text import excerpt

HEAD_ROWS = 50
_TITLE_ROWS = 5
_LABEL_WORDS = 4

# Chinese and Japanese have no spaces, and about two characters to a word.
_WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[^\s\u3040-\u9fff]+")
_NOT_A_LABEL = re.compile(r"[?？!！:：。]$|\w{4}\.$|[=+*^]|^[\W\d_]{2,}$|^\d$")
_USUAL_HEADER = re.compile(
    r"(?:\w+ )?(?:(?:task|question|prompt)s?|query|queries)|(?:text|input|item|topic|claim|problem|name)s?"
)


class Line(NamedTuple):
    number: int
    cells: Sequence[Cell]

    @property
    def texts(self) -> list[str]:
        """Those of the filled cells."""
        return [text_of(cell).strip() for cell in self.cells if not is_blank(cell)]

    def count_of(self, names: Iterable[str]) -> int:
        return len({folded(text) for text in self.texts} & {folded(name) for name in names})


def head_of(lines: Iterable[Line]) -> list[Line]:
    return list(islice((line for line in lines if line.texts), HEAD_ROWS))


def table_header(head: Sequence[Line], hints: Sequence[str]) -> Line | None:
    """The row that has the expected names, or else the first that could head the rows below it."""
    header = _named(head, [*hints, *TASK_COLUMNS])
    if header is None:
        return next((line for line in head if _heads_a_table(line, head)), None)
    if header.count_of(hints):
        return header
    # "question" may also be a value, in a table whose header is right above.
    first = head[0]
    unbroken = header.number - first.number == head.index(header)
    as_wide = len(first.texts) >= len(header.texts) > 1
    return first if unbroken and as_wide and _heads_a_table(first, head) else header


def list_header(head: Sequence[Line], hints: Sequence[str], origin: str) -> Line | None:
    """The header of a single column, or None if its first row is a task."""
    # What follows a question is no header under a title.
    top = list(takewhile(lambda line: not line.texts[0].endswith(("?", "？")), head[: _TITLE_ROWS + 1]))
    if named := _named([*top, head[0]], [*hints, *TASK_COLUMNS]):
        return named
    set_apart = [line for above, line in pairwise(top) if line.number > above.number + 1]
    if usual := next((line for line in [head[0], *set_apart] if _is_usual(line.texts[0])), None):
        return usual
    first, *rest = (line.texts[0] for line in head)
    if not _is_label(first):
        return None
    all_names = bool(rest) and all(text.isalpha() and text.istitle() for text in [first, *rest])
    if len(_WORD.findall(first)) == 1 and not all_names:
        return head[0]
    raise InvalidInputError(
        f"{origin}, row {head[0].number}: '{excerpt(first, 60)}' could be the header or the first task. "
        "If it is a task, put a row that says 'task' above it. If it is the header, name it as the task column."
    )


def _named(head: Sequence[Line], names: Sequence[str]) -> Line | None:
    """The first row with one of the names, unless it is a title such as "Task | compare the vendors"."""

    def merit(line: Line) -> tuple[int, int, bool]:
        under_a_title = head.index(line) == 1 and line.number > head[0].number + 1
        return line.count_of(names), len(line.texts), under_a_title

    named = [line for line in head if line.count_of(names)]
    rivals = [line for line in named[1:] if _heads_a_table(line, head)]
    return max(named[:1] + rivals, key=merit, default=None)


def _heads_a_table(line: Line, head: Sequence[Line]) -> bool:
    # The corner above a column of row names is often empty.
    width = len(line.texts) + is_blank(line.cells[0])
    below = [len(other.texts) for other in head if other.number > line.number]
    if width < 2 or sum(map(_is_label, line.texts)) * 3 < len(line.texts) * 2:
        return False
    if not below:
        return line is head[0]
    return sum(1 < other <= width for other in below) * 2 > len(below)


def _is_label(text: str) -> bool:
    return len(_WORD.findall(text)) <= _LABEL_WORDS and len(text) <= 40 and not _NOT_A_LABEL.search(text)


def _is_usual(text: str) -> bool:
    return bool(_USUAL_HEADER.fullmatch(text.lower().removesuffix(":")))
