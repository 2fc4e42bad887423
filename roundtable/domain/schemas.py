"""JSON Schema checks. They never fetch a remote `$ref`."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from roundtable.domain.text import excerpt


def check_schema(schema: Mapping[str, Any]) -> None:
    """Raise ValueError unless `schema` can be used as it stands."""
    from jsonschema import Draft202012Validator, SchemaError, validators

    try:
        validators.validator_for(schema, default=Draft202012Validator).check_schema(dict(schema))
    except SchemaError as error:
        raise ValueError(f"not a JSON Schema: at {error.json_path}, {error.message}") from None
    for reference in _references(schema):
        referenced(schema, reference)


def referenced(schema: Mapping[str, Any], reference: str) -> Any:
    """The part of `schema` that a `$ref` points to. Raises ValueError if there is none."""
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    try:
        return Registry().resolver_with_root(DRAFT202012.create_resource(schema)).lookup(reference).contents
    except Unresolvable:
        raise ValueError(f"$ref '{reference}' must point inside the schema") from None


def violations(schema: Mapping[str, Any], value: Any) -> list[str]:
    """The first few ways in which `value` does not fit."""
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    validator = validators.validator_for(schema, default=Draft202012Validator)(schema, registry=Registry())
    return [f"{e.json_path}: {excerpt(e.message, 200)}" for e in islice(validator.iter_errors(value), 5)]


def _references(node: Any) -> Iterator[str]:
    if isinstance(node, Mapping):
        if isinstance(reference := node.get("$ref"), str):
            yield reference
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _references(child)
