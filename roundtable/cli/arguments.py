"""Options whose text has a form of its own."""

import json
import re
from collections.abc import Iterable
from typing import Any

from roundtable.domain.errors import InvalidInputError
from roundtable.domain.text import excerpt


def json_value(option: str, text: str | None) -> Any:
    try:
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(
            f'{option} takes JSON, such as \'{{"name": "Ada"}}\', and this is none: {error}.'
        ) from None


def days(option: str, text: str) -> float:
    if not (found := re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:d|days?)?", text.strip().lower())):
        raise InvalidInputError(f"{option} takes days, such as 30 or 30d, not '{excerpt(text, 80)}'.")
    return float(found[1])


def expected_file(text: str) -> dict[str, str]:
    """From PATH, or PATH::TEXT."""
    path, _, contains = text.partition("::")
    return {"path": path, "contains": contains} if contains else {"path": path}


def pairs(option: str, texts: Iterable[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not (key and equals):
            raise InvalidInputError(f"{option} takes KEY=VALUE, not '{excerpt(text, 80)}'.")
        if key in found:
            raise InvalidInputError(f"{option} gives '{excerpt(key, 80)}' twice.")
        found[key] = value
    return found
