"""Finding JSON in a reply, where it may sit in a fence or in prose, or be slightly broken."""

import json
import math
import re
from contextlib import suppress
from typing import Any

from roundtable.domain.text import clean_json
from roundtable.models.json_syntax import repaired, with_backslashes_kept

# Both searches take quadratic time on hostile text, so both are bounded.
_MAX_STARTS = 100
_MAX_REPAIRED_CHARS = 20_000

_DECODER = json.JSONDecoder(strict=False)
_START = re.compile(r"[{\[]")
_MEANT_AS_JSON = re.compile(r"""\{\s*(?:["']|\w+\s*:)|\[\s*[{\["']|\[\s*[-−–]?\d[^\[\]{]{0,300}[\[{]""")
# A model may sketch the form, as in {"decision": ...}, before it fills it in. Where that ends is certain.
_FLAT = r"""(?:"(?:[^"\\\n]|\\.)*+"|[^{}"'])"""
_SKETCH = re.compile(rf"\{{(?={_FLAT}{{0,300}}?(?:\.\.\.|[…<|])){_FLAT}{{0,300}}+\}}")


def json_values(text: str, *, cut_off: bool = False, lenient: bool = False) -> list[Any]:
    """The JSON values in the text, the last first, since models put their examples before their decision.

    Broken syntax is mended, but no value is guessed. If `lenient`, a list may end in "...", and NaN is null.
    """
    with suppress(ValueError, RecursionError):
        _DECODER.decode(text)
        return [_decoded(with_backslashes_kept(text), lenient)]
    if cut_off:
        return []  # Repair would complete it silently, and a whole inner object would pass for the reply.
    values = []
    position = 0
    for _ in range(_MAX_STARTS):
        if not (start := _START.search(text, position)):
            break
        try:
            value, position = _value_at(text, start.start(), lenient)
            values.append(value)
        except (ValueError, RecursionError):
            if sketch := _SKETCH.match(text, start.start()):
                position = sketch.end()
            elif _MEANT_AS_JSON.match(text, start.start()):
                return []  # Neither its intact parts nor an example before it may pass for the value.
            else:
                position = start.end()
    return values[::-1]


def json_block(text: str) -> str:
    """The part of a Markdown text that is set apart as JSON: all of it, or its only JSON fence. Else ""."""
    if text.startswith(("{", "[")) and text.endswith(("}", "]")):
        with suppress(ValueError, RecursionError):
            _DECODER.decode(text)
            return text
    fences: list[str] = re.findall(r"^```(?:json)?\n([{\[][^`]*)^```", text, re.MULTILINE)
    return fences[0] if len(fences) == 1 else ""


def _value_at(text: str, start: int, lenient: bool) -> tuple[Any, int]:
    """The value that begins here, and where it ends."""
    try:
        _, end = _DECODER.raw_decode(text, start)
    except ValueError:
        if len(text) - start > _MAX_REPAIRED_CHARS:
            raise
        strict, length = repaired(text[start:], may_elide=lenient)
        return _decoded(strict, lenient), start + length
    return _decoded(with_backslashes_kept(text[start:end]), lenient), end


def _decoded(text: str, lenient: bool) -> Any:
    """Refuses what Python's decoder would settle in silence: a key with two values, and NaN or infinity."""
    number = float if lenient else _finite
    return clean_json(
        json.loads(text, strict=False, object_pairs_hook=_object, parse_float=number, parse_constant=number)
    )


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs) and any(members[key] != value for key, value in pairs):
        raise ValueError("a key has two values")
    return members


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError("a number is not finite")
    return number
