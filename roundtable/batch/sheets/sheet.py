"""A sheet in memory, whichever format it came from."""

import json
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Any

from roundtable.batch.sheets import numbers
from roundtable.domain.errors import InvalidInputError, closest
from roundtable.domain.text import clean_text, excerpt

TASK_COLUMNS = ("task", "question", "prompt")

_IGNORED_IN_NAMES = re.compile(r"[\s_\u200b-\u200f\u2060\ufeff]")


@dataclass(frozen=True, slots=True)
class Formatted:
    """A number or a date with its Excel number format."""

    value: float | date | time | timedelta
    number_format: str


class Uncalculated(str):
    """The text of a formula whose result was not saved with it."""


class StandIn(str):
    """The key of a column whose header is blank or repeated. It carries the header to any sheet that it joins."""

    header: str


Cell = str | int | float | bool | date | time | timedelta | Formatted | list[Any] | dict[str, Any] | None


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


@dataclass(slots=True)
class Sheet:
    columns: list[str]
    rows: list[Row]
    style: Style = Style()
    origin: str = "the sheet"  # What messages call it.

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


def folded(name: str) -> str:
    """What is left of a name when the ways to type it are set aside."""
    return _IGNORED_IN_NAMES.sub("", unicodedata.normalize("NFKC", name)).casefold()


def header_of(column: str) -> str:
    return column.header if isinstance(column, StandIn) else column


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"'{excerpt(name, 60)}'" for name in names)


def suggestion(name: str, known: list[str]) -> str:
    close = closest(name, known)
    return f"Did you mean {listed([close])}?" if close else f"It has: {listed(known)}."


def text_of(cell: Cell) -> str:
    """The cell as a person sees it, with "\\n" line ends. Dates are ISO, since their look depends on the locale."""
    match cell:
        case str():
            return clean_text(cell).replace("\r\n", "\n").replace("\r", "\n")
        case None:
            return ""
        case bool():
            return str(cell).upper()
        case int() | float():
            return numbers.plain(cell)
        case Formatted(int() | float() as number, number_format):
            return numbers.formatted(number, number_format)
        case Formatted(value):
            return text_of(value)
        case list() | dict():
            return clean_text(json.dumps(cell, ensure_ascii=False))
    return _time_text(cell)


def is_blank(cell: Cell) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def _time_text(value: date | time | timedelta) -> str:
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value).total_seconds()), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return str(value)
