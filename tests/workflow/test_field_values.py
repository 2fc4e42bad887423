import json
from decimal import Decimal

import pytest

from roundtable.domain.schemas import violations
from roundtable.workflow.fields.counting import count_field
from roundtable.workflow.fields.quoted_numbers import numbers_in
from roundtable.workflow.fields.replies import read_reply
from roundtable.workflow.fields.schema import fields_of, reply_schema
from roundtable.workflow.turns import RecordedTurn

INTEGER = {"type": "integer"}
NUMBER = {"type": "number"}
TEXT = {"type": "string"}
DATE = {"type": "string", "format": "date"}
TEXTS = {"type": "array", "items": TEXT}
ARM = {"type": "object", "properties": {"drug": TEXT, "size": INTEGER}}
DOSE = {"type": "object", "properties": {"value": NUMBER, "unit": TEXT}}
UNREAD = "(abstains)"


def whole(schema):
    return fields_of({"properties": {"x": schema}, "$defs": {"Design": {"enum": ["RCT", "case_control"]}}})


def read(schema, reply):
    claims = read_reply(whole(schema), ["x"], RecordedTurn("key", json.dumps(reply))).claims
    return claims["x"].value if claims else UNREAD


@pytest.mark.parametrize(
    ("schema", "given", "value"),
    [
        (INTEGER, "1,200", 1200),
        (INTEGER, 80.0, 80),
        (INTEGER, "120 patients", 120),
        (INTEGER, 80.5, UNREAD),
        (INTEGER, True, UNREAD),
        (INTEGER, "12 or 13", UNREAD),
        (INTEGER, "N/A", None),
        (INTEGER | {"minimum": 1}, 0, UNREAD),
        (NUMBER, "−0.50", -0.5),
        ({"type": "boolean"}, "Yes", True),
        ({"type": "boolean"}, 1, UNREAD),
        (TEXT, 2020, "2020"),
        (TEXT, "007", "007"),
        (TEXT, "NA", "NA"),
        (TEXT, " ", None),
        (TEXT, ["a"], UNREAD),
        *((TEXT, way, None) for way in ("not_reported", "[Not reported]", "Not explicitly stated in the text.", "—")),
        *((TEXT, way, way) for way in ("unknown", "NR", "-", "Not available in the EU", "not randomised")),
        *((NUMBER, way, None) for way in ("unknown", "NR", "-", "No information")),
        *((NUMBER, way, UNREAD) for way in ("120/60", "45/120", "2019/2020", "none")),
        (NUMBER, "3/4", 0.75),
        *((DATE, way, "2020-03-05") for way in ("2020-03-05", "5th March 2020", "Mar. 5, 2020", "2020-03-05 00:00:00")),
        *((DATE, way, UNREAD) for way in ("03/05/2020", "2020-13-45", "March 2020")),
        (DATE, "unknown", None),
        (TEXTS, ["not reported"], None),
        (TEXTS, [], []),
        ({"anyOf": [{"$ref": "#/$defs/Design"}, {"type": "null"}]}, "Case control", "case_control"),
        ({"$ref": "#/$defs/Design"}, "cohort", UNREAD),
        ({"enum": ["yes", "not reported"]}, "Not reported", "not reported"),
        ({"enum": ["Yes", "No"]}, False, "No"),
        ({"enum": [1, 2]}, "2", 2),
        ({"type": "array", "items": INTEGER}, ["1 000", 2.0], [1000, 2]),
        (TEXTS, "a, b", UNREAD),
        (ARM, {"Drug": "x", "more": 1}, {"drug": "x", "size": None}),
        (ARM, {"drug": {"value": "x", "quote": "x"}, "size": "many"}, {"drug": "x"}),
        (DOSE, {"value": "5", "unit": "mg"}, {"value": 5, "unit": "mg"}),
        ({"$ref": "#"}, {"x": {"x": None}}, {"x": {"x": None}}),
        (True, {"a": [1]}, {"a": [1]}),
    ],
)
def test_a_value_is_read_as_its_type_or_not_at_all(schema, given, value):
    for reply in ({"fields": {"x": {"value": given}}}, {"fields": {"X": given}}, {"x": given}):
        assert repr(read(schema, reply)) == repr(value)


