"""What a server refuses in a caller's JSON Schema: all that could keep it busy for long, checking a reply."""

from collections.abc import Iterator, Mapping
from typing import Any

from roundtable.domain import limits
from roundtable.domain.errors import InvalidInputError
from roundtable.domain.schemas import linear_matcher, referenced
from roundtable.domain.text import excerpt

# Each of these changes what a `$ref` means, or how a pattern is matched.
_ONLY_AT_TOP = ("$schema", "$id")
_DYNAMIC = ("$dynamicRef", "$recursiveRef")
# The parts under these keys do not apply to the value itself, so a `$ref` may lead back through one.
_DEEPER = ("properties", "additionalProperties", "items", "prefixItems", "$defs", "definitions")


def require_quick(schema: Mapping[str, Any]) -> None:
    """Refuse a schema with a pattern that may backtrack, or whose references multiply or go round in a circle."""
    patterns: set[str] = set()
    try:
        for count, part in enumerate(_parts(schema, schema, {}, 0), 1):
            if count > limits.SCHEMA_PARTS:
                raise ValueError(f"with each $ref written out, it has more than {limits.SCHEMA_PARTS:,} parts")
            if isinstance(part, Mapping):
                _check_keys(part, _DYNAMIC if part is schema else _DYNAMIC + _ONLY_AT_TOP)
                patterns.update([part["pattern"]] if isinstance(part.get("pattern"), str) else ())
        _check_patterns(patterns)
    except RecursionError:
        raise InvalidInputError("This output_schema is refused: its references nest too deeply.") from None
    except ValueError as error:
        raise InvalidInputError(f"This output_schema is refused: {error}.") from None


def _check_keys(part: Mapping[str, Any], refused: tuple[str, ...]) -> None:
    if "patternProperties" in part:
        raise ValueError("it has patternProperties. Use propertyNames with a pattern")
    if isinstance(reference := part.get("$ref"), str) and reference != "#" and not reference.startswith("#/"):
        raise ValueError(f"$ref '{excerpt(reference, 80)}' must point inside the schema, by a path such as #/$defs/a")
    for key in refused:
        if isinstance(part.get(key), str):
            raise ValueError(f"one of its parts has {key}. Leave that out")


def _check_patterns(patterns: set[str]) -> None:
    if len(patterns) > limits.SCHEMA_PATTERNS:
        raise ValueError(f"it has more than {limits.SCHEMA_PATTERNS} different patterns")
    for pattern in sorted(patterns):
        if linear_matcher(pattern) is None:
            raise ValueError(
                f"the pattern '{excerpt(pattern, 80)}' must be valid, with no lookaround, backreference or huge repeat"
            )


def _parts(schema: Mapping[str, Any], node: Any, followed: dict[str, int], depth: int) -> Iterator[Any]:
    """Each value in the node and in what it refers to. `followed` has the depth of each reference on the way here."""
    yield node
    if isinstance(node, list):
        for child in node:
            yield from _parts(schema, child, followed, depth)
    elif isinstance(node, Mapping):
        for key, child in node.items():
            yield from _parts(schema, child, followed, depth + (key in _DEEPER))
        if isinstance(reference := node.get("$ref"), str):
            if followed.get(reference) == depth:
                raise ValueError(f"$ref '{excerpt(reference, 80)}' leads back to itself")
            if reference not in followed:
                yield from _parts(schema, referenced(schema, reference), followed | {reference: depth}, depth)
