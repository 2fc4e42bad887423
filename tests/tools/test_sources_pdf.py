"""PDFs are read as they are shown."""

import pytest

from roundtable.tools.sources.readers.pdf.document import read
from tests.tools.test_sources_samples import verdicts

LIGATURES = "/Encoding<</BaseEncoding/WinAnsiEncoding/Differences[1/f_f_i/T_h/g77]>>"
PICTURE = "q {} 0 0 {} 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G /F /AHx ID 80> EI Q "


def file(*drawings, annotations=()):
    """A PDF with a page for each drawing. The annotations are on the first."""
    marks = " ".join(f"{4 + at} 0 R" for at in range(len(annotations)))
    first = 4 + len(annotations)
    pages = " ".join(f"{first + 2 * at} 0 R" for at in range(len(drawings)))
    objects = [
        f"<</Type/Catalog/Pages 2 0 R/AcroForm<</Fields[{marks}]>>>>",
        f"<</Type/Pages/Kids[{pages}]/Count {len(drawings)}>>",
        f"<</Type/Font/Subtype/Type1/BaseFont/Courier{LIGATURES}>>",
        *(f"<</Type/Annot{annotation}>>" for annotation in annotations),
    ]
    for drawing in drawings:
        objects += [
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents {len(objects) + 2} 0 R"
            f"/Resources<</Font<</F 3 0 R>>>>/Annots[{marks if len(objects) < first else ''}]>>",
            f"<</Length {len(drawing)}>>\nstream\n{drawing}\nendstream",
        ]
    text = "%PDF-1.5\n"
    places = ""
    for number, body in enumerate(objects, 1):
        places += f"{len(text):010} 00000 n \n"
        text += f"{number} 0 obj\n{body}\nendobj\n"
    size = len(objects) + 1
    ending = f"trailer\n<</Size {size}/Root 1 0 R>>\nstartxref\n{len(text)}\n%%EOF"
    return f"{text}xref\n0 {size}\n0000000000 65535 f \n{places}{ending}".encode()


def line(operators, y=700, matrix="1 0 0 1"):
    """Text from x = 100, in which each character is 6 points wide."""
    return f"q BT /F 10 Tf {matrix} 100 {y} Tm {operators} ET Q "


def small(text, rise):
    return f" /F 7 Tf {rise} Ts ({text}) Tj /F 10 Tf 0 Ts "


STAMP = line("(Received by the Records Office) Tj", 600)
HAS_A_GAP = "is \ufffd due\nReceived by the Records Office"
POWER = f"(holds 10) Tj {small('-4', 4)} ( tonnes) Tj"


@pytest.mark.parametrize(
    ("drawing", "text"),
    [
        (line(POWER), "holds 10⁻⁴ tonnes"),
        (line(POWER, y=300, matrix="0 1 -1 0"), "holds 10⁻⁴ tonnes"),
        (line(f"(H) Tj {small('2', -2)} (O, 5 m) Tj {small('2', 4)} (.) Tj"), "H₂O, 5 m²."),
        (line(f"{small('1', 4)} (200 were counted) Tj"), "¹200 were counted"),
        (line("(10) Tj 4 Ts (3) Tj"), "10³"),
        (line("(12) Tj 0 -11 Td /F 7 Tf (34) Tj"), "12\n34"),
        (line(r"(\002e o\001ce, 1\0032) Tj"), "The office, 1\ufffd2"),
        (line("(no) Tj 3 Tc (wh) Tj 0 Tc (ere) Tj"), "now h ere"),
        (line("-6 Tw (no wh) Tj (ere) Tj"), "nowhere"),
        (line(r"[(caf\264) 600 (e)] TJ"), "café"),
        (line("(well-) Tj 0 -12 Td (known) Tj"), "well-\nknown"),
        (line("(is not due) Tj") + "118 703 m 136 703 l S", "is due"),
        (line("(is not due) Tj") + "118 698 m 136 698 l S 0 703 m 600 703 l S", "is not due"),
        (
            line("(seen) Tj") + line("3 Tr (hidden) Tj", 600) + line("1 g (white) Tj", 500) + line("(off) Tj", 900),
            "seen",
        ),
        ("90 690 100 30 re f " + line("1 g (white on black) Tj"), "white on black"),
        (line("(is not due) Tj") + "117 696 20 14 re f", "is \ufffd due"),
        ("117 696 20 14 re f " + line("(is not due) Tj"), "is \ufffd due"),
        (line("(pay 500) Tj") + "q 1 g 123 696 30 14 re f Q " + line("24 0 Td (725) Tj"), "pay \ufffd 725"),
        (line("(is not due) Tj") + "q 0 0 9 9 re W n 117 696 20 14 re f Q", "is not due"),
        ("0 0 600 800 re f q 1 g 90 690 99 30 re f Q " + line("(is not due) Tj"), "is not due"),
        (line("(is not due) Tj") + "q 1 0 0 1 117 696 cm " + PICTURE.format(20, 14) + "Q " + STAMP, HAS_A_GAP),
        (PICTURE.format(600, 800) + line("(on a picture) Tj"), "on a picture"),
        (line("(the text under a scanned page) Tj") + PICTURE.format(600, 800), "the text under a scanned page"),
        ("q 0 0 135 800 re W n " + line("(is not due) Tj") + "Q", "is not \ufffd"),
        (line("(seen) Tj") + line("7 Tr (only a clip) Tj", 600), "seen"),
        (line("(12) Tj 30 0 Td (345) Tj"), "12\t345"),
    ],
)
def test_text_is_read_as_it_is_drawn(drawing, text):
    assert read(file(drawing), None).text == text


