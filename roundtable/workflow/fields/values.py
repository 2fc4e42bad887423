"""A field's value: reading it as its type, comparing it, and writing it for people."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Any

from roundtable.workflow.fields.schema import Field
from roundtable.workflow.positions import normalised, position_of

NOT_REPORTED = "not reported"

_MEANS_NULL = re.compile(
    r"""[(\[]?(?:null|n/[ar]|n\.a|—|un(?:reported|specified|stated)|no\ (?:information|data|mention)
        |not[ _](?:(?:explicitly|clearly)\ )?
            (?:reported|stated|specified|mentioned|given|provided|available|applicable|described|disclosed))
        (?:\ (?:in|by)\ (?:the|this)\ (?:\w+\ )?(?:abstract|text|paper|article|study|sources?|document|authors))?
        [)\]]?\.?|\.?""",
    re.IGNORECASE | re.VERBOSE,
)
# In a text, each of these may be what the source says.
_MAY_MEAN_NULL = re.compile(r"(?:na|nr|unknown|not found|[-–])\.?", re.IGNORECASE)
# In a paper, 45/120 is a count and its total, and 120/60 a blood pressure. Only the likes of 3/4 are fractions.
_TWO_NUMBERS = re.compile(r"\d\d ?/ ?\d|\d ?/ ?\d\d")
# None has the day and the month both in digits, since 03/05 may be in March or in May.
_DATE_FORMS = ("%Y-%m-%d", "%Y/%m/%d", "%Y-%m-%d 00:00:00", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y")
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
    if isinstance(given, list) and len(given) == 1 and isinstance(given[0], str) and _is_null_member(field, given[0]):
        return None
    for value in _readings(field, given):
        if field.accepts(value):
            return value
    if isinstance(given, str) and _MAY_MEAN_NULL.fullmatch(given.strip()):
        return None
    raise UnfitError


def _is_null_member(field: Field, text: str) -> bool:
    """A list of only "not reported" says that the list is not reported, and not that it is empty."""
    return field.member is not None and typed(field.member, text) is None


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
        case str() if field.forms and all(form.get("format") == "date" for form in field.forms):
            yield from _dates(given)
        case str():
            yield given.strip()
            if (word := normalised(given)) in _BOOLEANS:
                yield _BOOLEANS[word]
            if not _TWO_NUMBERS.search(given) and (number := position_of(given.strip(), "number")):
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


def _dates(text: str) -> Iterator[str]:
    text = " ".join(re.sub(r"(?<=\d)(?:st|nd|rd|th)\b|[,.]", " ", text).split())
    for form in _DATE_FORMS:
        with suppress(ValueError):
            yield datetime.strptime(text, form).date().isoformat()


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
