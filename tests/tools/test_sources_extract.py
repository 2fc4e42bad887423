import asyncio
import json
import subprocess
import sys
from datetime import datetime

import docx
import pytest

from roundtable.domain.errors import SetupError
from roundtable.files.errors import UnreadableError
from roundtable.tools.sources import extract as extraction
from roundtable.tools.sources import isolation, limits
from roundtable.tools.sources.extract import extract
from tests.tools.test_sources_samples import SCAN, document_of, edited, pdf, saved, word, workbook

ARTICLE = "".join(
    f"<p>The harbour was dredged in stage {n}, and the pilots, at last, had deep water.</p>" for n in range(9)
)
# Takes any parser many seconds.
SLOW_PAGE = b"<html><body>" + b"<div><p>slow <b>going</b></p></div>" * 300_000


def where(document, words):
    return document.locator(document.text.index(words))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *(("naïve café, 北京", name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")),
        *(
            (text, "cp1252")
            for text in (
                "café",
                "Größe",
                "AÇÃO",
                "Ääni",
                "“Hi” – €5",
                "é",
                "task\nIs 3 × 4 twelve?",
                "a 2 × 4 plank",
                "id,task\n1,Il va à Paris\n",
                "à la carte",
                "task\n10 à 20\n",
                "¿Qué?",
                "20 °C, 5 m²",
                "été à Nîmes",
                "task\nIs it a naïve idea?\n",
                "task\nWhat about Muñoz?\n",
                'il valore è "true" o "false"',
            )
        ),
        *(
            (text, "gb18030")
            for text in (
                "北京",
                "name,city\n张三,北京",
                "本季度收入增长了百分之十二。",
                "性别,男",
                "用Python写",
            )
        ),
        ("\x1b[31mFAILED\x1b[0m test_one", "ascii"),
        ("Gdzie leży Łódź?", "cp1250"),
        ("Příliš žluťoučký kůň", "cp1250"),
        ("Ağrı Dağı kaç metre yüksekliğindedir?", "cp1254"),
        ("Где Москва?", "cp1251"),
        ("name,city\nIvan,Москва\n", "cp1251"),
        ("task\nЧто это?", "koi8-r"),
        ("task\nמה השעה?", "cp1255"),
        ("東京はどこ？", "cp932"),
        ("Съешь же ещё этих мягких французских булок, да выпей чаю.", "cp1251"),
        ("今日は天気がとても良いので、公園へ散歩に行きました。", "cp932"),
        ("오늘은 날씨가 아주 좋아서 공원으로 산책을 갔습니다.", "cp949"),
        ("今天天氣很好，我們一起到公園散步，然後去圖書館看書。", "big5"),
    ],
)
def test_the_encoding_is_found(text, encoding):
    assert document_of(text.encode(encoding), "a.txt").text == text


def test_a_stray_byte_spoils_nothing_else_and_the_text_can_be_stored():
    document = document_of(("北京欢迎你" * 5).encode() + b"\xff\x00!", "a.txt")
    assert document.text == "北京欢迎你" * 5 + "\ufffd\ufffd!"


def test_lines_are_counted_with_any_line_end():
    assert where(document_of(b"one\r\n\r\nthree\rfour\n", "main.py"), "four") == "line 4"


def test_the_digest_depends_on_content_and_format_but_not_on_the_name():
    text = document_of(b"a,b\n1,2", "a.txt").digest
    assert text == document_of(b"a,b\n1,2", "https://example.org/b.md", "text/plain; charset=UTF-8").digest
    assert text not in (document_of(b"a,b\n1,2", "a.csv").digest, document_of(b"a,b\n1,3", "a.txt").digest)


@pytest.mark.parametrize("separator", ",;\t|")
def test_rows_keep_their_headings_and_numbers(separator):
    table = 'Staff list\n\nname,city,pay\nAda,"Lon\ndon",10\n,,\nBo,,12\n'.replace(",", separator)
    document = document_of(table.encode(), "staff.csv")
    assert document.text == "Staff list\nname | city | pay\nname: Ada | city: Lon don | pay: 10\nname: Bo | pay: 12"
    assert (where(document, "Ada"), where(document, "Bo")) == ("row 4", "row 6")


@pytest.mark.parametrize(
    ("table", "last_line"),
    [
        ("item;price\ntea;1,50\nrice;2,25", "item: rice | price: 2,25"),
        ("sep=;\nitem;price\ntea;1", "item: tea | price: 1"),
        (",2023,2024\nNorth,1,2", "North | 2023: 1 | 2024: 2"),
        ("Exported by the shop\nChecked on Monday", "Checked on Monday"),
        ("tea,1.5\nrice,2.5", "rice | 2.5"),
        ("a,b\n1,2\n3,4,5", "a: 3 | b: 4 | 5"),
        ('a,b\n"open,2\n3,4', "3,4"),
    ],
)
def test_untidy_tables_are_not_mislabelled(table, last_line):
    assert document_of(table.encode(), "a.csv").text.split("\n")[-1] == last_line


