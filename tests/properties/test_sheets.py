import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from roundtable.batch.sheets.excel import guard, unguard
from roundtable.batch.sheets.reading import read_sheet
from roundtable.batch.sheets.sheet import Row, Sheet, Style
from roundtable.batch.sheets.writing import write_sheet
from roundtable.files.cells import text_of
from tests.properties import seeded

PIECES = [*"a ,;\t|\"'\n=-@é北😀\x0b\u2028\\", "007", "1e3", "task", "_x000B_", "```"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)
TASKS = TEXTS.filter(str.strip)


@st.composite
def grids(draw):
    """A header with a task column, and rows below it."""
    columns = draw(st.permutations(["task", *draw(st.sampled_from([[], ["id"], ["Größe, net", "notes"]]))]))
    row = st.tuples(*(TASKS if column == "task" else TEXTS for column in columns)).map(list)
    return [columns, *draw(st.lists(row, min_size=1, max_size=4))]


def grid_of(sheet):
    return [sheet.columns, *([text_of(row.cells[column]) for column in sheet.columns] for row in sheet.rows)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("sheets")


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl", ".xlsx"])
@seeded(15)
@given(grid=grids(), separator=st.sampled_from(",;"))
def test_a_sheet_that_we_wrote_reads_back_the_same(folder, suffix, grid, separator):
    columns, *rows = grid
    rows = [Row(number, dict(zip(columns, row, strict=True))) for number, row in enumerate(rows)]
    write_sheet(path := folder / f"out{suffix}", Sheet(columns, rows, Style(separator)), ours=())
    assert grid_of(read_sheet(path)) == grid


@seeded(60)
@given(
    grid=grids(),
    separator=st.sampled_from(",;\t"),
    line_end=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8-sig", "utf-16"]),
    above=st.sampled_from([[], [[]], [["Plans for 2026"], []]]),
)
def test_a_csv_file_reads_the_same_in_any_dialect(folder, grid, separator, line_end, quoting, encoding, above):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator=line_end, quoting=quoting).writerows([*above, *grid, []])
    (path := folder / "in.csv").write_bytes(text.getvalue().encode(encoding))
    assert grid_of(read_sheet(path)) == grid


@seeded(100)
@given(TEXTS)
def test_guarded_text_starts_no_formula_and_comes_back_exactly(text):
    guarded = guard(text)
    assert unguard(guarded) == text
    if guarded.lstrip().startswith(tuple("=+-@")):
        assert float(guarded) <= 0
