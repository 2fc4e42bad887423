"""What a person changes in an output, outside the columns that are meant for it."""

import json
from datetime import date, datetime

import pytest
from openpyxl import Workbook

from roundtable.batch.sheets.excel import additions
from tests.batch.conftest import clerk, solo

HEADER = ("task", "gold", "id")


def backups(desk):
    return list(desk.out.parent.glob("*.backup.*"))


@pytest.mark.parametrize("column", ["task", "gold", "rt_review", "rt_dissent"])
async def test_an_edit_that_is_overwritten_is_backed_up_and_its_column_is_named(rt, desk, column):
    desk.fill(["a", "1", "7"], ["bb", "2", "8"], header=HEADER)
    await desk.run(rt)
    written = desk.column(column)
    desk.type_in(column, "my word", written[1])
    (warning,) = (await desk.run(rt)).warnings
    assert f"what was typed in 1 row (under '{column}')" in warning
    assert (desk.column(column), ["my word" in path.read_text() for path in backups(desk)]) == (written, [True])


async def test_a_row_that_is_added_to_the_output_is_backed_up(rt, desk):
    desk.fill("a")
    await desk.run(rt)
    with desk.out.open("a") as out:
        out.write("One more?\n")
    assert "what was typed in 1 row (under 'task')" in (await desk.run(rt)).warnings[0]


async def test_labels_in_an_empty_column_of_the_input_stay_until_the_input_has_its_own(rt, desk):
    desk.fill(["a", "", "7"], ["bb", "", "8"], header=HEADER)
    await desk.run(rt)
    desk.type_in("gold", "1", "2")
    desk.fill(["bb", "", "8"], ["a", "", "7"], header=HEADER)
    for _ in range(2):
        assert ((await desk.run(rt)).warnings, desk.column("gold")) == ([], ["2", "1"])
    await rt.review(desk.column("rt_run_id")[0])  # This rewrites the output from the database.
    assert [row["gold"] for row in await rt.rows("results")] == desk.column("gold") == ["2", "1"]
    assert ((await desk.run(rt)).warnings, desk.column("gold"), backups(desk)) == ([], ["2", "1"], [])
    desk.fill(["bb", "5", "8"], ["a", "", "7"], header=HEADER)
    await desk.run(rt)
    assert (desk.column("gold"), len(backups(desk))) == (["5", "1"], 1)


async def test_a_task_typed_into_an_empty_cell_of_the_output_does_not_stay(rt, desk):
    desk.fill(["", "1", "7"], header=HEADER)
    await desk.run(rt)
    desk.type_in("task", "a")
    await desk.run(rt)
    assert (desk.column("task"), len(backups(desk))) == ([""], 1)


async def test_changes_to_the_input_and_a_spreadsheets_spelling_are_no_edits(rt, desk):
    desk.fill(["a", "true", "007"], ["bb", "2", "1.50"], ["ccc", "3", "9"], header=HEADER)
    await desk.run(rt)
    desk.type_in("id", "7", "1.5", "9")
    desk.type_in("gold", "TRUE", "2", "3")
    desk.fill(["a", "true", "007"], ["bb", "", "1.50"], ["ccc", "4", "9"], header=HEADER)
    assert ((await desk.run(rt)).warnings, desk.column("gold")) == ([], ["true", "", "4"])


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "jsonl", "parquet"])
async def test_no_kind_of_cell_passes_for_an_edit(rt, tmp_path, suffix):
    cells = [0.1 + 0.2, 10**20, True, None, "'=1", "-a", " a\r\n\x1bb ", "x" * 40_000, [1, "é"], {"a": None}, 2, "b"]
    lines = (json.dumps({"task": f"Row {n}", "mixed": cell, f"own {n}": cell}) for n, cell in enumerate(cells))
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    book = Workbook()
    book.active.append(["task", "day", "moment", "share", "price"])
    book.active.append(["a", date(2024, 3, 1), datetime(2024, 3, 1, 9, 30), 0.12345, 1234.5])
    book.active["D2"].number_format = "0.0%"
    book.active["E2"].number_format = "$#,##0.00"
    book.save(tmp_path / "b.xlsx")
    for name in ("a.jsonl", "b.xlsx") * 2:
        summary = await rt.batch(tmp_path / name, solo(), out=tmp_path / f"{name[0]}-out.{suffix}")
        assert summary.warnings == []


async def test_what_was_typed_follows_the_batch_to_an_output_in_another_format(open_rt, desk):
    rt = await open_rt(panel := clerk())
    desk.fill("a", "bb")
    await desk.run(rt)
    await rt.review(desk.column("rt_run_id")[0])
    desk.type_in("gold", "1", "2")
    desk.type_in("rt_correction", "9", "")
    summary = await rt.batch(desk.file, solo(), out=desk.out.with_suffix(".xlsx"))
    assert [(row["gold"], row["rt_verdict"]) for row in await rt.rows("results")] == [("1", "9"), ("2", "2")]
    assert (summary.warnings, panel.calls["ann"], desk.column("rt_correction")) == ([], 2, ["9", ""])


def test_a_boolean_as_libreoffice_saves_it_is_no_formula_of_the_users(tmp_path):
    book = Workbook()
    for formula, found in [("=TRUE()", []), ("=FALSE()", []), ("=NOT(TRUE())", ["formulas"])]:
        book.active["A1"] = formula
        book.save(tmp_path / "a.xlsx")
        assert additions(tmp_path / "a.xlsx") == found
