"""What is voted on: a table's verdict, or each of its fields. All are weighed alike, as ballots."""

import json
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from roundtable.domain.calibration import VERDICT
from roundtable.domain.table import Vote
from roundtable.workflow.fields.counting import count_field
from roundtable.workflow.fields.schema import Field, fields_of
from roundtable.workflow.fields.values import compared, shown
from roundtable.workflow.positions import normalised

# Votes for the value that the count of a list's members or an object's leaves gave. No seat has this id.
COUNTED = "*"


class Votes(NamedTuple):
    """Each voting seat's last position, and its position in the first round."""

    last: Mapping[str, str]
    first: Mapping[str, str]

    def opening(self, seats: Collection[str]) -> "Votes":
        """The votes, had only these seats been asked, and only once."""
        first = {seat: position for seat, position in self.first.items() if seat in seats}
        return Votes(first, first)

    def without(self, left_out: str) -> "Votes":
        return Votes(*({seat: one for seat, one in held.items() if seat != left_out} for held in self))


# A run's votes, by the name of their subject.
RunVotes = Mapping[str, Votes]


class Subject:
    """A verdict. `choices` are all the answers that there can be, if they are known."""

    has_parts = False

    def __init__(self, choices: Collection[str] = ()) -> None:
        self.answer = lru_cache(4096)(self._answer)
        # Each under the form in which it is compared.
        self.choices = {self.answer(choice): choice for choice in choices}

    def ballot(self, votes: Votes) -> Votes:
        """The votes as they are weighed, with equal answers spelled alike."""
        last = self._answers(votes.last)
        return Votes(last, last if votes.first is votes.last else self._answers(votes.first))

    def _answers(self, held: Mapping[str, str]) -> dict[str, str]:
        return {seat: self.answer(position) for seat, position in held.items()}

    def _answer(self, position: str) -> str:
        return normalised(position)


class _PlainField(Subject):
    def __init__(self, field: Field) -> None:
        self._field = field
        is_closed = all("enum" in form or "const" in form or form.get("type") == "boolean" for form in field.forms)
        values = [*field.choices, *([True, False] if "boolean" in field.types else ()), None]
        super().__init__([shown(value) for value in values] if is_closed else ())

    def _answer(self, position: str) -> str:
        return compared(self._field, position)


class _FieldWithParts(Subject):
    """A list or an object. Its parts are counted one by one, so weights only say how sure the outcome is."""

    has_parts = True

    def __init__(self, field: Field) -> None:
        self._field = field
        super().__init__()

    def ballot(self, votes: Votes) -> Votes:
        last, first = super().ballot(votes)
        if not last:
            return Votes({}, {})
        values = {seat: _parsed(position) for seat, position in votes.last.items()}
        counted = compared(self._field, count_field(self._field, values).value)
        return Votes({COUNTED: counted, **{seat: one for seat, one in last.items() if one == counted}}, first)

    def _answer(self, position: str) -> str:
        return compared(self._field, _parsed(position))


def subjects_of(vote: Vote, output_schema: Mapping[str, Any] | None) -> Mapping[str, Subject]:
    if vote == "fields":
        return _fields(json.dumps(output_schema))
    return _verdict(tuple(vote) if isinstance(vote, list) else ())


@lru_cache(maxsize=64)
def _verdict(choices: tuple[str, ...]) -> dict[str, Subject]:
    return {VERDICT: Subject(choices)}


@lru_cache(maxsize=64)
def _fields(schema: str) -> dict[str, Subject]:
    parts = fields_of(json.loads(schema)).parts
    return {name: (_FieldWithParts if one.parts or one.member else _PlainField)(one) for name, one in parts.items()}


def _parsed(position: str) -> Any:
    try:
        return json.loads(position)
    except ValueError:  # A schema with properties but no type also admits text.
        return position
