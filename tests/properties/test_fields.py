import json

from hypothesis import given
from hypothesis import strategies as st

from roundtable.workflow.fields.counting import ABSTAINS, count_field
from roundtable.workflow.fields.quoted_numbers import numbers_in
from roundtable.workflow.fields.replies import read_reply
from roundtable.workflow.fields.schema import fields_of
from roundtable.workflow.turns import RecordedTurn
from tests.properties import seeded

LEAVES = {"a": {"type": "integer"}, "value": {"type": "string"}}
WHOLE = fields_of(
    {
        "properties": {
            "number": {"type": "number"},
            "choice": {"enum": ["yes", "no", 1]},
            "list": {"type": "array", "items": {"type": ["integer", "null"]}},
            "object": {"type": "object", "properties": LEAVES},
            "objects": {"type": "array", "items": {"type": "object", "properties": LEAVES}},
            "anything": {},
        }
    }
)
SCALARS = st.sampled_from([None, True, 0, 1, 1.0, -0.0, 2.5, 1e300, 10**40, "1", "1,200", "Yes", "", "N/A", "x"])
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "value", "quote"]), inner),
    max_leaves=5,
)


@seeded(60)
@given(st.lists(VALUES, min_size=1, max_size=4))
def test_whatever_the_seats_send_the_winner_fits_and_each_seat_is_counted_once(values):
    replies = (json.dumps({"fields": {name: {"value": value} for name in WHOLE.parts}}) for value in values)
    claims = [read_reply(WHOLE, WHOLE.parts, RecordedTurn("key", reply)).claims for reply in replies]
    for name, field in WHOLE.parts.items():
        held = {str(seat): own[name].value if name in own else ABSTAINS for seat, own in enumerate(claims)}
        won = count_field(field, held)
        assert won.value is None or field.accepts(won.value)
        voters = [seat for seats in won.counted.positions.values() for seat in seats]
        assert sorted([*voters, *won.counted.abstained]) == list(held)


@seeded(60)
@given(st.text("0123456789 ,.'’-−e×^%$k²⁻٣·", max_size=20), st.integers(0, 10**9))
def test_a_number_is_found_whatever_comes_before_it(noise, number):
    assert number in numbers_in(f"{noise} and {number:,} adults")
