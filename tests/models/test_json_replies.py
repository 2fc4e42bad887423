import pytest

from roundtable.models.json_replies import json_values


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (
            "{dose: −2.5, 'ok': True, kind: oral, “note”: None,}",
            {"dose": -2.5, "ok": True, "kind": "oral", "note": None},
        ),
        ('{"a": 1 // one\n "b": [2, /* two */ 3,]\n "c": "x"\n "d": "y"}', {"a": 1, "b": [2, 3], "c": "x", "d": "y"}),
        ('```json\n{"a": [1, 2]\n```', {"a": [1, 2]}),
        ('{"said": "a "fair" test"}', {"said": 'a "fair" test'}),
        ("{'said': 'it's \"on\"'}", {"said": 'it\'s "on"'}),
        (r'{"f": "\beta \times \rho + \text{m}"}', {"f": r"\beta \times \rho + \text{m}"}),
        (r'{"f": "\sqrt{2}\nNext \underline{x}"}', {"f": "\\sqrt{2}\nNext \\underline{x}"}),
        (r'{"f": "one\ntwo\tthree\nu \\theta \u00e9"}', {"f": "one\ntwo\tthree\nu \\theta é"}),
    ],
)
def test_syntax_is_mended_and_values_stay(text, value):
    assert json_values(text) == [value]


@pytest.mark.parametrize(
    "value",
    [
        *("7 250", "7,250", "7 thousand", "7k", "7%", "$7", "1/7", "7-8", "3 + 4", "07", "7.2.5", "0x7", "~7", "７"),
        *("NaN", "1e999", "undefined", "not known", "", "[7 250]", "[7, 8, ...]", '["a" "b"]', '7, "n": 8'),
        *(r'"$\nu$"', r'"C:\temp\new"', r'"\alpha \nu"', '"open'),
    ],
)
def test_a_value_that_would_take_a_guess_is_refused(value):
    assert json_values(f'{{"n": {value}}}') == []


@pytest.mark.parametrize("text", ['{"n": 72', '{"n": [7, 2', 'As in {"n": 0}, mine is {"n": 7 250}', "[7 250, [1]]"])
def test_no_part_and_no_example_passes_for_a_broken_value(text):
    assert json_values(text) == []


def test_a_last_word_that_may_be_cut_short_is_no_value():
    assert json_values('{"town": "Lyon", "paid": tru') == []
    assert json_values('{"town": "Lyon", "paid": true') == [{"town": "Lyon", "paid": True}]


def test_a_text_command_of_latex_is_no_tab():
    assert json_values(r'{"dose": "5 \textmu g", "row": "a\textra"}') == [{"dose": r"5 \textmu g", "row": "a\textra"}]