def test_a_workbook_is_read_by_sheet_and_row():
    rows = [[], [None, "item", "cost", "due", "paid"], [None, "tea", 0.1 + 0.2, datetime(2024, 3, 1), True]]
    document = document_of(workbook(Empty=[], Costs=rows, Stock=[["item", "count"], ["rice", 1500]]), "a.xlsx")
    assert "item: tea | cost: 0.3 | due: 2024-03-01 | paid: TRUE\n" in document.text
    assert (where(document, "tea"), where(document, "count: 1500")) == ("Costs, row 3", "Stock, row 2")
    assert json.loads(json.dumps(document.layout)) == document.layout


@pytest.mark.parametrize(
    ("part", "old", "new"),
    [
        ("xl/workbook.xml", b"schemas.openxmlformats.org/spreadsheetml/2006/", b"purl.oclc.org/ooxml/spreadsheetml/"),
        ("xl/workbook.xml", b"schemas.openxmlformats.org/officeDocument/2006/", b"purl.oclc.org/ooxml/officeDocument/"),
        ("xl/styles.xml", b"</fills>", b"<fill/></fills>"),
    ],
)
def test_a_strict_or_carelessly_styled_workbook_is_read(part, old, new):
    content = edited(workbook(S=[["item", "count"], ["rice", 3]]), part, old, new)
    assert document_of(content, "a.xlsx").text == "item | count\nitem: rice | count: 3"


def test_a_word_file_is_read_in_order_with_tables_and_tracked_changes():
    file = docx.Document()
    file.add_paragraph("Area 10").add_run("2").font.superscript = True
    for cell, text in zip(file.add_table(1, 2).rows[0].cells, ("tea", "1.50"), strict=True):
        cell.text = text
    file.add_paragraph("Last")
    change = b"</w:r><w:del><w:r><w:delText> old</w:delText></w:r></w:del><w:ins><w:r><w:t>ing</w:t></w:r></w:ins>"
    content = edited(saved(file), "word/document.xml", b"Last</w:t></w:r>", b"Last</w:t>" + change)
    assert document_of(content, "a.docx").text == "Area 10²\ntea | 1.50\nLasting"


def test_a_pdf_is_read_by_page_and_its_scanned_pages_are_named(without_ocr):
    document = document_of(pdf("First things", "", SCAN, "Last things"), "download")
    assert (where(document, "First"), where(document, "Last")) == ("page 1", "page 4")
    assert document.warnings == [
        "some pages seem to be scanned, and without the 'ocr' extra their text is missing: page 3"
    ]


def test_a_pdf_that_opens_without_a_password_is_read():
    assert document_of(pdf("Restricted", password=""), "a.pdf").text == "Restricted"


def test_a_page_gives_its_main_text():
    page = f"<title>Port</title><nav><a href=/>Menu</a></nav><article>{ARTICLE}</article><footer>Cookies</footer>"
    text = document_of(f"<html>{page}</html>".encode(), "https://example.org/port").text
    assert text.startswith("Port\nThe harbour was dredged in stage 0")
    assert "stage 8" in text
    assert "Menu" not in text
    assert "Cookies" not in text


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("Just words", "Just words"),
        ("<p>un<b>able</b> &amp; 10<sup>2</sup></p><script>x()</script><p>Two</p>", "unable & 10²\nTwo"),
        ("<table><tr><td>1<td>5</table>", "1 | 5"),
        ("<nav>Only a menu</nav>", "Only a menu"),
    ],
)
def test_a_page_with_little_markup_is_not_lost(markup, text):
    assert document_of(markup.encode(), "a.html").text == text


def test_a_declared_charset_is_honoured():
    assert document_of('<meta charset="iso-8859-2">Łódź'.encode("iso-8859-2"), "a.html").text == "Łódź"
    assert (
        document_of("Plzeň".encode("cp1250"), "http://example.org", "text/html; charset=windows-1250").text == "Plzeň"
    )
    assert document_of("café".encode("cp1252"), "a.txt", "text/plain; charset=zlib").text == "café"


