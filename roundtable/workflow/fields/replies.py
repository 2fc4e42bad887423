"""Reading a seat's reply: a value and its quotes for each field."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from roundtable.domain.text import excerpt
from roundtable.models.json_replies import json_values
from roundtable.workflow.fields.schema import Field
from roundtable.workflow.fields.values import UnfitError, shown, typed
from roundtable.workflow.turns import RecordedTurn


class Quote(NamedTuple):
    """Words that a seat says are in a source. `source` is as the seat wrote it, and empty if it named none."""

    source: str
    text: str


@dataclass(frozen=True, slots=True)
class Claim:
    """What a seat says about one field. An object lacks the parts on which the seat abstains."""

    value: Any
    quotes: tuple[Quote, ...] = ()


class Reading(NamedTuple):
    """A reply's usable claims by field, and what is wrong with the rest."""

    claims: dict[str, Claim]
    problems: list[str]


def read_reply(whole: Field, names: Collection[str], reply: RecordedTurn) -> Reading:
    """Read the claims about these fields. What the reply says about others is ignored."""
    found = (_by_field(whole, value) for value in json_values(reply.text, cut_off=reply.cut_off))
    if not (given := next(filter(None, found), None)):
        return Reading({}, ["It was cut off." if reply.cut_off else "It holds no JSON object with the `fields`."])
    reading = Reading({}, [])
    for name in names:
        if name not in given:
            reading.problems.append(f"`{name}` is missing. Give its value, or null.")
            continue
        with suppress(UnfitError):
            reading.claims[name] = _claim(whole.parts[name], name, given[name], reading.problems)
    return reading


def _by_field(whole: Field, reply: Any) -> dict[str, Any]:
    """What a JSON value has for each field, under `fields` or else at its top."""
    if not isinstance(reply, dict):
        return {}
    inner = reply.get("fields")
    # A field may itself be called "notes".
    bare = {key: value for key, value in reply.items() if key != "notes" or inner is None}
    return (isinstance(inner, dict) and _named(whole, inner)) or _named(whole, bare)


def _named(field: Field, given: Mapping[str, Any]) -> dict[str, Any]:
    """The values of an object's parts, whose names may differ in case and spacing."""
    loose = {_loose(key): value for key, value in given.items() if key not in field.parts}
    named = {name: loose[_loose(name)] for name in field.parts if _loose(name) in loose}
    return named | {name: given[name] for name in field.parts if name in given}


def _loose(name: str) -> str:
    return "".join(name.replace("_", " ").casefold().split())


def _claim(field: Field, name: str, given: Any, problems: list[str]) -> Claim:
    quotes: list[Quote] = []
    if _is_claim(field, given):
        quotes += _quotes(given)
        given = given["value"]
    if not (field.parts and isinstance(given, dict)):
        try:
            return Claim(typed(field, given), tuple(quotes))
        except UnfitError:
            problems.append(f"`{name}`: {excerpt(shown(given), 80)} does not fit the field's schema.")
            raise
    named = _named(field, given)
    if given and not named:
        problems.append(f"`{name}` has none of its properties.")
        raise UnfitError
    value = {}
    for key, part in field.parts.items():
        if key not in named and part.is_required:
            problems.append(f"`{name}.{key}` is missing. Give its value, or null.")
            continue
        with suppress(UnfitError):
            claim = _claim(part, f"{name}.{key}", named.get(key), problems)
            value[key] = claim.value
            quotes += claim.quotes
    return Claim(value, tuple(dict.fromkeys(quotes)))


def _is_claim(field: Field, given: Any) -> bool:
    """Whether this wraps a value. It may instead be the value, if that has a property called "value"."""
    if not isinstance(given, dict) or "value" not in given:
        return False
    if "value" not in field.parts or isinstance(given["value"], dict):
        return True
    return given["value"] is None and given.keys() <= {"value", "source", "quote"}


def _quotes(claim: Mapping[str, Any]) -> Iterator[Quote]:
    source = claim.get("source")
    quote = claim.get("quote")
    for text in quote if isinstance(quote, list) else [quote]:
        if isinstance(text, str) and text.strip():
            yield Quote(source.strip() if isinstance(source, str) else "", text.strip())
