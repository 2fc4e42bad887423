"""What comes out, and what a rewrite leaves alone."""

import json
import os
import stat
import tracemalloc
from datetime import datetime
from pathlib import Path

import openpyxl
import pytest
from openpyxl.comments import Comment
from python_calamine import CalamineWorkbook

from roundtable.batch.sheets.excel import unguard
from roundtable.batch.sheets.reading import parse_sheet, read_sheet, sheet_of
from roundtable.batch.sheets.replacing import SheetLockedError
from roundtable.batch.sheets.sheet import Row, Sheet
from roundtable.batch.sheets.writing import check_output, render_sheet, would_lose, write_sheet
from roundtable.domain.errors import InvalidInputError
from roundtable.files.cells import text_of

FORMATS = ["csv", "tsv", "xlsx", "jsonl"]
FORMULAS = ["=1+1", "+A1", "-A1", "@SUM(1)", "\t=1", "\n =1", "- a list"]
AWKWARD = [
    *FORMULAS,
    *("00123", "'=1", "'tis", "-1.5", "#N/A", ' a, "b";\tc\r\nd ', "\x01\x02\x03" * 9, "\0\ud800\uffff"),
    *("_x000D_ _x0041_", "🙂\u2028", 10**20, 1e-5, 0, False, None, ["é"], {"a": 1}),
]


def answered(*answers):
    rows = [Row(number, {"task": "Why?", "rt_answer": answer}) for number, answer in enumerate(answers, 1)]
    return Sheet(["task", "rt_answer"], rows)


def write(path, *answers):
    write_sheet(path, answered(*answers), ours=["rt_answer"])
    return path


def column(path, name="rt_answer"):
    return [text_of(row.cells[name]) for row in read_sheet(path).rows]


@pytest.mark.parametrize("suffix", FORMATS)
def test_input_cells_come_out_as_they_went_in(tmp_path, suffix):
    write_sheet(path := tmp_path / f"out.{suffix}", answered(*AWKWARD), ours=[])
    assert column(path) == list(map(text_of, AWKWARD))


@pytest.mark.parametrize("suffix", ["csv", "tsv"])
def test_our_text_is_guarded_and_the_guard_comes_off(tmp_path, suffix):
    path = tmp_path / f"out.{suffix}"
    assert column(write(path, *FORMULAS, "-1.5", -2)) == [*(f"'{text}" for text in FORMULAS), "-1.5", "-2"]
    assert list(map(unguard, column(write(path, *AWKWARD)))) == list(map(text_of, AWKWARD))


def test_an_xlsx_holds_no_formula_and_another_reader_agrees(tmp_path):
    texts = [*FORMULAS, "#N/A", "a\x01b", "_x0041_"]
    path = write(tmp_path / "out.xlsx", *texts)
    assert {cell.data_type for cell in openpyxl.load_workbook(path).active["B"]} == {"s"}
    with CalamineWorkbook.from_path(path) as book:
        assert [row[1] for row in book.get_sheet_by_index(0, load_merged_cells=False).to_python()[1:]] == texts


def test_an_xlsx_keeps_values_and_formats_and_other_files_show_them(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["task", "zip", "due"])
    book.active.append(["Why?", 123, datetime(2024, 3, 1)])
    book.active["B2"].number_format, book.active["C2"].number_format = "00000", "dd.mm.yyyy"
    book.save(tmp_path / "in.xlsx")
    for suffix in FORMATS:
        write_sheet(path := tmp_path / f"out.{suffix}", read_sheet(tmp_path / "in.xlsx"), ours=[])
        assert column(path, "zip") + column(path, "due") == ["00123", "2024-03-01"]
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active[2][1:]
    assert [(cell.value, cell.number_format) for cell in cells] == [
        (123, "00000"),
        (datetime(2024, 3, 1), "dd.mm.yyyy"),
    ]


def test_an_xlsx_is_laid_out_for_reading(tmp_path):
    page = openpyxl.load_workbook(write(tmp_path / "out.xlsx", "word " * 100)).active
    assert (page.freeze_panes, page["A1"].font.bold, page["B2"].alignment.wrap_text) == ("A2", True, True)
    assert page.column_dimensions["A"].width < page.column_dimensions["B"].width <= 60


