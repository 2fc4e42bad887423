"""Reading what a person gives as the right answer. Reviews, calibrations and reports all read it here."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from roundtable.domain.calibration import VERDICT
from roundtable.domain.runs import Run
from roundtable.domain.table import Vote
from roundtable.domain.text import typed_value
from roundtable.files.grid import folded
from roundtable.workflow.fields.schema import Field, fields_of
from roundtable.workflow.fields.values import UnfitError, shown, typed
from roundtable.workflow.positions import normalised, position_of

# A row's labels, spelled as positions are, by field or under `VERDICT`. None stands for one that cannot be read.
Labels = dict[str, str | None]

_NAMED = r"([^\W\d][\w .-]{0,100}?)\s*[=:](?!//)"
_YES = {"yes", "y", "true", "1"}
_NO = {"no", "n", "false", "0"}
# A spreadsheet curls the quotes that are typed into it.
_QUOTED = re.compile(r'\A["“„]([^"“”„]*)["”“]\Z')


def verdict_in(text: str, vote: Vote) -> str | None:
    """The verdict that a person's text gives. It is read as a seat's is, and then as sheets abbreviate it."""
    if (position := position_of(text, vote)) or not isinstance(vote, list):
        return position
    # A spreadsheet may have turned the choice 2 into 2.0.
    number = position_of(text, "number")
    return position_of(number, vote) or _yes_or_no(text, vote)


def field_labels(fields: Mapping[str, Field], values: Mapping[str, Any]) -> Labels:
    by_folded = {folded(name): value for name, value in values.items()}
    given = {name: values.get(name, by_folded.get(folded(name), "")) for name in fields}
    return {name: _value(fields[name], value) for name, value in given.items() if value != ""}


def reviewed_labels(run: Run, vote: Vote, output_schema: Mapping[str, Any] | None) -> Labels:
    """The labels that the run's review gives, if it has one."""
    if run.review is None:
        return {}
    if vote != "fields":
        return {} if run.review.verdict is None else {VERDICT: verdict_in(run.review.verdict, vote)}
    fields = fields_of(output_schema).parts
    # The data may leave out a field that is not reported. But the review of an earlier run may be older than a field.
    unreported = dict.fromkeys(fields if run.review.run_id == run.id else ())
    return field_labels(fields, unreported | (run.review.data or {}))


def fields_in(text: str, names: Iterable[str]) -> dict[str, Any]:
    """The fields in a JSON object, in `patients = 120; country: Norway`, or in such lines.

    A comma may be part of a value, so it ends one only before one of the `names`.
    """
    if isinstance(given := json_in(text), dict):
        return given
    known = set(map(folded, names))
    text = re.sub(rf",(?=\s*{_NAMED})", lambda comma: ";" if folded(comma[1]) in known else ",", text)
    before, *parts = re.split(rf"(?:\A|[;\n])\s*{_NAMED}", text)
    if before.strip():
        return {}
    values = (_QUOTED.sub(r"\1", value.strip(" ;\n")) for value in parts[1::2])
    return dict(zip(parts[::2], map(typed_value, values), strict=True))


def json_in(text: str) -> Any:
    """The value of a text that is JSON, and otherwise the text."""
    with suppress(ValueError, RecursionError):
        return json.loads(text, parse_constant=lambda _: None)
    return text


def _yes_or_no(text: str, choices: list[str]) -> str | None:
    """The choice that `Y`, `FALSE` or `1` means, where some of the choices say yes and no."""
    word = normalised(text).removesuffix(".0")
    # Among more than two choices, a digit may be any one's code.
    if word.isdigit() and len(choices) > 2:
        return None
    yes, no = ([one for one in choices if normalised(one) in words] for words in (_YES, _NO))
    if len(yes) != 1 or len(no) != 1 or (yes[0].isdigit() and len(choices) > 2):
        return None
    return yes[0] if word in _YES else no[0] if word in _NO else None


def _value(field: Field, given: Any) -> str | None:
    readings = [given]
    if isinstance(given, str) and (field.parts or field.member):
        readings = [json_in(given), *([given.split(";" if ";" in given else ",")] if field.member else ())]
    for reading in readings:
        with suppress(UnfitError):
            return shown(typed(field, reading))
    return None
