"""Files as people save them."""

import io
import zipfile
from datetime import date, datetime, timedelta

import openpyxl
import pytest

from roundtable.batch.sheets import excel, reading
from roundtable.batch.sheets.reading import read_sheet, sheet_of
from roundtable.batch.sheets.tasks import task_maker
from roundtable.domain.errors import InvalidInputError, TooLargeError
from roundtable.files.cells import Formatted, text_of

CLEAN = 'zip,task\n00123,"Is Zürich big, or small?"\n04500,"Say ""hi""\nand stop"\n'
TABLE = [["zip", "task"], ["00123", "Is Zürich big, or small?"], ["04500", 'Say "hi"\nand stop']]


def table(sheet):
    return [sheet.columns, *([text_of(row.cells[column]) for column in sheet.columns] for row in sheet.rows)]


def tasks(sheet):
    return list(map(task_maker(sheet, column=None, template=None), sheet.rows))


@pytest.fixture
def read(tmp_path):
    def read_one(content, name="in.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_sheet(tmp_path / name, **options)

    return read_one


def workbook(hidden=(), **sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        page = book.create_sheet(title)
        page.sheet_state = "hidden" if title in hidden else "visible"
        for row in rows:
            page.append(row)
    book.save(file)
    return file.getvalue()


def patched(content, old, new):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(file, "w") as target:
        assert any(old in source.read(name) for name in source.namelist())
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return file.getvalue()


def separated(separator):
    return CLEAN.replace("zip,", f"zip{separator}").replace(',"', f'{separator}"')


SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "utf-16 tabs": separated("\t").encode("utf-16"),
    "semicolons": separated(";"),
    "declared": "sep=|\n" + separated("|"),
    "title": "Questions for March, draft\n\n" + CLEAN,
    "padded title": "Survey,\n,\n" + CLEAN,
    "title that says task": "Task\n" + CLEAN,
    "wide title that says prompt": "Prompt,second draft\n\n" + CLEAN,
    "details above": "Exported by:,Ann\n" + CLEAN,
    "empty rows": CLEAN.replace("\n04500", "\n\n , \n04500") + ",\n\n",
    "empty columns": ',zip,,task,\n,00123,,"Is Zürich big, or small?",,,\n,04500,,"Say ""hi""\nand stop"',
    "spaces before quotes": separated(", "),
    "fenced": f"```csv\n{CLEAN}```\n",
}


@pytest.mark.parametrize("how", SAVED)
def test_a_csv_reads_the_same_however_it_was_saved(read, how):
    assert table(read(SAVED[how])) == TABLE


def test_rows_are_numbered_as_a_spreadsheet_shows_them(read):
    assert [row.number for row in read('sep=;\nid;task\n1;"a\nb"\n\n2;c\n').rows] == [3, 5]
    assert [row.number for row in read('task\n"a\nb\nc"\nd\n').rows] == [2, 3]


def test_cells_keep_their_spaces_and_short_rows_are_filled(read):
    assert table(read("task,note\nWhy?, padded \nHow?\n"))[1:] == [["Why?", " padded "], ["How?", ""]]


def test_a_task_may_be_longer_than_the_csv_module_allows(read):
    assert tasks(read(f"id,task\n1,{'x' * 200_000}\n")) == ["x" * 200_000]


def test_a_tsv_needs_no_quoting(read):
    assert tasks(read('id\ttask\n1\t"Hi" means what?\n', "in.tsv")) == ['"Hi" means what?']


def test_a_value_that_looks_like_a_header_stays_a_value(read):
    assert read("kind,text\nquestion,Paris\nclaim,Rome\n").columns == ["kind", "text"]


def test_hints_find_a_header_under_rows_that_look_like_one(read):
    assert table(read("Owner,Ann\ncity,land\nRome,Italy\n", hints=["City"]))[0] == ["city", "land"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("task\nHello, world\nRed, green\n", ["Hello, world", "Red, green"]),
        ('task\n"Quoted, and\nlong"\n"Hi" means,what?\n', ["Quoted, and\nlong", '"Hi" means,what?']),
        ("task\nDefine: answer,question,reply\nWhy?\n", ["Define: answer,question,reply", "Why?"]),
        ("text\nIf so, why?\nIf not, why not?\n", ["If so, why?", "If not, why not?"]),
        ("Frage\nWarum?\n", ["Warum?"]),
        ("Questions\n\ntask\nWhy?\n", ["Why?"]),
        ("What we want to know this year\n\nQuestions\nWhy?\n", ["Why?"]),
        ("task,,\nWhy?,,\n", ["Why?"]),
        ("Why?\nHow?\n", ["Why?", "How?"]),
        ("Why?\nquestion\n", ["Why?", "question"]),
        ("If so, why?\nIf not, why not?\n", ["If so, why?", "If not, why not?"]),
        ("Is 1,000 a lot?\nIs 2,000 more?\n", ["Is 1,000 a lot?", "Is 2,000 more?"]),
        ("2+2\n3+3\n", ["2+2", "3+3"]),
        ("请解释一下量子力学的基本原理\n为什么\n", ["请解释一下量子力学的基本原理", "为什么"]),
    ],
)
def test_one_column_is_not_split_and_loses_no_task(read, content, expected):
    assert tasks(read(content)) == expected


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("in.csv", "id,task\n1,Why?\n2,If so, why?\n", "line 3: the row has 3 cells"),
        ("in.csv", 'id,task\n1,"Why?\n2,How?\n', "line 2: a cell opens with a quote"),
        ("in.csv", "Capital of France\nCapital of Peru\n", "row 1: .* the header or the first task"),
        ("in.csv", "Paris\nRome\n", "the header or the first task"),
        ("in.csv", "1,Why?\n2,How?\n", "no header"),
        ("in.csv", "\n", "is empty"),
        ("in.csv", "", "is empty"),
        ("in.csv", ("task\n" + "Zürich?\n" * 20).encode() + b"caf\xe9\n", "line 22: a character"),
        ("in.csv", "task\n" + "Zürich?\n" * 20 + "caf\0e\n", "line 22: a character"),
        ("in.csv", bytes(range(32)) * 9, "binary"),
        ("in.jsonl", '"a"\n\n{"task": }\n', "line 3: this is not JSON"),
        ("in.jsonl", '"a"\n[1]\n', "row 2: a row must be"),
        ("in.xlsx", "task\nWhy?\n", "not an xlsx file"),
        ("in.xls", "task\nWhy?\n", "Save it as"),
    ],
)
def test_what_cannot_be_read_names_the_file_and_the_cause(read, name, content, message):
    with pytest.raises(InvalidInputError, match=f"{name}.*{message}"):
        read(content, name)