def test_a_quote_may_pass_over_a_footnotes_mark_but_not_over_a_power():
    words = f"(the harbour) Tj {small('2', 4)} ( has 48) Tj {small('1', 4)}"
    words += f" ( boats on 3 miles) Tj {small('2', 4)} ( now) Tj"
    document = read(file(line(words)), None)
    assert all(verdicts(document, "the harbour has", "the harbour² has 48¹ boats", "3 miles^2 now"))
    assert not any(verdicts(document, "has 481", "has 48 boats", "3 miles now"))


def test_a_forms_values_stand_beside_their_labels():
    widget = "/Subtype/Widget/T({})/Rect[{}]"
    annotations = [
        widget.format("a", "130 695 180 710") + "/FT/Tx/V(Ada)",
        widget.format("b", "250 695 300 710") + "/FT/Ch/Ff 131072/Opt[[(1)(Leeds)][(2)(York)]]/V(2)",
        widget.format("c", "80 595 90 605") + "/FT/Btn/V/Off/AS/Off",
        widget.format("d", "300 595 350 605") + "/FT/Tx/V(hidden)/F 2",
        "/Subtype/StrikeOut/Rect[100 498 118 508]/QuadPoints[100 508 118 508 100 498 118 498]",
    ]
    drawing = line("(Name) Tj 100 0 Td (Town) Tj") + line("(I agree) Tj", 600) + line("(900 750) Tj", 500)
    assert read(file(drawing, annotations=annotations), None).text == "Name Ada Town York\n☐ I agree\n750"


def test_a_stamp_hides_no_scan_and_a_logo_makes_none():
    stamp = line("(Received 14 March 2031 by the Records Office, item 00482) Tj")
    layer = line("3 Tr (What the scanner made of this page) Tj")
    whole = PICTURE.format(600, 800)
    extracted = read(file(whole + stamp, PICTURE.format(60, 40) + stamp, whole + layer), None)
    assert extracted.layout["scans"] == [1]
    assert [extracted.text[start:end] for start, end in extracted.layout["ocr"]] == [
        "What the scanner made of this page"
    ]


def test_a_quote_may_pass_over_a_running_header_but_not_over_a_line_of_the_text():
    bodies = [["One", "Two", "The rent is pay-"], ["able in May. It is", "not", "due, nor"], ["ever", "late", "End"]]
    pages = [["Lease", *body, f"Page {number} of 3"] for number, body in enumerate(bodies, 1)]
    drawings = ("".join(line(f"({text}) Tj", 700 - 20 * at) for at, text in enumerate(page)) for page in pages)
    document = read(file(*drawings), None)
    assert verdicts(document, "rent is payable in May", "Page 2 of 3", "It is due", "nor late") == [
        True,
        True,
        False,
        False,
    ]


def test_a_letter_in_a_symbol_font_is_the_sign_that_it_draws():
    assert read(file(line("(m) Tj")).replace(b"Courier", b"BAAAAA+OpenSymbol"), None).text == "μ"
