"""JSON Schema checks. They never fetch a remote `$ref`."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache, lru_cache
from itertools import islice
from typing import Any

from pydantic_core import SchemaError as PatternError
from pydantic_core import SchemaValidator, core_schema

from roundtable.domain.text import excerpt

# A schema may refer to itself without end.
_DEEPEST_CHOICE = 6
_MOST_ALTERNATIVES = 1000
# Plain characters to Python, but word boundaries, set operations and nested classes to the linear engine.
_READ_OTHERWISE = re.compile(r"(?<!\\)\\[<>]|(?<!\\)\[(?:\\.|[^\]\\]){0,200}?(?:&&|--|~~|\[)")


def check_schema(schema: Mapping[str, Any]) -> None:
    """Raise ValueError unless `schema` can be used as it stands."""
    from jsonschema import Draft202012Validator, SchemaError, validators

    if not isinstance(schema.get("$schema", ""), str):
        raise ValueError("not a JSON Schema: $schema must be text")
    try:
        validators.validator_for(schema, default=Draft202012Validator).check_schema(dict(schema))
    except SchemaError as error:
        raise ValueError(f"not a JSON Schema: at {error.json_path}, {error.message}") from None
    except OverflowError as error:
        raise ValueError(f"not a JSON Schema: in a pattern, {error}") from None
    for reference in _references(schema):
        referenced(schema, reference)


def referenced(schema: Mapping[str, Any], reference: str) -> Any:
    """The part of `schema` that a `$ref` points to. Raises ValueError if there is none."""
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    try:
        return Registry().resolver_with_root(DRAFT202012.create_resource(schema)).lookup(reference).contents
    except (Unresolvable, TypeError, ValueError):
        raise ValueError(f"$ref '{reference}' must point inside the schema") from None


def violations(schema: Mapping[str, Any], value: Any) -> list[str]:
    """The first few ways in which `value` does not fit."""
    return [f"{e.json_path}: {excerpt(e.message, 200)}" for e in islice(_validator(schema).iter_errors(value), 5)]


def checker(schema: Mapping[str, Any]) -> Callable[[Any, Any], bool]:
    """A function that says, given a part of `schema` and a value, whether the value fits that part."""
    validator = _validator(schema)
    return lambda part, value: bool(validator.evolve(schema=_without_draft(part)).is_valid(value))


@lru_cache(64)
def linear_matcher(pattern: str) -> Callable[[str], bool] | None:
    """A function that searches a text for the pattern in linear time. None if the pattern allows no such search."""
    if _READ_OTHERWISE.search(pattern):
        return None
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")).isinstance_python
    except (PatternError, UnicodeError):
        return None


def alternatives(schema: Mapping[str, Any], part: Any, depth: int = 0) -> list[dict[str, Any]]:
    """A part of `schema` as the plain schemas that a value may fit, without `$ref`, `allOf`, `anyOf` and `oneOf`."""
    if not isinstance(part, Mapping) or depth > _DEEPEST_CHOICE:
        return [{}]
    forms = [{key: value for key, value in part.items() if key not in ("$ref", "allOf", "anyOf", "oneOf")}]
    referred = [referenced(schema, part["$ref"])] if "$ref" in part else []
    choices = [*([one] for one in (*referred, *part.get("allOf", ()))), part.get("anyOf"), part.get("oneOf")]
    for choice in filter(None, choices):
        options = [option for one in choice for option in alternatives(schema, one, depth + 1)]
        forms = [_merged(form, option) for form in forms for option in options][:_MOST_ALTERNATIVES]
    return forms


def _merged(own: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    properties = other.get("properties", {}) | own.get("properties", {})
    required = [*other.get("required", ()), *own.get("required", ())]
    return other | own | {"properties": properties, "required": required}


def _validator(schema: Mapping[str, Any]) -> Any:
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    draft = validators.validator_for(schema, default=Draft202012Validator)
    return _with_linear_patterns(draft)(_without_draft(schema), registry=Registry())


def _without_draft(part: Any) -> Any:
    """The part without `$schema`, at which jsonschema would go back to its own class."""
    return {key: value for key, value in part.items() if key != "$schema"} if isinstance(part, Mapping) else part


@cache
def _with_linear_patterns(draft: Any) -> Any:
    """The validator's class, with patterns that do not backtrack. Only a table's own may need Python's engine."""
    from jsonschema import ValidationError, validators

    def check(validator: Any, pattern: str, value: Any, part: Any) -> Iterator[Any]:
        if not isinstance(value, str) or (matches := linear_matcher(pattern)) is None:
            yield from draft.VALIDATORS["pattern"](validator, pattern, value, part)
        elif not (matches(value) or matches(value.removesuffix("\n"))):  # Python's `$` allows a last line break.
            yield ValidationError(f"{value!r} does not match {pattern!r}")

    return validators.extend(draft, {"pattern": check})  # type: ignore[no-untyped-call]


def _references(node: Any) -> Iterator[str]:
    if isinstance(node, Mapping):
        if isinstance(reference := node.get("$ref"), str):
            yield reference
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _references(child)