def test_a_missing_or_huge_file_is_refused(read, tmp_path, monkeypatch):
    with pytest.raises(InvalidInputError, match="No such file"):
        read_sheet(tmp_path / "absent.csv")
    monkeypatch.setattr(reading, "FILE_BYTES", 10)
    with pytest.raises(TooLargeError):
        read(CLEAN)


def test_text_has_one_task_a_line_and_no_header(read):
    sheet = read("Paris\r\n\r\na, b\tc\r\n", "in.txt")
    assert [(row.number, row.cells) for row in sheet.rows] == [(1, {"task": "Paris"}), (3, {"task": "a, b\tc"})]


def test_excels_unicode_text_is_a_table(read):
    assert table(read(separated("\t").encode("utf-16"), "in.txt")) == TABLE


def test_json_lines_keep_their_types_and_share_their_columns(read):
    sheet = read('{"Question": "a\u2028b", "n": 1}\n{}\n"c"\n{\n"question ": "d", "tags": [1]}', "in.jsonl")
    assert [(row.number, row.cells) for row in sheet.rows] == [
        (1, {"Question": "a\u2028b", "n": 1, "tags": None}),
        (3, {"Question": "c", "n": None, "tags": None}),
        (4, {"Question": "d", "n": None, "tags": [1]}),
    ]


