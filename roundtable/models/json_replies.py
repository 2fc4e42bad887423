"""Finding JSON in a reply, where it may sit in a fence or in prose, or be slightly broken."""

import json
import re
from contextlib import suppress
from typing import Any

from roundtable.domain.text import clean_json

# Both searches take quadratic time on hostile text, so both are bounded.
_MAX_STARTS = 100
_MAX_REPAIRED_CHARS = 20_000

_DECODER = json.JSONDecoder(strict=False)
_START = re.compile(r"[{\[]")
_MEANT_AS_JSON = re.compile(r"""\{\s*(?:["']|\w+\s*:)|\[\s*[{\["']""")
# A model may sketch the form, as in {"decision": ...}, before it fills it in. Where that ends is certain.
_FLAT = r"""(?:"(?:[^"\\\n]|\\.)*+"|[^{}"'])"""
_SKETCH = re.compile(rf"\{{(?={_FLAT}{{0,300}}?(?:\.\.\.|[…<|])){_FLAT}{{0,300}}+\}}")


def json_values(text: str, *, cut_off: bool = False) -> list[Any]:
    """The JSON values in the text, the last first, since models put their examples before their decision."""
    try:
        return [clean_json(_DECODER.decode(text))]
    except (ValueError, RecursionError):
        if cut_off:
            return []  # Repair would complete it silently, and a whole inner object would pass for the reply.
    values = []
    position = 0
    for _ in range(_MAX_STARTS):
        if not (start := _START.search(text, position)):
            break
        try:
            value, position = _DECODER.raw_decode(text, start.start())
            values.append(clean_json(value))
        except (ValueError, RecursionError):
            if not _MEANT_AS_JSON.match(text, start.start()):
                position = start.end()
                continue
            # The intact parts of a broken value must not pass for values of their own.
            sketch = _SKETCH.match(text, start.start())
            position = sketch.end() if sketch else len(text)
            values += _repaired(text[start.start() : position])
    return values[::-1]


def json_block(text: str) -> str:
    """The part of a Markdown text that is set apart as JSON: all of it, or its only JSON fence. Else ""."""
    if text.startswith(("{", "[")) and text.endswith(("}", "]")):
        with suppress(ValueError, RecursionError):
            _DECODER.decode(text)
            return text
    fences: list[str] = re.findall(r"^```(?:json)?\n([{\[][^`]*)^```", text, re.MULTILINE)
    return fences[0] if len(fences) == 1 else ""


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