REFUSED = {
    "empty.txt": (lambda: b"", "it is empty"),
    "blank.txt": (lambda: b" \n", "no text"),
    "binary.txt": (lambda: bytes(range(256)) * 4, "binary"),
    "zeros.txt": (lambda: bytes(1000), "binary"),
    "large.txt": (lambda: b"a" * (limits.FILE_BYTES + 1), "larger than 50 MB"),
    "long.txt": (lambda: b"word\n" * 2_000_001, "10,000,000 characters"),
    "line.txt": (lambda: b"a\n" + b"a" * 1_000_001 + b"\nb", "a line of more than"),
    "false.pdf": (lambda: b"Not found", "not really a pdf"),
    "cut.pdf": (lambda: pdf("Words")[:200], "not a readable pdf"),
    "scan.pdf": (lambda: pdf(SCAN), "scanned, and reading it needs the 'ocr' extra"),
    "photo.png": (lambda: b"\x89PNG\r\n and so on", "picture, and reading it needs the 'ocr' extra"),
    "locked.pdf": (lambda: pdf("Words", password="secret"), "password"),
    "old.doc": (lambda: b"\xd0\xcf\x11\xe0 and so on", "old Office format"),
    "bomb.docx": (lambda: edited(word("x"), "word/document.xml", b">x<", b" " * 201_000_000), "unpacks to"),
    "swelling.docx": (lambda: edited(word("x"), "word/document.xml", b">x<", b"<" * 10_000_001), "XML tags"),
    "laughs.docx": (
        lambda: edited(word("x"), "word/document.xml", b"?>", b'?><!DOCTYPE d [<!ENTITY a "ha">]>'),
        "XML entities",
    ),
    "sparse.xlsx": (
        lambda: workbook(S=[[1]] * 610 + [{"XFD": 1}]),
        "spans more than",
    ),
}


@pytest.mark.parametrize("name", REFUSED)
async def test_a_file_that_cannot_be_used_is_refused_with_the_reason(name, without_ocr):
    make, reason = REFUSED[name]
    with pytest.raises(UnreadableError, match=reason):
        await extract(make(), name)


@pytest.fixture
def parsers(monkeypatch):
    """The child processes that are given work."""
    taken, take = [], isolation._take
    monkeypatch.setattr(isolation, "_take", lambda pool: taken.append(take(pool)) or taken[-1])
    return taken


async def test_a_parser_that_runs_out_of_time_is_ended_and_the_next_file_is_read(monkeypatch, parsers):
    with monkeypatch.context() as patch:
        patch.setattr(limits, "MAX_SECONDS", 0.1)
        with pytest.raises(UnreadableError, match="took more than"):
            await extract(SLOW_PAGE, "slow.html")
    assert parsers[0].poll() is not None
    assert (await extract(b"<p>Fine</p>", "a.html")).text == "Fine"


async def test_cancelling_ends_the_parser(parsers):
    task = asyncio.create_task(extract(SLOW_PAGE, "slow.html"))
    while not parsers:  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    task.cancel()
    await asyncio.wait([task])
    assert parsers[0].wait(60) != 0


def test_one_parser_serves_many_files(parsers):
    assert [document_of(word(f"File {n}"), "a.docx").text for n in range(3)] == ["File 0", "File 1", "File 2"]
    assert len(set(parsers)) == 1


def test_a_script_needs_no_main_guard_and_loads_no_document_library(tmp_path):
    (tmp_path / "main.py").write_text(
        "import asyncio, sys\n"
        "from roundtable.tools.sources import extract, gather, run_sources, tools\n"
        "print(asyncio.run(extract.extract(b'<p>Hello</p>', 'a.html')).text)\n"
        "print({'pypdf', 'pypdfium2', 'rapidocr', 'trafilatura', 'openpyxl', 'sqlalchemy'} & set(sys.modules))\n"
    )
    ran = subprocess.run([sys.executable, "-W", "default", "main.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (ran.stdout, ran.stderr) == ("Hello\nset()\n", "")


def test_reading_files_changes_no_setting_of_the_process(tmp_path):
    (tmp_path / "a.xlsx").write_bytes(workbook(S=[["task"], ["Why?"]]))
    (tmp_path / "a.csv").write_text(f"id,task\n1,{'x' * 200_000}\n")
    (tmp_path / "main.py").write_text(
        "import asyncio, csv, gc, pathlib, signal, warnings\n"
        "import openpyxl  # Its own imports may add warning filters.\n"
        "def settings():\n"
        "    handlers = [signal.getsignal(number) for number in signal.valid_signals()]\n"
        "    return csv.field_size_limit(), gc.get_threshold(), handlers, warnings.filters[:]\n"
        "before = settings()\n"
        "warnings.catch_warnings = None  # Not even for a moment, since other threads would see it.\n"
        "from roundtable.batch.sheets.reading import read_sheet\n"
        "from roundtable.tools.sources.extract import extract\n"
        "for file in map(pathlib.Path, ['a.csv', 'a.xlsx']):\n"
        "    print(len(read_sheet(file).rows[0].cells['task']))\n"
        "    print(asyncio.run(extract(file.read_bytes(), file.name)).unit)\n"
        "print(settings() == before)\n"
    )
    ran = subprocess.run([sys.executable, "main.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (ran.stdout.split(), ran.stderr) == (["200000", "row", "4", "row", "True"], "")


def test_only_the_formats_that_need_the_extra_ask_for_it(monkeypatch):
    monkeypatch.setattr(extraction, "find_spec", lambda name: None)
    assert document_of(b"a,b\n1,2", "a.csv").text.endswith("a: 1 | b: 2")
    with pytest.raises(SetupError, match="'documents' extra"):
        document_of(pdf("Words"), "a.pdf")
