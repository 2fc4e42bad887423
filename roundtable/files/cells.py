"""The value in a cell, and the text that a person sees there."""

import json
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from typing import Any

from roundtable.domain.text import clean_text
from roundtable.files import numbers


@dataclass(frozen=True, slots=True)
class Formatted:
    """A number or a date with its Excel number format."""

    value: float | date | time | timedelta
    number_format: str


class Uncalculated(str):
    """The text of a formula whose result was not saved with it."""


class StyledText(str):
    """A text as it is seen, such as 10³. `stored` has its bare characters, by which a batch knows rows and columns."""

    stored: str

    @classmethod
    def of(cls, seen: str, stored: str) -> "StyledText":
        text = cls(seen)
        text.stored = stored
        return text


class ErrorValue(str):
    """The result of a formula that failed, such as #N/A."""


Cell = str | int | float | bool | date | time | timedelta | Formatted | list[Any] | dict[str, Any] | None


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


def as_stored(cell: Cell) -> Cell:
    return cell.stored if isinstance(cell, StyledText) else cell


def is_blank(cell: Cell) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def _time_text(value: date | time | timedelta) -> str:
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value).total_seconds()), 60)
        return f"{'-' * (value.days < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return str(value)