@pytest.mark.parametrize(
    ("schema", "given", "value", "backers", "tied"),
    [
        (NUMBER, [81, 80, 80.0], 80, "bc", False),
        (TEXT, ["x", "5 mg  Daily", "5mg daily"], "5 mg  Daily", "bc", False),
        (TEXT, ["C", "C++", "C#"], "C", "a", True),
        (TEXT, ["1 2", "12"], "1 2", "a", True),
        ({"enum": ["mM", "mm"]}, ["mM", "mm", "mm"], "mm", "bc", False),
        ({"type": "boolean"}, [None, False, False], False, "bc", False),
        (INTEGER, [0, None, None], None, "bc", False),
        (TEXTS, [["b", "a"], ["A", "B"], ["a", "c"]], ["b", "a"], "ab", False),
        (TEXTS, [["a", "b"], ["a", "c"], ["b", "c"]], ["a", "b", "c"], "ab", False),
        (TEXTS, [["a"], ["a", "b"]], ["a"], "a", True),
        (TEXTS, [["a"], ["b"], ["c"]], ["a"], "a", True),
        (TEXTS, [["a"], None, None], None, "bc", False),
        (TEXTS, [None, [], []], [], "bc", False),
        ({"type": "array"}, [[60], [60, 60], [60.0, 60]], [60, 60], "bc", False),
        ({"type": "array", "minItems": 2}, [[1, 2], [1, 3], [1, 4]], [1, 2], "a", True),
        ({"type": "array", "prefixItems": [NUMBER]}, [[2, 1], [1, 2], [1, 2]], [1, 2], "bc", False),
        (
            ARM,
            [{"drug": "x", "size": 1}, {"drug": "x", "size": 2}, {"drug": "y", "size": 2}],
            {"drug": "x", "size": 2},
            "ab",
            False,
        ),
        (ARM, [{"drug": "x", "size": 1}, None, None], None, "bc", False),
        (
            {"type": "array", "items": ARM},
            [[{"drug": "x"}], [{"drug": "x"}, {"drug": "y"}], [{"drug": "Y"}, {"drug": "x"}]],
            [{"drug": "x"}, {"drug": "y"}],
            "bc",
            False,
        ),
    ],
)
def test_values_are_compared_by_type(schema, given, value, backers, tied):
    counted = count_field(whole(schema).parts["x"], dict(zip("abc", given, strict=False)))
    first = next(iter(counted.counted.positions.values()))
    assert (counted.value, "".join(first), counted.is_tied) == (value, backers, tied)


@pytest.mark.parametrize(
    ("quote", "numbers"),
    [
        ("We enrolled 1,200 adults (n=64).", "1200 64"),
        ("1\u202f200 and 120.5", "1200 120.5"),
        ("aged 18-65, or 18 – 65", "18 65"),
        ("fell by −3.2 (CI -4 to -.5)", "-3.2 -4 -0.5"),
        ("12·5% of H1N1", "12.5 0.125"),
        ("$1.2 million, $3M and 5 m", "1.2 1200000 3 3000000 5"),
        ("One hundred and twenty-five of the patients, and two others", "125 2"),
        ("a thousand, or two thousand three hundred", "1000 2300"),
        ("p = 3 × 10⁻⁴ in 120 adults¹²", "0.0003 120"),
        ("on days 12,15,18", "12 15 18"),
        ("Adults 45 120 118", "45 120 118 45120118"),
        ("5 000 000 doses", "5000000"),
        ("Change 12 -3.5", "12 -3.5"),
        ("3½ years, or ¼", "3.5 0.25"),
        ("共120名", "120"),
        ("someone often", ""),
        ("COVID-19 and IL-6 on day-28", "28"),
        ("two thirds, one-third, half a million, no one, the twenty-first", ""),
        ("half of twenty had two third molars for three and a half years", "20 2 3.5"),
        ("two and a half million", ""),
        ("fifty per cent", "50 0.5"),
    ],
)
def test_the_numbers_in_a_quote(quote, numbers):
    assert numbers_in(quote) == set(map(Decimal, numbers.split()))


def test_a_provider_may_answer_null_for_any_field_or_leaf():
    schema = reply_schema(whole(ARM | {"properties": {"design": {"$ref": "#/$defs/Design"}}}), ["x"])
    for value, fits in [(None, True), ({"design": None}, True), ({"design": "RCT"}, True), ({"design": 1}, False)]:
        assert (not violations(schema, {"notes": "", "fields": {"x": {"value": value}}})) is fits
