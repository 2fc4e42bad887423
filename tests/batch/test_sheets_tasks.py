"""From a row to its task."""

import pytest

from roundtable.batch.sheets.reading import sheet_of
from roundtable.batch.sheets.tasks import task_maker, template_columns
from roundtable.domain.errors import InvalidInputError
from tests.support.panel import Panel, equipped, prompt
from tests.tools.test_sources_sheets import rich
from tests.tools.test_sources_sheets import sheet_of as worksheet

FIRM = {"Company Name": " Acme ", "city": "{answer}", "answer": 42, "size: m²": 9, "note": None}


def task(row, column=None, template=None):
    sheet = sheet_of([row])
    return task_maker(sheet, column=column, template=template)(sheet.rows[0])


def test_the_task_is_the_named_column_then_a_usual_one_then_the_only_one():
    assert task({"task": "a", "My Text": "b"}, column=" my_text") == "b"
    assert task({"prompt": "a", " QUESTION ": "b"}) == "b"
    assert task({"anything": "a"}) == "a"


def test_line_ends_and_outer_spaces_do_not_change_a_task():
    assert task({"task": " a\r\nb\rc\n"}) == "a\nb\nc"


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{company name} or {{ Company_Name }}?\r\n", "Acme or Acme?"),
        ("{city}", "{answer}"),
        ("{size: m²}", "9"),
        ('{"n": {answer}} {} {1, 2} {{"a": 1}}', '{"n": 42} {} {1, 2} {{"a": 1}}'),
        (r"\n{answer} \boxed{answer} \frac{a}{b}", r"\n42 \boxed{answer} \frac{a}{b}"),
        ("About {note}", ""),
        ("About {note}{answer}", "About 42"),
    ],
)
def test_a_template_fills_its_placeholders_and_nothing_else(template, expected):
    assert task(FIRM, template=template) == expected


def test_a_template_lists_each_of_its_columns_once():
    assert template_columns('{b} {{ a c }} {b} {"x": 1}') == ["b", "a c"]


@pytest.mark.parametrize(
    ("row", "options", "message"),
    [
        (FIRM, {}, "It has: 'Company Name', 'city'"),
        (FIRM, {"column": "compny name"}, "Did you mean 'Company Name'"),
        (FIRM, {"template": "In {ctiy}?"}, "Did you mean 'city'"),
        (FIRM, {"template": "In {{ city | upper }}?"}, "does not have"),
        (FIRM, {"template": "Why?"}, "names no column"),
        (FIRM, {"template": "{city}", "column": "city"}, "not both"),
        ({"task": "a", "Task": "b"}, {}, "several columns called 'task'"),
    ],
)
def test_an_unclear_choice_of_task_is_refused(row, options, message):
    with pytest.raises(InvalidInputError, match=message):
        task(row, **options)


async def test_a_task_is_read_as_its_fonts_show_it_and_its_row_keeps_its_hash(open_rt, tmp_path):
    rt = await open_rt(panel := Panel())
    sheet, out = tmp_path / "in.xlsx", tmp_path / "out.csv"
    runs = ["Is 10", ("3", {"vertAlign": "superscript"}), (" not", {"strike": True}), " even?"]
    worksheet([["task"], ["Is 103 not even?"]]).parent.save(sheet)
    await rt.batch(sheet, equipped(), out=out)
    worksheet([["task"], [rich(*runs)], [rich(*runs, " Sure?")]]).parent.save(sheet)
    for _ in range(2):
        summary = await rt.batch(sheet, equipped(), out=out)
        assert (summary.succeeded, summary.warnings, panel.calls) == (2, [], {"ann": 2})
    assert "Is 10³ even? Sure?" in prompt(panel.requests[-1])
