"""Word documents are read as they are shown."""

import pytest

from roundtable.files.archive import zipped
from roundtable.tools.sources.readers.word.document import read
from tests.tools.test_sources_samples import document_of, verdicts

NAMES = 'xmlns:w="urn:w" xmlns:m="urn:m" xmlns:r="urn:r"'


def file(body, **parts):
    parts = {"document": f"<w:body>{body}</w:body>", **parts}
    xml = {f"word/{name}.xml": f"<w:root {NAMES}>{inner}</w:root>".encode() for name, inner in parts.items()}
    links = "".join(f'<Relationship Id="{name}" Target="{name}.xml"/>' for name in parts)
    return zipped(xml | {"word/_rels/document.xml.rels": f"<Relationships>{links}</Relationships>".encode()})


def shown(body, **parts):
    return read(file(body, **parts), None).text


def val(tag, value):
    return f'<w:{tag} w:val="{value}"/>'


def run(text, settings=""):
    inner = text if text.startswith("<") else f"<w:t>{text}</w:t>"
    return f"<w:r><w:rPr>{settings}</w:rPr>{inner}</w:r>"


def para(*runs, settings=""):
    return f"<w:p><w:pPr>{settings}</w:pPr>{''.join(it if it.startswith('<') else run(it) for it in runs)}</w:p>"


def style(name, settings="", more=""):
    return f'<w:style w:styleId="{name}">{more}<w:rPr>{settings}</w:rPr></w:style>'


def field(code, result=None):
    begin, separate, end = (run(f'<w:fldChar w:fldCharType="{kind}"/>') for kind in ("begin", "separate", "end"))
    code = code if code.startswith("<") else run(f"<w:instrText>{code}</w:instrText>")
    return begin + code + ("" if result is None else separate + run(result)) + end


UP, DOWN = val("vertAlign", "superscript"), val("vertAlign", "subscript")
SYMBOL = '<w:rFonts w:ascii="Symbol" w:hAnsi="Symbol"/>'
STYLES = (
    style("Gone", "<w:vanish/>")
    + style("Heir", more=val("basedOn", "Gone"))
    + style("Crossed", "<w:strike/>")
    + style("Power", UP)
    + style("Greek", SYMBOL)
)
BOX = f"<w:txbxContent>{para('Boxed')}</w:txbxContent>"


@pytest.mark.parametrize(
    ("runs", "text"),
    [
        (["10", run("-", UP), run("3", UP), " m"], "10⁻³ m"),
        (["2", run("n+1", UP), " or 2", run("π", UP)], "2ⁿ⁺¹ or 2^π"),
        (["21", run("st", UP), " at 20", run("o", UP), "C"], "21st at 20°C"),
        (["CO", run("2", DOWN), " and 101", run("2", DOWN)], "CO₂ and 101₂"),
        (["10", run("3", val("rStyle", "Power")), " 10", run("4", val("position", 6))], "10³ 10⁴"),
        (["5 ", run("m", SYMBOL), "g ", run("\uf0b3", val("rStyle", "Greek")), " 2"], "5 μg ≥ 2"),
        ([run("m", val("rStyle", "Greek") + '<w:rFonts w:hint="eastAsia"/>')], "μ"),
        ([run('<w:sym w:font="Symbol" w:char="F0B1"/>'), "3"], "±3"),
        ([run('<w:sym w:font="Wingdings" w:char="F0FE"/>'), run("J1", '<w:rFonts w:ascii="Wingdings"/>')], "☑☺\ufffd"),
        (["5 ", field('SYMBOL 109 \\f "Symbol"'), "g"], "5 μg"),
        (["is ", run("not ", "<w:strike/>"), run("never ", "<w:dstrike/>"), run("due", val("strike", 0))], "is due"),
        (["a", run("b", val("rStyle", "Heir")), run("c", val("rStyle", "Heir") + val("vanish", "false"))], "ac"),
        (["a", run("b", val("color", "FFFFFF")), run("c", val("color", "FFFFFF") + val("highlight", "blue"))], "ac"),
        (["a", run("b", val("color", "FDFDFD")), run("c", val("color", "DDDDDD"))], "ac"),
        (["a", run("b", val("highlight", "black")), run("c", '<w:shd w:fill="000000"/>')], "a\ufffdc"),
        (["a", run("b", val("color", "FF0000") + '<w:shd w:val="clear" w:fill="FF0000"/>')], "a\ufffd"),
        (["101", run("2", val("position", -2) + val("sz", 14)), run(" 7", val("position", -2))], "101₂ 7"),
        (["a", f"<w:moveFrom>{run('b')}</w:moveFrom><w:moveTo>{run('c')}</w:moveTo>"], "ac"),
        (["See ", field("REF x", "Table 2"), field("XE secret")], "See Table 2"),
        ([field(run("<w:instrText>IF </w:instrText>") + field("MERGEFIELD n", "7"), "many")], "many"),
        (["Add ", run("<w:object/>"), " cup"], "Add \ufffd cup"),
        ([run(f"<w:ruby><w:rt>{run('かん')}</w:rt><w:rubyBase>{run('漢')}</w:rubyBase></w:ruby>")], "漢"),
        (
            [
                "One ",
                run(
                    f"<w:AlternateContent><w:Choice>{BOX}</w:Choice><w:Fallback>{BOX}</w:Fallback></w:AlternateContent>"
                ),
                "line",
            ],
            "One line\nBoxed",
        ),
    ],
)
def test_text_is_read_with_its_formatting(runs, text):
    assert shown(para(*runs), styles=STYLES) == text