def test_a_csv_keeps_its_separator_and_its_blank_and_repeated_headers(tmp_path):
    content = " Task ;;note;note;note (2)\r\nWhy, é?;007;a;b;c\r\n"
    (tmp_path / "in.csv").write_bytes(content.encode("cp1252"))
    sheet = read_sheet(tmp_path / "in.csv")
    assert len(set(sheet.columns)) == 5
    write_sheet(tmp_path / "out.csv", sheet, ours=[])
    assert (tmp_path / "out.csv").read_bytes() == content.encode("utf-8-sig")


def test_json_lines_hold_values_as_they_are(tmp_path):
    values = ["=1\u2028\r\n", 1.5, True, None, {"a": [1]}, "x" * 40_000]
    lines = write(tmp_path / "out.jsonl", *values).read_text(encoding="utf-8").splitlines()
    assert [json.loads(line)["rt_answer"] for line in lines] == values


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_an_answer_too_long_for_excel_is_cut_visibly(tmp_path, suffix):
    whole, cut = column(write(tmp_path / f"out.{suffix}", "x" * 32_767, "🙂" * 20_000))
    assert whole == "x" * 32_767
    assert cut.endswith("🙂… [cut: 20,000 characters in all]")
    assert len(cut.encode("utf-16-le")) <= 2 * 32_767


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_sheet_goes_to_bytes_and_back(suffix):
    content = render_sheet(sheet_of(["Où est Zürich?"]), f"out.{suffix}", ours=())
    assert [row.cells for row in parse_sheet(content, f"in.{suffix}").rows] == [{"task": "Où est Zürich?"}]


@pytest.mark.parametrize("suffix", FORMATS)
def test_rows_are_streamed(tmp_path, suffix):
    path = write(tmp_path / f"out.{suffix}", "So that imports are not counted.")
    sheet = sheet_of(f"{number} {'x' * 20_000}" for number in range(300))
    tracemalloc.start()
    try:
        write_sheet(path, sheet, ours=["task"])
        assert tracemalloc.get_traced_memory()[1] < 3_000_000
    finally:
        tracemalloc.stop()


def test_a_rewrite_follows_a_symlink_and_keeps_the_mode(tmp_path):
    real = write(tmp_path / "real.csv", "old")
    real.chmod(0o640)
    (tmp_path / "out.csv").symlink_to(real)
    assert write(tmp_path / "out.csv", "new").is_symlink()
    assert (column(real), stat.S_IMODE(real.stat().st_mode)) == (["new"], 0o640)


@pytest.mark.parametrize("lock", ["~$out.xlsx", ".~lock.out.xlsx#"])
def test_an_open_file_is_left_alone(tmp_path, lock):
    path = write(tmp_path / "out.xlsx", "old")
    (tmp_path / lock).touch()
    with pytest.raises(SheetLockedError, match="Close it"):
        write(path, "new")
    assert column(path) == ["old"]


@pytest.mark.parametrize(
    ("owner", "step", "fault", "error"),
    [
        (Path, "replace", PermissionError(13, "In use"), SheetLockedError),
        (os, "fsync", OSError(28, "No space left on device"), InvalidInputError),
    ],
)
def test_a_failed_write_leaves_the_old_file_and_no_other(tmp_path, monkeypatch, owner, step, fault, error):
    def fail(*arguments):
        raise fault

    path = write(tmp_path / "out.csv", "old")
    monkeypatch.setattr(owner, step, fail)
    with pytest.raises(error):
        write(path, "new")
    assert (column(path), list(tmp_path.iterdir())) == (["old"], [path])


@pytest.mark.parametrize(
    ("name", "message"), [("out.txt", "must end in"), ("absent/out.csv", "does not exist"), (".", "it is a folder")]
)
def test_an_output_that_cannot_be_written_is_refused_up_front(tmp_path, name, message):
    with pytest.raises(InvalidInputError, match=message):
        check_output(tmp_path / name)


def test_what_a_rewrite_would_drop_is_named(tmp_path):
    path = tmp_path / "out.xlsx"
    assert would_lose(path) is None
    book = openpyxl.load_workbook(write(path, "=1+1 <f>"))
    book.active["C1"], book.active["C2"] = "mine", "a note"
    book.save(path)
    assert would_lose(path) is None
    book.active["C2"], book.active["A2"].comment = "=LEN(B2)", Comment("Check", "Ann")
    book.create_sheet("Q&A", 0).append(["Notes"])
    book.save(path)
    assert would_lose(path) == "the worksheet 'Q&A', formulas and comments"
    assert column(path) == ["=1+1 <f>"]
