"""Finding JSON in a reply, where it may sit in a fence or in prose, or be slightly broken."""

import json
import re
from typing import Any

from roundtable.domain.text import clean_json

# Both searches take quadratic time on hostile text, so both are bounded.
_MAX_STARTS = 100
_MAX_REPAIRED_CHARS = 20_000

_DECODER = json.JSONDecoder(strict=False)
_START = re.compile(r"[{\[]")


def json_values(text: str, *, cut_off: bool = False) -> list[Any]:
    """The JSON values in the text, the last first, since models put their examples before their decision."""
    try:
        return [clean_json(_DECODER.decode(text))]
    except (ValueError, RecursionError):
        if cut_off:
            return []  # Repair would complete it silently, and a whole inner object would pass for the reply.
    values, position, broken_at = [], 0, None
    for _ in range(_MAX_STARTS):
        if not (start := _START.search(text, position)):
            break
        try:
            value, position = _DECODER.raw_decode(text, start.start())
            values.append(clean_json(value))
        except (ValueError, RecursionError):
            position = start.end()
            if broken_at is None and re.match(r"""\{\s*["'\w]|\[\s*[{"']""", text[start.start() :][:200]):
                broken_at = start.start()
    if broken_at is not None:
        # The repaired whole goes before its own intact parts.
        values += _repaired(text[broken_at:])
    return values[::-1]


def _repaired(text: str) -> list[Any]:
    import json_repair

    if len(text) > _MAX_REPAIRED_CHARS:
        return []
    try:
        value = clean_json(json_repair.loads(text))
    except (ValueError, RecursionError):
        return []
    several = text.startswith("{") and isinstance(value, list)
    return value if several else [value]
