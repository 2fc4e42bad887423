"""The fields of an output schema, and the schema of a seat's reply about them."""

import json
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from roundtable.domain.schemas import alternatives, checker

# A schema may refer to itself. Objects below this depth are compared whole.
_DEEPEST = 4


@dataclass(frozen=True)
class Field:
    """A place in the data: the whole, a property, or the members of a list."""

    schema: Any
    root: Mapping[str, Any]
    check: Callable[[Any, Any], bool]
    is_required: bool = True
    depth: int = 0

    def accepts(self, value: Any) -> bool:
        return self.check(self.schema, value)

    @cached_property
    def forms(self) -> list[dict[str, Any]]:
        """The schemas that a value other than null may fit."""
        return [form for form in alternatives(self.root, self.schema) if form.get("type") != "null"]

    @cached_property
    def types(self) -> set[str]:
        listed = (form.get("type", ()) for form in self.forms)
        return {kind for kinds in listed for kind in ([kinds] if isinstance(kinds, str) else kinds)}

    @cached_property
    def choices(self) -> list[Any]:
        return [
            choice for form in self.forms for choice in ([form["const"]] if "const" in form else form.get("enum", ()))
        ]

    @cached_property
    def parts(self) -> dict[str, "Field"]:
        """The properties, if this is one kind of object."""
        if len(self.forms) != 1 or self.depth >= _DEEPEST:
            return {}
        required = self.forms[0].get("required", ())
        return {
            name: Field(schema, self.root, self.check, name in required, self.depth + 1)
            for name, schema in self.forms[0].get("properties", {}).items()
        }

    @cached_property
    def member(self) -> "Field | None":
        """The members, if this is one kind of list, and their places in it mean nothing."""
        if len(self.forms) != 1 or "array" not in self.types or "prefixItems" in self.forms[0]:
            return None
        items = self.forms[0].get("items", {})
        return None if isinstance(items, list) else Field(items, self.root, self.check, depth=self.depth + 1)

    @cached_property
    def words(self) -> str:
        """What the schema says in words about this place and those within it."""
        said = [form.get(key) for form in self.forms for key in ("title", "description")]
        said += [f"{_spaced(name)} {part.words}" for name, part in self.parts.items()]
        if self.member and self.depth < _DEEPEST:
            said.append(self.member.words)
        return " ".join(text for text in (*said, *self.choices) if isinstance(text, str))


def fields_of(schema: Mapping[str, Any] | None) -> Field:
    """The data as a whole. Its `parts` are the fields that are voted on."""
    return _whole(json.dumps(schema))


@lru_cache(maxsize=256)
def _whole(text: str) -> Field:
    schema = json.loads(text)
    return Field(schema, schema, checker(schema))


def queries(whole: Field, names: Collection[str]) -> list[str]:
    """For each of these fields, the words to search the sources for."""
    return [f"{_spaced(name)} {whole.parts[name].words}" for name in names]


def wanted_schema(whole: Field, names: Collection[str]) -> dict[str, Any]:
    """The output schema with only these fields, as a seat reads it."""
    described = {"description": text} if (text := whole.forms[0].get("description")) else {}
    properties = {name: whole.parts[name].schema for name in names}
    return _with_definitions(whole, {**described, "type": "object", "properties": properties})


def reply_schema(whole: Field, names: Collection[str]) -> dict[str, Any]:
    """The schema of a seat's reply. Any value may be null in it, so that no model is forced to make one up."""
    text = {"type": ["string", "null"]}
    claims = {
        name: _object({"value": _or_null(whole.parts[name]), "source": text, "quote": text}, ["value"])
        for name in names
    }
    reply = _object({"notes": {"type": "string"}, "fields": _object(claims, names)}, ["notes", "fields"])
    return _with_definitions(whole, reply)


def _or_null(field: Field) -> Any:
    if field.parts:
        schema = _object({name: _or_null(part) for name, part in field.parts.items()}, field.parts)
    elif field.accepts(None):
        return field.schema
    else:
        schema = field.schema
    return {"anyOf": [schema, {"type": "null"}]}


def _object(properties: Mapping[str, Any], required: Collection[str]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


def _with_definitions(whole: Field, schema: dict[str, Any]) -> dict[str, Any]:
    if '"$ref"' not in json.dumps(schema):
        return schema
    return schema | {key: whole.root[key] for key in ("$defs", "definitions") if key in whole.root}


def _spaced(name: str) -> str:
    return re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", name)
