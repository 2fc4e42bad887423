"""Checking and cleaning what a caller sends, before anything is stored."""

import json
from collections.abc import Mapping, Sequence
from os import PathLike, fspath
from typing import Any

from roundtable.domain import limits
from roundtable.domain.errors import InvalidInputError, TooLargeError, nearest
from roundtable.domain.text import clean_json, clean_text


def text(field: str, value: object, limit: int = limits.NAME_CHARS) -> str:
    if not isinstance(value, str):
        raise InvalidInputError(f"The {field} must be text, not {type(value).__name__}.")
    if not value.strip().strip("\ufeff\u200b\x00"):
        raise InvalidInputError(f"The {field} is empty.")
    if len(value) > limit:
        raise TooLargeError(f"The {field} has {len(value):,} characters, and the limit is {limit:,}.")
    return clean_text(value)


def name(field: str, value: object) -> str | None:
    return None if value is None else text(field, value)


def target(field: str, value: object) -> str:
    """A name, an id or a file's path, as text."""
    return text(field, fspath(value) if isinstance(value, PathLike) else value, 4096)


def json_data(field: str, value: object, limit: int) -> Any:
    try:
        data = clean_json(value)
    except ValueError as error:
        raise InvalidInputError(f"The {field} cannot be stored: {error}.") from None
    if len(json.dumps(data, ensure_ascii=False)) > limit:
        raise TooLargeError(f"The {field} is larger than the limit of {limit:,} characters of JSON.")
    return data


def metadata(value: object) -> dict[str, Any]:
    if value is None:
        return {}
    if not isinstance(value, Mapping):
        raise InvalidInputError(f"The metadata must be a dict, not {type(value).__name__}.")
    return dict(json_data("metadata", value, limits.METADATA_CHARS))


def one_or_many(field: str, value: Any) -> list[Any]:
    if value is None or isinstance(value, str | PathLike | Mapping):
        return [] if value is None else [value]
    try:
        return list(value)
    except TypeError:
        raise InvalidInputError(f"{field} must be a list.") from None


def whole_number(field: str, value: object, low: int, high: int) -> int:
    if type(value) is not int or not low <= value <= high:
        raise InvalidInputError(f"{field} must be a whole number from {low:,} to {high:,}.")
    return value


def cap(field: str, value: object, highest: float) -> float | None:
    if value is None or (isinstance(value, int | float) and 0 < value <= highest):
        return value
    raise InvalidInputError(f"{field} must be a number above 0.")


def chance(field: str, value: object) -> float:
    if not isinstance(value, int | float) or not 0.0001 <= value <= 0.9999:
        raise InvalidInputError(f"{field} must be a share from 0.0001 to 0.9999, such as 0.9 for 90%.")
    return value


def decisions(value: object) -> list[Mapping[str, Any]]:
    if not isinstance(value, Sequence) or not all(isinstance(item, Mapping) for item in value):
        message = 'Give a list of {"call_id": ..., "decision": "approve" or "reject", "reason": ...}.'
        raise InvalidInputError(message, code="invalid_approval_response")
    return list(value)


def seconds(field: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= 1e9:
        raise InvalidInputError(f"{field} must be a number of seconds, 0 or more.")
    return value


def timeout(value: object) -> float | None:
    if not isinstance(value, int | float | None):
        raise InvalidInputError("timeout must be a number of seconds, or None.")
    return value


def statuses(value: str | Sequence[str] | None, known: Sequence[str]) -> list[str] | None:
    if value is None:
        return None
    wanted = [value] if isinstance(value, str) else list(value)
    for status in wanted:
        if status not in known:
            raise InvalidInputError(f"There is no status '{status}'. {nearest(str(status), known)}")
    return wanted
