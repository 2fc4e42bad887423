"""A sheet in memory, whichever format it came from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Literal

from roundtable.domain.errors import InvalidInputError, closest
from roundtable.domain.frames import Arrow
from roundtable.domain.text import excerpt
from roundtable.files.cells import Cell
from roundtable.files.grid import folded

_ROWS_NAMED = 10
TASK_COLUMNS = ("task", "question", "prompt")

# Why a cell stands out, in a format that has colours.
Tint = Literal["disputed", "unsupported"]
NO_TINTS: Mapping[str, Tint] = MappingProxyType({})


class RenamedColumn(str):
    """The key of a column whose header is blank or repeated. It carries the header to any sheet that it joins."""

    header: str


@dataclass(frozen=True, slots=True)
class Style:
    """How the file was written, so that the output can match it."""

    separator: str = ","
    # Whoever opens the output may not be the one who wrote the input, so its text is guarded too.
    is_foreign: bool = False


@dataclass(slots=True)
class Row:
    number: int
    cells: dict[str, Cell]
    tints: Mapping[str, Tint] = field(default_factory=lambda: NO_TINTS)


@dataclass(slots=True)
class Sheet:
    columns: list[str]
    rows: Sequence[Row]
    style: Style = Style()
    origin: str = "the sheet"  # What messages call it.
    # The input's columns with their types, if they came with any.
    typed: Arrow = None

    def column(self, name: str) -> str | None:
        """The column of that name, whatever its case, spaces and underscores. An exact match comes first."""
        exact = (column for column in self.columns if column == name)
        alike = (column for column in self.columns if folded(column) == folded(name))
        return next(exact, None) or next(alike, None)

    def require(self, name: str, option: str) -> str:
        """Like `column`, for a name that the user gave with `option`."""
        if (column := self.column(name)) is None:
            raise InvalidInputError(
                f"{option} names the column '{name}', which {self.origin} does not have. "
                f"{suggestion(name, self.columns)}"
            )
        return column


def header_of(column: str) -> str:
    return column.header if isinstance(column, RenamedColumn) else column


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"'{excerpt(name, 60)}'" for name in names)


def suggestion(name: str, known: list[str]) -> str:
    close = closest(name, known)
    return f"Did you mean {listed([close])}?" if close else f"It has: {listed(known)}."


def named_rows(numbers: Sequence[int]) -> str:
    more = len(numbers) - _ROWS_NAMED
    return ", ".join(map(str, numbers[:_ROWS_NAMED])) + (" and more" if more > 0 else "")
