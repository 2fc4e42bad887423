import pytest

from roundtable.workflow.right_answers import fields_in

NAMES = ["country", "patients", "mean_age"]


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("country: Norway, patients: 120", {"country": "Norway", "patients": "120"}),
        ("patients = 120,Mean age = 61", {"patients": "120", "Mean age": "61"}),
        ("country = Korea, South; patients = 120", {"country": "Korea, South", "patients": "120"}),
        ("country = Norway, region: Oslo", {"country": "Norway, region: Oslo"}),
    ],
)
def test_a_comma_ends_a_value_only_before_the_name_of_a_field(text, fields):
    assert fields_in(text, NAMES) == fields
