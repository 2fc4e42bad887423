"""A person's label for a result: reading it as the table's vote and schema take it, and setting it against a result."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, NamedTuple

from roundtable.domain import inputs, limits
from roundtable.domain.errors import InvalidInputError, closest, nearest
from roundtable.domain.flow import Definition
from roundtable.domain.runs import Result, Review
from roundtable.domain.schemas import violations
from roundtable.domain.text import excerpt
from roundtable.workflow.fields.schema import Field, fields_of
from roundtable.workflow.fields.values import UnfitError, compared, shown, typed
from roundtable.workflow.positions import normalised
from roundtable.workflow.right_answers import verdict_in


class Label(NamedTuple):
    """What a panel or a person holds to be right."""

    verdict: str | None
    data: Any

    @classmethod
    def of(cls, result: Result | Review) -> "Label":
        return cls(result.verdict, result.data)


def corrected(table: Definition, start: Label, verdict: object, data: object) -> Label:
    """The label with this verdict and these fields in the place of its own. None changes nothing."""
    return Label(
        start.verdict if verdict is None else _verdict(table, start.verdict, verdict),
        start.data if data is None else _data(table, start.data, data),
    )


def review_of(stored: Mapping[str, Any] | None, run_id: str, panel: Label | None) -> Review | None:
    """A stored review as it bears on this run, which may have replaced the one that the person saw."""
    if stored is None:
        return None
    review = Review(**stored)
    if review.verdict is None and review.data is None:
        return review if review.run_id == run_id else None  # To confirm prose says nothing about other prose.
    if panel is None:
        return review
    if isinstance(review.data, dict) and isinstance(panel.data, dict):
        changed = [name for name, value in review.data.items() if not _same_value(None, value, panel.data.get(name))]
        has_same_data = not changed
    else:
        changed = []
        has_same_data = review.data is None or _same_value(None, review.data, panel.data)
    agrees = has_same_data and (review.verdict is None or same_verdict(review.verdict, panel.verdict))
    return review.model_copy(update={"status": "confirmed" if agrees else "corrected", "corrected_fields": changed})


def same_verdict(one: str, other: str | None) -> bool:
    return other is not None and normalised(one) == normalised(other)


def read_field(field: Field, name: str, given: Any) -> Any:
    """A person's value as its field takes it. None stands for "not reported"."""
    try:
        return typed(field, given)
    except UnfitError:
        takes = ", ".join(map(shown, field.choices)) or " or ".join(sorted(field.types - {"null"})) or "another value"
        if any(form.get("format") == "date" for form in field.forms):
            takes = "a date, as in 2024-03-31"
        problem = f"'{excerpt(shown(given), 60)}' does not fit the field '{name}', which takes: {takes}."
        raise InvalidInputError(problem) from None


def _verdict(table: Definition, now: str | None, given: object) -> str:
    if table.vote == "fields":
        raise InvalidInputError("This table votes on fields, and has no verdict. Correct a field of its data.")
    text = inputs.text("verdict", _as_text(given), limits.ANSWER_CHARS).strip()
    # A person means all that they type, where a seat's line may carry remarks.
    verdict = text if table.vote in (None, "text") else verdict_in(text, table.vote)
    if verdict is None:
        takes = f"one of: {', '.join(table.vote)}" if isinstance(table.vote, list) else "a number"
        raise InvalidInputError(f"The verdict '{excerpt(text, 60)}' is not {takes}.")
    return now if now and same_verdict(verdict, now) else verdict


def _as_text(verdict: object) -> object:
    """Spell out a number or a truth value, which may come from a data frame's cell."""
    if isinstance(verdict, Integral) and not isinstance(verdict, bool):
        return shown(int(verdict))
    return shown(verdict) if isinstance(verdict, bool | float) else verdict


def _data(table: Definition, now: Any, given: Any) -> Any:
    if table.output_schema is None:
        raise InvalidInputError("This table has no output_schema, and so no data. Correct its verdict.")
    given = inputs.json_data("data", given, limits.ANSWER_CHARS)
    if not (parts := fields_of(table.output_schema).parts):
        if problems := violations(table.output_schema, given):
            raise InvalidInputError(f"The data does not fit the output_schema. {' '.join(problems)}")
        return given
    if not isinstance(given, dict):
        raise InvalidInputError(f"Give the data as fields with their values. The fields are: {', '.join(parts)}.")
    data = dict(now) if isinstance(now, dict) else {}
    for key, value in given.items():
        name = key if key in parts or key in data else closest(key, parts)
        if name is None or name.casefold() != key.casefold():
            raise InvalidInputError(f"There is no field '{excerpt(key, 60)}'. {nearest(key, parts)}")
        read = read_field(parts[name], name, value) if name in parts and value != data.get(name) else value
        if not _same_value(parts.get(name), read, data.get(name)):
            data[name] = read
    return data


def _same_value(field: Field | None, one: Any, other: Any) -> bool:
    return compared(field, one) == compared(field, other)