def test_a_paragraphs_style_hides_it_unless_a_character_style_cancels_that():
    crossed = para("old", run("kept", val("rStyle", "Crossed")), settings=val("pStyle", "Crossed"))
    assert shown(para("secret", settings=val("pStyle", "Heir")) + crossed, styles=STYLES) == "kept"


def math(tag, settings="", **parts):
    inner = "".join(f"<m:{name}>{it if it.startswith('<') else letters(it)}</m:{name}>" for name, it in parts.items())
    return f"<m:{tag}><m:{tag}Pr>{settings}</m:{tag}Pr>{inner}</m:{tag}>"


def letters(text):
    return f"<m:r><m:t>{text}</m:t></m:r>"


HALF = math("f", num="1", den="2")


@pytest.mark.parametrize(
    ("equation", "text"),
    [
        (letters("3") + HALF, "3 1/2"),
        (HALF + letters("x"), "(1/2)x"),
        (math("f", num="a+b", den="2c"), "(a+b)/(2c)"),
        (math("f", num=HALF, den="3"), "(1/2)/3"),
        (math("rad", deg="", e="16") + letters("+") + math("rad", deg="3", e="x+1"), "√16+∛(x+1)"),
        (math("sSubSup", e="x", sub="1", sup="2") + math("sSub", e="a", sub="i"), "x₁²a_i"),
        (math("sSup", e=math("d", e="a+b"), sup="2"), "(a+b)²"),
        (math("d", '<m:begChr m:val="|"/><m:endChr m:val="|"/>', e="x"), "|x|"),
        (math("nary", '<m:chr m:val="∑"/>', sub="1", sup="9", e="k"), "∑₁⁹ k"),
        (math("func", fName="log", e="2"), "log 2"),
        (math("m", mr=f"<m:e>{letters('1')}</m:e><m:e>{letters('2')}</m:e>"), "1, 2"),
        (letters("1") + f"<w:del>{letters('0')}</w:del>" + math("phant", '<m:show m:val="0"/>', e="5"), "1"),
    ],
)
def test_an_equation_keeps_its_meaning(equation, text):
    assert shown(para(f"<m:oMath>{equation}</m:oMath>")) == text


def test_a_number_before_an_equation_does_not_join_it():
    assert shown(para("Add 3", f"<m:oMath>{HALF}</m:oMath>", " cups")) == "Add 3 1/2 cups"


def level(depth, form, text, more="", start=1):
    return f'<w:lvl w:ilvl="{depth}">{val("start", start)}{val("numFmt", form)}{val("lvlText", text)}{more}</w:lvl>'


def listed(number, definition, more=""):
    return f'<w:num w:numId="{number}">{val("abstractNumId", definition)}{more}</w:num>'


def item(number, depth=0, text="x", more=""):
    return para(text, settings=f"<w:numPr>{val('ilvl', depth)}{val('numId', number)}</w:numPr>{more}")


