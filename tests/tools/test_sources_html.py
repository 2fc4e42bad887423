import pytest

from roundtable.tools.sources.readers.html import read

ARTICLE = "".join(f"<p>The harbour was dredged in stage {n}, and ships came back within a year.</p>" for n in range(9))
SHEET = """<style>/* .a {display: none} */ .gone, #gone {display: none} .old {text-decoration: line-through}
.up {vertical-align: super} .tab {display: none} .tab.open {display: block} @media print {.a {display: none}}</style>"""
HALF = "<mfrac><mn>1</mn><mn>2</mn></mfrac>"


@pytest.mark.parametrize("around", ["", ARTICLE], ids=["alone", "in an article"])
@pytest.mark.parametrize(
    ("markup", "text"),
    [
        *((f"<span {how}>not </span>due", "due") for how in ("hidden", "class='a gone'", "id=gone", "class=old")),
        *((f"<b style='{how}'>not </b>due", "due") for how in ("display: none", "visibility:hidden", "font-size:0")),
        *((f"<span {how}>not </span>due", "not due") for how in ("class=a", "class='tab open'", "hidden=until-found")),
        ("<span class=gone style='display:inline'>not </span>due", "not due"),
        ("<del>$50 </del><s>$45 </s>$40", "$40"),
        ("10<sup class=x>n</sup>, 10<span class=up>3</span>, 101<sub>2</sub>", "10ⁿ, 10³, 101₂"),
        ("48<sup><a href=#n>1</a></sup> on the 2<sup>nd</sup>.<sup>[3]</sup>", "48¹ on the 2nd.[3]"),
        ("5 <font face=Symbol>m</font>g or <span style=\"font-family:'Symbol'\">m</span>l", "5 μg or μl"),
        (f"<math><mn>1</mn>{HALF}</math> cups", "1 1/2 cups"),
        ("<math><semantics><msup><mn>10</mn><mn>3</mn></msup><annotation>10^3</annotation></semantics></math>", "10³"),
        ("<ruby>字<rt>じ</rt></ruby>です", "字です"),
    ],
)
def test_a_page_is_read_as_it_is_shown(markup, text, around):
    page = f"<html>{SHEET}<script>go()</script><article>{around}<p>So it is {markup} now.</p></article></html>"
    assert read(page.encode(), None).text.split("\n")[-1] == f"So it is {text} now."


def test_a_page_that_waits_for_its_script_is_read():
    page = f"<p>Loading</p><div hidden>{ARTICLE}</div>"
    assert "stage 8" in read(f"{page}<script>show()</script>".encode(), None).text
    assert read(page.encode(), None).text == "Loading"


@pytest.mark.parametrize(
    "before",
    [
        "<font>" * 5000,
        "<html><body>One</body></html>",
        '<?xml version="1.0"?>',
        "<sup>\x01</sup><s>a</s>&#12;",
        "<!-- a -->",
    ],
    ids=["deep", "closed", "xml", "controls", "comment"],
)
def test_a_badly_made_page_is_not_cut_short(before):
    assert "The end" in read(f"{before}<p>The end".encode(), None).text
