"""Workbooks and CSV files are read as they are shown, with each value under its own heading."""

import io
import zipfile

import openpyxl
import pytest
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.formatting.rule import CellIsRule
from openpyxl.styles import Color, Font, PatternFill

from roundtable.batch.sheets.reading import parse_sheet
from roundtable.files.archive import zipped
from roundtable.tools.sources.readers import xlsx
from roundtable.tools.sources.readers.rows import read_delimited
from tests.tools.test_sources_samples import document_of, saved, workbook


def sheet_of(rows, bold=(), merged=()):
    sheet = openpyxl.Workbook().active
    for row in rows:
        sheet.append(row)
    for number in bold:
        for cell in sheet[number]:
            cell.font = Font(bold=True)
    for area in merged:
        sheet.merge_cells(area)
    return sheet


def lines(sheet):
    return xlsx.read(saved(sheet.parent), None).text.split("\n")


def rich(*parts):
    return CellRichText([it if isinstance(it, str) else TextBlock(InlineFont(**it[1]), it[0]) for it in parts])


@pytest.mark.parametrize(
    ("value", "font", "number_format", "text"),
    [
        (rich("10", ("3", {"vertAlign": "superscript"}), " & <more>"), {}, "General", "10³ & <more>"),
        (rich(("900", {"strike": True}), " 750"), {}, "General", "750"),
        (rich("900", (" 750", {"b": True})), {"strike": True}, "General", "750"),
        (rich("5 ", ("m", {"rFont": "Symbol"}), "g"), {}, "General", "5 μg"),
        ("ü", {"name": "Wingdings"}, "General", "✓"),
        (900, {"strike": True}, "General", None),
        (900, {}, ";;;", None),
        (900, {}, ";;", None),
        (-9, {}, "0;;0", None),
        ("secret", {}, "0;0;0;", None),
        ("kept", {}, ";;", "kept"),
        (900, {"color": "FFFFFF"}, "General", None),
        (900, {"color": Color(theme=0)}, "General", None),
        (900, {"color": Color(theme=0, tint=-0.5)}, "General", "900"),
        (rich("is ", ("not ", {"color": "FFFFFFFF"}), "due"), {}, "General", "is due"),
        (0.125, {}, "0.0%", "12.5%"),
        (0.12, {}, "0%", "12%"),
        (-1234.5, {}, '"$"#,##0.00;("$"#,##0.00)', "($1,234.50)"),
        (123, {}, "00000", "00123"),
        ("#N/A", {}, "General", None),
    ],
)
def test_a_cell_is_read_as_it_is_shown(value, font, number_format, text):
    sheet = sheet_of([["item", "note"], ["tea", 1], ["rice", value]])
    sheet["B3"].font = Font(**font)
    sheet["B3"].number_format = number_format
    assert lines(sheet)[-1] == (f"item: rice | note: {text}" if text else "item: rice")


def test_a_cells_colour_counts_against_what_is_behind_it():
    sheet = sheet_of([["item", "cost"], ["tea", 1], ["rice", 2], ["salt", 3]])
    for cell, ink, ground in (("B2", "FFFFFF", "000080"), ("B3", "000080", "000080"), ("B4", "FFFFFF", "FFFFFF")):
        sheet[cell].font = Font(color=ink)
        sheet[cell].fill = PatternFill("solid", fgColor=ground)
    assert lines(sheet)[1:] == ["item: tea | cost: 1", "item: rice", "item: salt"]
    sheet.conditional_formatting.add("B4", CellIsRule("equal", ["3"], fill=PatternFill(bgColor="000000")))
    assert lines(sheet)[-1] == "item: salt | cost: 3"


def test_what_is_hidden_is_left_out_with_a_warning():
    sheet = sheet_of([["item", "cost", "price"], ["tea", 1, 2], ["old", 3, 4], ["rice", 5, 6]])
    sheet.row_dimensions[3].hidden = sheet.column_dimensions["B"].hidden = True
    secret = sheet.parent.create_sheet("Secret")
    secret.append(["margin"])
    secret.sheet_state = "hidden"
    document = document_of(saved(sheet.parent), "a.xlsx")
    assert document.text == "item | price\nitem: tea | price: 2\nitem: rice | price: 6"
    assert document.locator(len(document.text) - 1) == "Sheet, row 4"
    assert document.warnings == ["hidden sheets, rows or columns were not read: Sheet, Secret"]


def test_merged_cells_count_for_each_row_and_column_that_they_cover():
    rows = [
        ["Sales"],
        ["Region", 2023, None, 2024],
        [None, "H1", "H2", "H1", "H2"],
        ["North", 1, 2, 3, 4],
        [None, 5, 6, "closed"],
        ["Abroad"],
        ["East", 7, 8, 9, 10],
    ]
    assert lines(sheet_of(rows, merged=["A1:E1", "A2:A3", "B2:C2", "D2:E2", "A4:A5", "D5:E5", "A6:E6"]))[3:] == [
        "Region: North | 2023 H1: 1 | 2023 H2: 2 | 2024 H1: 3 | 2024 H2: 4",
        "Region: North | 2023 H1: 5 | 2023 H2: 6 | 2024 H1: closed | 2024 H2: closed",
        "Abroad",
        "Region: East | 2023 H1: 7 | 2023 H2: 8 | 2024 H1: 9 | 2024 H2: 10",
    ]


