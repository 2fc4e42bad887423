"""Text and JSON from outside, made safe to store."""

import hashlib
import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from roundtable.domain import limits

# PostgreSQL cannot store NUL, and UTF-8 cannot encode a lone surrogate.
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def clean_text(text: str) -> str:
    """Replace what no database can hold with U+FFFD, and leave all else as it is."""
    if "\x00" not in text and (text.isascii() or not _UNSTORABLE.search(text)):
        return text
    # A stream may split an emoji between its two surrogates; the round trip joins them again.
    joined = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return joined.replace("\x00", "\ufffd")


def clean_json(value: Any, depth: int = 0) -> Any:
    """A copy that is strict JSON: clean text, and null for NaN. Raises ValueError for what is not JSON."""
    if depth > limits.JSON_DEPTH:
        raise ValueError(f"it is nested more than {limits.JSON_DEPTH} levels deep")
    match value:
        case str():
            return clean_text(value)
        case float():
            return value if math.isfinite(value) else None
        case None | int():
            return value
        case list() | tuple():
            return [clean_json(item, depth + 1) for item in value]
        case Mapping():
            return {clean_text(str(key)): clean_json(item, depth + 1) for key, item in value.items()}
    raise ValueError(f"a value of type {type(value).__name__} is not JSON")


def typed_value(text: str) -> Any:
    """A field's value as a person types it: text, or JSON for a list or an object."""
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(text), list | dict):
            return value
    return text


def excerpt(text: str, limit: int) -> str:
    """One line of at most `limit` characters, visibly cut."""
    line = " ".join(text.split())
    return line if len(line) <= limit else line[: limit - 1].rstrip() + "…"


def clip(text: str, chars: int | None) -> str:
    """The start and the end of a text, where its point usually is."""
    if chars is None or len(text) <= chars:
        return text
    return f"{text[: chars * 2 // 3]}\n[…]\n{text[-(chars // 3) :]}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def fingerprint(value: Any) -> str:
    """A stable hash of JSON data."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]
