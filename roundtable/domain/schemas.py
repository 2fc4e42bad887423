"""JSON Schema checks. They never fetch a remote `$ref`."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any

from roundtable.domain.text import excerpt

# A schema may refer to itself without end.
_DEEPEST_CHOICE = 6
_MOST_ALTERNATIVES = 1000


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
    return lambda part, value: bool(validator.evolve(schema=part).is_valid(value))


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

    return validators.validator_for(schema, default=Draft202012Validator)(schema, registry=Registry())


def _references(node: Any) -> Iterator[str]:
    if isinstance(node, Mapping):
        if isinstance(reference := node.get("$ref"), str):
            yield reference
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _references(child)
