"""A field's value: reading it as its type, comparing it, and writing it for people."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from roundtable.workflow.fields.schema import Field
from roundtable.workflow.positions import normalised, position_of

NOT_REPORTED = "not reported"

# Not "none", "NA" or "unknown", each of which may be what a source says.
_MEANS_NULL = re.compile(r"(?:null|n/a|not (?:reported|stated|specified|mentioned|given|provided|available))?\.?", re.I)
_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}


class UnfitError(ValueError):
    """A value cannot be read as one that its field takes."""


def typed(field: Field, given: Any) -> Any:
    """The value as its field takes it, such as 1200 for "1,200". None stands for "not reported"."""
    if given is None:
        return None
    if isinstance(given, str) and (choice := _choice(field, given)) is not None:
        return choice
    if isinstance(given, str) and _MEANS_NULL.fullmatch(given.strip()):
        return None
    for value in _readings(field, given):
        if field.accepts(value):
            return value
    raise UnfitError


def _choice(field: Field, text: str) -> str | None:
    if text in field.choices:
        return text
    alike = [one for one in field.choices if isinstance(one, str) and _unjoined(one) == _unjoined(text)]
    return alike[0] if len(alike) == 1 else None


def _unjoined(choice: str) -> str:
    return normalised(re.sub(r"(?<=[^\W\d])[_-](?=[^\W\d])", " ", choice))


def _readings(field: Field, given: Any) -> Iterator[Any]:
    """What the value may stand for, the most literal first."""
    match given:
        case str():
            yield given.strip()
            if (word := normalised(given)) in _BOOLEANS:
                yield _BOOLEANS[word]
            if number := position_of(given.strip(), "number"):
                yield json.loads(number)
        case bool():
            yield given
            if choice := _choice(field, "yes" if given else "no"):
                yield choice
        case int() | float():
            is_whole = "number" not in field.types and given == int(given)
            yield int(Decimal(str(given))) if is_whole else given
            yield shown(given)
        case list() if field.member:
            members = [typed(field.member, member) for member in given]
            yield [member for member in members if member is not None or field.member.accepts(None)]
        case dict() if field.parts:
            parts = {name: typed(part, given.get(name)) for name, part in field.parts.items()}
            yield without_refused_nulls(field, parts)
        case _:
            yield given


def without_refused_nulls(field: Field, parts: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in parts.items() if value is not None or field.parts[name].accepts(None)}


def compared(field: Field | None, value: Any) -> str:
    """The form in which values are compared. Equal values have the same."""
    match value:
        case str():
            # Two choices may differ only in case, as mM and mm do.
            is_choice = field and value in field.choices
            return json.dumps(value if is_choice else re.sub(r"(?<!\d) | (?!\d)", "", normalised(value)))
        case list():
            member = field.member if field else None
            members = [compared(member, one) for one in value]
            return f"[{','.join(sorted(members) if member else members)}]"
        case dict():
            parts = field.parts if field else {}
            pairs = (f"{name!r}:{compared(parts.get(name), one)}" for name, one in value.items() if one is not None)
            return f"{{{','.join(sorted(pairs))}}}"
    return shown(value)


def shown(value: Any) -> str:
    """The value as a position in a tally: text as it is, a number without needless digits, and else JSON."""
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return f"{Decimal(str(value + 0)).normalize():f}"
    return json.dumps(value, ensure_ascii=False)


def in_words(value: Any) -> str:
    """The value on one line, for people."""
    return NOT_REPORTED if value is None else " ".join(shown(value).split())


def numbers_of(value: Any) -> Iterator[Decimal]:
    """Every number that the value is or holds."""
    if isinstance(value, list | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from numbers_of(part)
    elif type(value) in (int, float):
        yield Decimal(str(value))