def test_rows_may_be_given_in_python():
    sheet = sheet_of(iter(["Why?", " ", {"task": "How?", "due": date(2024, 3, 1)}]))
    assert table(sheet) == [["task", "due"], ["Why?", ""], ["How?", "2024-03-01"]]
    with pytest.raises(InvalidInputError, match="in a list"):
        sheet_of("Why?")
    with pytest.raises(InvalidInputError, match="row 1, column 'task'"):
        sheet_of([{"task": object()}])


def test_a_worksheet_may_have_a_title_margins_and_a_wrong_size(read):
    content = workbook(Data=[["Survey"], [], *([None, *row] for row in TABLE)])
    sheet = read(patched(content, b'ref="A1:C5"', b'ref="A1"'), "in.xlsx")
    assert table(sheet) == TABLE
    assert [row.number for row in sheet.rows] == [4, 5]


def test_the_only_visible_worksheet_that_fits_is_read(read):
    content = workbook(Notes=[["Read me first."]], Old=[["task"], ["Old?"]], Data=TABLE, hidden=["Old"])
    assert table(read(content, "in.xlsx")) == TABLE


def test_worksheets_that_fit_equally_need_a_name_or_a_hint(read):
    content = workbook(March=TABLE, April=[["question", "rt_status"], ["How?"]])
    with pytest.raises(InvalidInputError, match="'March', 'April'"):
        read(content, "in.xlsx")
    with pytest.raises(InvalidInputError, match="Did you mean 'April'"):
        read(content, "in.xlsx", sheet="Aprl")
    assert tasks(read(content, "in.xlsx", sheet="april")) == ["How?"]
    assert tasks(read(content, "in.xlsx", hints=["rt_status"])) == ["How?"]


def test_a_formula_gives_its_saved_result_and_is_no_task_without_one(read):
    content = workbook(Data=[["id", "task"], [1, "=A2+1"]])
    with pytest.raises(InvalidInputError, match=r"row 2: the formula in 'task' has no saved result"):
        tasks(read(content, "in.xlsx"))
    assert tasks(read(patched(content, b"</f>", b"</f><v>2</v>"), "in.xlsx")) == ["2"]
    assert tasks(read(patched(content, b'<c r="B2"', b'<c r="B2" t="str"'), "in.xlsx")) == [""]


def test_only_xlsx_needs_the_extra(read, monkeypatch):
    monkeypatch.setattr(excel, "find_spec", lambda name: None)
    assert table(read(CLEAN)) == TABLE
    with pytest.raises(InvalidInputError, match="'documents' extra"):
        read(workbook(Data=TABLE), "in.xlsx")


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        (0.1 + 0.2, "0.3"),
        (3.0, "3"),
        (0.00001, "0.00001"),
        (True, "TRUE"),
        (["é"], '["é"]'),
        (timedelta(hours=26, minutes=5), "26:05:00"),
        (Formatted(datetime(2024, 3, 1), "dd/mm/yy"), "2024-03-01"),
        (Formatted(123, "00000"), "00123"),
        (Formatted(1234567, "00000\\-0000"), "00123-4567"),
        (Formatted(0.125, "0.0%"), "12.5%"),
        (Formatted(2.675, "0.00"), "2.68"),
        (Formatted(0, "0"), "0"),
        (Formatted(1200, "#,##0"), "1,200"),
        (Formatted(-1234.5, '"$"#,##0.00'), "-$1,234.50"),
        (Formatted(-5, "0_);[Red]\\(0\\)"), "(5)"),
        (Formatted(-5, "0;[Red]0"), "-5"),
        (Formatted(5, "0.00\\ [$€-407]"), "5.00 €"),
        (Formatted(1.5, "# ?/?"), "1.5"),
        (Formatted(1500, "0.00E+00"), "1500"),
        (Formatted(7, "@"), "7"),
    ],
)
def test_a_cell_reads_as_a_person_sees_it(cell, text):
    assert text_of(cell) == text
