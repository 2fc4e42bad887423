"""A model's text means the same once it is drawn."""

import lxml.html
import pytest

from roundtable.domain.runs import Citation
from roundtable.report.markdown import rewritten
from roundtable.report.prose import as_html


def drawn(text, citations=()):
    return lxml.html.fragment_fromstring(str(as_html(text, citations)), create_parent="div")


@pytest.mark.parametrize(
    "text",
    [
        "3*4*5 = 60",
        "2**10 + 3**4 and (a+b)*(c+d)*e and α*β*γ",
        "|x|*|y|*|z| and |a|*2*|b|",
        "'a'*3*'b'",
        "Call __init__ in src/**/*.py",
        r"Open C:\Users\_old\*.txt or \\server\share",
        "It costs $5 or $10, from $5-$10, US$ 6, 5$ or 6$, $5/$6.",
        "From $5 for members to 10$ for others",
        "Set $HOME/$USER and $MY_DIR:${PATH}",
        "Add x^*+y^*",
        "COUNT(*) and COUNT(*)",
        "Both $$ and $$$ restaurants",
        "[1]: https://example.org/a",
        r"$\frac{1}{$ and $\cancel{5}$ and $\unknown{x}$ and $\def\a{\a}\a$",
        "| a | b |\n| - | - |\n| $|x|$ | 3 |",
    ],
)
def test_these_stay_as_they_were_written(text):
    assert drawn(text).text_content().strip() == text


def test_a_slash_between_bold_words_is_no_path():
    assert drawn("**$5**/**$10**").xpath("//strong/text()") == ["$5", "$10"]


def test_a_product_of_formulas_keeps_its_signs():
    assert drawn("$x$*$y$*$z$").text_content().strip() == "x*y*z"


def test_formulas_past_the_limit_of_one_text_are_shown_as_their_source():
    formula = rf"$\text{{{'a' * 2993}}}$"
    page = drawn(" ".join([formula] * 8))
    assert (len(page.xpath("//math")), page.xpath("//code/text()")) == (6, [formula] * 2)


def test_emphasis_and_the_numbers_of_a_list_are_kept():
    page = drawn("**3*4** is *twelve*, 这是**重点**内容\n\n3. a\n7. b")
    assert [one.text for one in page.xpath("//strong | //em")] == ["3*4", "twelve", "重点"]
    assert page.xpath("//li/@value") == ["3", "7"]


@pytest.mark.parametrize(
    ("text", "symbols"),
    [
        ("So $a*b + c*d$.", "a*b+c*d"),
        (r"So \(x_1 < 50% y\)", "x1<50%y"),
        ("So:\n$$\na\n- b\n=\nc\n$$", "a−b=c"),
        ("\\[\n\\begin{aligned} a &= b \\\\[2pt] c &= d \\end{aligned}\n\\]", "a=bc=d"),
        (r"$5 and $$\boxed{\frac{1}{2}}$$", "12"),
        (r"$\text{<script>x</script>}$", "<script>x</script>"),
    ],
)
def test_latex_becomes_mathml(text, symbols):
    page = drawn(text)
    assert ([math.text_content() for math in page.iter("math")], page.xpath("//script")) == ([symbols], [])


def test_a_formula_brings_no_link_or_style_and_stays_whole_in_markdown():
    assert drawn(r"$\href{javascript:x}{a} \style{color:red}{b}$").xpath("//@href | //@style") == []
    assert rewritten("$a*b + c*d$ and 3*4*5") == r"`$a*b + c*d$` and 3\*4\*5"


def test_each_quote_is_marked_as_it_was_checked():
    invented = ["it *never* rose", "it [really] fell (a lot)", "it sank"]
    citations = [
        Citation(source="a.txt", quote="it rose", verified=True),
        Citation(source="b.txt", quote="it rose", verified=False),
        *(Citation(source="a.txt", quote=quote, verified=False) for quote in invented),
    ]
    text = (
        '**[A.txt: "it rose"]** [b.txt: "it rose"] [a.txt: "it *never* rose"]\n\n'
        '- [a.txt: "it [really] fell (a lot)"] ("it sank", a.txt) [a.txt: "it rose"; b.txt: "it rose"]'
    )
    marks = [(mark.get("class"), mark.text_content()) for mark in drawn(text, citations).find_class("cite")]
    assert [kind == "cite" for kind, _ in marks] == [True, False, False, False, False, True, False]
    assert marks[2][1] == '[a.txt: "it never rose"] ✗ unverified'
    assert rewritten(text, citations).count("unverified") == 5