NUMBERING = (
    '<w:abstractNum w:abstractNumId="0">'
    + level(0, "decimal", "%1.")
    + level(1, "lowerLetter", "(%2)")
    + level(2, "lowerRoman", "%1.%2.%3", val("lvlRestart", 0), start=4)
    + '</w:abstractNum><w:abstractNum w:abstractNumId="1">'
    + level(0, "upperRoman", "Article %1", start=9)
    + level(1, "decimalZero", "%1.%2", "<w:isLgl/>" + val("pStyle", "Clause"))
    + level(2, "bullet", "o")
    + "</w:abstractNum>"
    + listed(1, 0)
    + listed(2, 0)
    + listed(3, 0, f'<w:lvlOverride w:ilvl="0">{val("startOverride", 1)}</w:lvlOverride>')
    + listed(4, 1)
)
DELETED = item(1, text=f"<w:del>{run('old')}</w:del>", more="<w:rPr><w:del/></w:rPr>")


@pytest.mark.parametrize(
    ("items", "labels"),
    [
        ([item(1), item(1, 1), item(1, 1), item(1), item(1, 1)], "1.|(a)|(b)|2.|(a)"),
        ([item(1), item(2), item(3), item(3), item(0)], "1.|2.|1.|2.|"),
        ([item(1, 2), item(1), item(1, 2)], "1.a.iv|2.|2.a.v"),
        ([item(1), DELETED, item(1)], "1.|2."),
        ([item(4), para("x", settings=val("pStyle", "Clause")), item(4, 2), item(4)], "Article IX|9.01||Article X"),
    ],
)
def test_list_items_have_the_numbers_that_word_shows(items, labels):
    styles = style("Clause", more=f"<w:pPr><w:numPr>{val('numId', 4)}</w:numPr></w:pPr>")
    lines = shown("".join(items), numbering=NUMBERING, styles=styles).split("\n")
    assert "|".join(line[:-1].strip() for line in lines) == labels


def cell(content, settings=""):
    return f"<w:tc><w:tcPr>{settings}</w:tcPr>{content if content.startswith('<') else para(content)}</w:tc>"


def table(*rows):
    cells = ("".join(it if it.startswith(("<w:tc>", "<w:trPr>")) else cell(it) for it in row) for row in rows)
    return f"<w:tbl>{''.join(f'<w:tr>{row}</w:tr>' for row in cells)}</w:tbl>"


def test_values_stay_in_their_columns():
    body = table(
        [cell("North", val("vMerge", "restart")), "Mon", "4"],
        [cell("leftover", "<w:vMerge/>"), "Tue", para("12") + para("500")],
        [cell("Total", val("gridSpan", 2)), "9"],
        ["<w:trPr><w:del/></w:trPr>", "West", "Wed", "1"],
        [f"<w:trPr>{val('gridBefore', 1)}</w:trPr>", table(["a", "b"], ["c", "d"]), "2"],
    )
    document = document_of(file(body), "a.docx")
    assert document.text == "North | Mon | 4\nNorth | Tue | 12\t500\nTotal || 9\n | [a | b; c | d] | 2"
    assert verdicts(document, "Total | 9", "Tue | 12", "leftover") == [True, True, False]


def test_only_the_notes_and_headers_that_are_shown_are_read():
    marks = run('<w:footnoteReference w:id="1"/>') + run('<w:footnoteReference w:id="2"/>', "<w:vanish/>")
    notes = "".join(f'<w:footnote w:id="{number}">{para(f"Note {number}")}</w:footnote>' for number in (1, 2, 3))
    section = '<w:headerReference w:type="default" r:id="header1"/><w:headerReference w:type="first" r:id="header2"/>'
    body = para("48", marks, " boats") + f"<w:sectPr>{section}</w:sectPr>"
    assert shown(body, footnotes=notes, header1=para("Top"), header2=para("Unused")) == "48 boats\nNote 1\nTop"


def test_white_text_in_a_table_is_read_only_where_a_cell_may_be_shaded():
    white = para(run("99", val("color", "FFFFFF")))
    cells = f'<w:tc>{para("a")}</w:tc><w:tc><w:tcPr><w:shd w:fill="000080"/></w:tcPr>{white}</w:tc><w:tc>{white}</w:tc>'
    table = f"<w:tbl><w:tblPr>{val('tblStyle', 'Banded')}</w:tblPr><w:tr>{cells}</w:tr></w:tbl>"
    assert shown(table).strip() == "a | 99 |"
    banded = style("Banded", more='<w:tblStylePr><w:tcPr><w:shd w:fill="000080"/></w:tcPr></w:tblStylePr>')
    assert shown(table, styles=banded) == "a | 99 | 99"