@pytest.mark.parametrize(("gap", "last_line"), [([[]], "Tool: Saw | Shed: East"), ([], "Saw | East")])
def test_a_bold_row_of_names_ends_a_table_and_after_a_gap_begins_another(gap, last_line):
    rows = [["Name", "City"], ["Ada", "York"], ["Bo", "Hull"], *gap, ["Tool", "Shed"], ["Saw", "East"]]
    assert lines(sheet_of(rows, bold=[1, len(rows) - 1]))[-1] == last_line


PARTS = "part,price,stock\nhinge,4,120\nlatch,7,45\n"


@pytest.mark.parametrize(
    ("table", "last_line"),
    [
        (PARTS + "\nfitter,hours,jobs\nNoor,37,11", "fitter: Noor | hours: 37 | jobs: 11"),
        (PARTS + "fitter,hours,jobs\nNoor,37,11", "fitter: Noor | hours: 37 | jobs: 11"),
        (PARTS + "\nStaff\nfitter,hours\nNoor,37", "fitter: Noor | hours: 37"),
        (PARTS + "\nfitter,town,van,since\nNoor,York,red,May", "fitter: Noor | town: York | van: red | since: May"),
        (PARTS + "\ntown,2023,2024\nYork,5,6", "town: York | 2023: 5 | 2024: 6"),
        (PARTS + "\nbolt,2,9\nnut,1,8", "part: nut | price: 1 | stock: 8"),
        (PARTS + "\nbolt,n/a,n/a\nnut,1,8", "part: nut | price: 1 | stock: 8"),
        (PARTS + "bolt,on request,3\nnut,1,8", "part: nut | price: 1 | stock: 8"),
        (PARTS + "\nPrices are in euros", "Prices are in euros"),
        (PARTS + "\nChecked by,Lena", "Checked by | Lena"),
        ("Yields,By Lena,Draft\n\n" + PARTS, "part: latch | price: 7 | stock: 45"),
        ("Yields,By Lena,Draft\n" + PARTS, "part: latch | price: 7 | stock: 45"),
        ("Author,Lena\nStatus,Draft\n\n" + PARTS, "part: latch | price: 7 | stock: 45"),
        ("Author,Lena\nStatus,Draft\n\npart,price\nlatch,7", "part: latch | price: 7"),
        ("Yields,By Lena,Draft\n\nname,city,role\nAda,York,cook\nBo,Hull,maid", "Bo | Hull | maid"),
        ("name,city\nAda,York\n\nBo,York\nCy,Hull", "name: Cy | city: Hull"),
        ("name,city\nAda,York\n\ntool,shed\nsaw,east", "saw | east"),
        (PARTS + "\nsite,2024-01-31,2024-02-29\nYork,5,6", "site: York | 2024-01-31: 5 | 2024-02-29: 6"),
        (PARTS + "\nDoses\npatient,5 mg,10 mg\nAda,50,60", "patient: Ada | 5 mg: 50 | 10 mg: 60"),
        ("a,b,c,d,e\nx,9,7,8,3\n\nweek,1,2,3,4\nrain,5,0,9,2", "week: rain | 1: 5 | 2: 0 | 3: 9 | 4: 2"),
        (PARTS + "\nTotal,$11,$165\nnut,1,8", "part: nut | price: 1 | stock: 8"),
        ("region,sales\nNorth,10\nSouth,30\n\n,staff\nNorth,5", "North | 5"),
        ("region,sales\nNorth,10\nSouth,30\nregion,staff\nNorth,5", "region: North | staff: 5"),
        ("part,price\nnut,3\nbolt,4\nfitter,pay\nAda,5000\nBo,4000", "fitter: Bo | pay: 4000"),
        ("part,price\nnut,3\nbolt,4\nhinge,free\npin,50\nlatch,7", "part: latch | price: 7"),
        (
            "name,age,,city,size\nAda,36,,Oslo,700\nBo,41\nCy,9,,part,price\nDi,22,,nut,13",
            "name: Di | age: 22 | part: nut | price: 13",
        ),
        ("arm,n,,mean,sd\ndrug,9,,1,2\nnone,8,,3,4", "arm: none | n: 8 | mean: 3 | sd: 4"),
        ("Name:,Ada,Role:,cook\nCity:,York,Since:,May", "City: | York | Since: | May"),
    ],
)
def test_no_value_gets_another_tables_heading(table, last_line):
    assert read_delimited(table).text.split("\n")[-1] == last_line


def test_a_workbook_with_windows_paths_is_read_as_a_source_and_as_a_sheet():
    with zipfile.ZipFile(io.BytesIO(workbook(S=[["task", "n"], ["Why?", 1]]))) as archive:
        content = zipped({name.replace("/", "\\"): archive.read(name) for name in archive.namelist()})
    assert document_of(content, "a.xlsx").text == "task | n\ntask: Why? | n: 1"
    assert parse_sheet(content, "a.xlsx").rows[0].cells["task"] == "Why?"
