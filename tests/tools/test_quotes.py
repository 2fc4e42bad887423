import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roundtable.domain.runs import Citation
from roundtable.tools.sources.extract import extract
from roundtable.tools.sources.matching import QuoteMatcher
from roundtable.tools.sources.names import SourceNames
from roundtable.tools.sources.quotes import place_quotes
from tests.tools.test_sources_samples import library_of, pdf


def quotes_in(text, known=lambda name: None):
    return [(quote.source, quote.text) for quote in place_quotes(text, known)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('So [a.pdf: "one"] and [b: “two”], again [a.pdf: "one"].', [("a.pdf", "one"), ("b", "two"), ("a.pdf", "one")]),
        ("[a: „eins“] [b: »zwei«] [c: 'it's three']", [("a", "eins"), ("b", "zwei"), ("c", "it's three")]),
        ("[报告.pdf：「收入」]【b：“增长”】", [("报告.pdf", "收入"), ("b", "增长")]),
        ('[https://example.org:8/a?b[]=1: "one"]', [("https://example.org:8/a?b[]=1", "one")]),
        ('[a: "he said: "yes", "no" and left"]', [("a", 'he said: "yes", "no" and left')]),
        ('[a: "as [3] has x["k"] set"]', [("a", 'as [3] has x["k"] set')]),
        ('[a: "led by "" into"]', [("a", 'led by "" into')]),
        ('[a: "in [0, 1) only"]', [("a", "in [0, 1) only")]),
        (
            '[a: "one", "two" and "three"; b: "four"]',
            [("a", "one"), ("a", "two"), ("a", "three"), ("b", "four")],
        ),
        ('[a, p. 3: "one"] [b: "two" (page 4)]', [("a, p. 3", "one"), ("b", "two")]),
        ('[a: "over\ntwo lines"] [b: ""]', [("a", "over\ntwo lines"), ("b", "")]),
        ('[a: "never closed [b: "two"]', [("b", "two")]),
        ('[see [a: "one"]]', [("a", "one")]),
        ('[a: "call `f` or `"] then [b: "`g`"]', [("a", "call `f` or `"), ("b", "`g`")]),
        ('[a: "one"](as I said)', [("a", "one")]),
        ('[Review: "Dune"](https://example.org) `[a: "one"]` ``x`[a: "one"]``', []),
        ('```py\n[a: "one"]\n~~~\n```\n[b: "two"]\n~~~\n[c: "three"]', [("b", "two")]),
        ('[1] [x: y] [{"key": "value"}] ["key": "value"]', []),
    ],
)
def test_citations_are_found_as_models_write_them(text, expected):
    assert quotes_in(text) == expected


@pytest.mark.parametrize("piece", ["[", '[a: "', "[a:", '"]', "`", "`` ` ", '",', " ", "[[a]", '";a', '[a: "b"]('])
def test_a_flood_of_openings_hides_no_later_citation(piece):
    assert quotes_in(f'[a: "{piece * 30_000}\n[b: "two"]')[-1] == ("b", "two")


@pytest.mark.parametrize(
    ("quote", "text"),
    [
        ("the  QUICK fox", "See The\n quick\u00a0fox."),
        ("an example here", "an exam-\n  ple here"),
        ("a well-known case", "a well-\nknown case"),
        ("an exam-\nple", "an example"),
        ("cooperate", "co\u00adoper\u00ad\nate"),
        ("it's 'fine' - really...", "it’s “fine”—really…"),
        ('say \\"no\\"', 'say "no"'),
        ("office staff", "oﬃce staﬀ"),
        ("ABC 123", "ＡＢＣ　１２３"),
        ("café STRASSE", "cafe\u0301 Straße"),
        ("pages 10-20", "pages 10–\n20"),
        ("fell to -3", "fell to −3"),
        ("-3", "it was −3."),
        ("2002", "1998–2002"),
        ("3 apples", "- 3 apples"),
        ("5 million", "15 million, then 5 million"),
        ("rose by 5", "rose by 5. Then"),
        ("as shown", "as shown² before"),
        ("Tesla", "Tesla's coil"),
        ("收入 增长了12%,很好", "本季度收入增\n长了 12 %，很好。"),
        ("2000年", "1998，2000年"),
        ("서울", "서울에서"),
        *((quote, "It rose by 5 in May") for quote in ("rose by 5.", "rose by 5,", "...rose by 5…", "[…] by 5")),
        ("…rose **by 5**.", "It rose by 5 in May"),
        ("收入**增长**了。", "收入增长了很多"),
        (r"\$5 in my\_var", "$5 in my_var"),
        (r"a\_b **c**", r"a\_b **c**"),
        ("500 people", "in 1998 500 people"),
        ("2 500 mg", "take 2\u00a0500 mg"),
    ],
)
def test_the_form_of_a_quote_is_forgiven(quote, text):
    assert QuoteMatcher(text).span(quote) is not None


@pytest.mark.parametrize(
    ("quote", "text"),
    [
        *((quote, "1.5 or 1,500") for quote in ("1", "5", "500", "1.", ".5", "15", "1500", "1. 5", "or 1")),
        *((quote, "it was -3 then") for quote in ("3", "3 then", "was 3", "was — 3", "was +3")),
        *((quote, "10² m") for quote in ("102", "10", "10 2")),
        *((quote, 'a "" - b') for quote in ("", "  ", '""', "-")),
        *(("able", text) for text in ("unable", "un-\nable", "un\u00adable", "ables")),
        ("5 million", "15 million"),
        ("5 million", "0.5 million"),
        ("5", "-$5"),
        ("5", "just .5"),
        ("-3", "it was 3"),
        ("-3", "1-3"),
        ("102", "10²"),
        ("10²", "102"),
        ("1020", "10-\n20"),
        ("15", "1 5"),
        ("now here", "nowhere"),
        ("nowhere", "now here"),
        ("resign", "re-sign"),
        ("toxic", "non-toxic"),
        ("five people", "twenty-five people"),
        ("we can", "we can't"),
        ("cafe", "café"),
        ("cafe", "cafe\u0301"),
        ("कम", "कमी"),
        ("let's eat grandma", "let's eat, grandma"),
        ("one ... three", "one two three"),
        ("五百万", "十五百万"),
        ("3度", "气温为-3度"),
        ("增长了2%", "增长了12%"),
        *((quote, "by 1.5 or 1,500") for quote in ("by 1.", "or 1,", "by 1...", "...5", "…500", "**1**")),
        *((quote, "one two three") for quote in ("one … three", "one. two", "one tw...", "...", "**.**")),
        ("....5 mg", "take 5 mg"),
        ("2**3**4", "234"),
        (r"1\5", "15"),
        *((quote, f"take 2{space}500 mg") for quote in ("500 mg", "take 2") for space in " \u00a0\u202f"),
        *((quote, "1 500 000 euros") for quote in ("500 000 euros", "1 500", "000 euros")),
        *((quote, "达到5万3千元") for quote in ("达到5", "达到5万", "3千元")),
        *((quote, "at 10:30 hours") for quote in ("30 hours", "at 10")),
        *((quote, "about 1/2 of them") for quote in ("2 of them", "about 1")),
        ("1/2 cups", "1 1/2 cups"),
        ("rose to 5", "rose to 5 million"),
    ],
)
def test_a_change_of_meaning_is_not_forgiven(quote, text):
    assert QuoteMatcher(text).span(quote) is None


@settings(deadline=None)
@given(st.lists(st.text("abﬁßİé1.,-“北각", max_size=9), max_size=120), st.data())
def test_any_run_of_whole_words_is_found_where_it_starts(words, data):
    words = [f"x{word}{n}x" for n, word in enumerate(words)] + ["xend"]
    first = data.draw(st.integers(0, len(words) - 1))
    quote, text = " ".join(words[first : first + data.draw(st.integers(1, 30))]), " \n".join(words)
    assert QuoteMatcher(text).span(quote)[0] == sum(len(word) + 2 for word in words[:first])


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("REPORT.pdf", "q1/report.pdf"),
        ("`report.pdf`", "q1/report.pdf"),
        *((f"report.pdf{hint}", "q1/report.pdf") for hint in (", p. 3", " (pages 3-4)", "#page=3", ":3", "，第3页")),
        ("book.xlsx, Costs, row 7", "book.xlsx"),
        ("https://example.org/a/#top", "https://example.org/a"),
        ("q1/notes.txt", "q1/notes.txt"),
        ("notes.txt", None),
        ("q3/report.pdf", None),
        ("port.pdf", None),
        ("", None),
    ],
)
def test_a_source_is_matched_only_where_there_is_no_doubt(written, meant):
    assert (
        SourceNames({"q1/report.pdf", "q1/notes.txt", "q2/notes.txt", "book.xlsx", "https://example.org/a"}).resolve(
            written
        )
        == meant
    )


async def test_each_quote_is_checked_against_the_source_that_it_names():
    library = library_of({"a.pdf": pdf("Intro", "Sales rose", "sharply."), "b.txt": "\nCosts fell."})
    text = '[A.PDF, p. 9: "sales  rose sharply"] [b.txt: "Costs fell"] '
    text += '[B.txt: "Costs fell"] [b.txt: "Intro"] [c: "Intro"]'
    assert await library.citations(text) == [
        Citation(source="a.pdf", locator="page 2", quote="sales  rose sharply", verified=True),
        Citation(source="b.txt", locator="line 2", quote="Costs fell", verified=True),
        Citation(source="b.txt", quote="Intro", verified=False),
        Citation(source="c", quote="Intro", verified=False),
    ]


async def test_a_quote_from_any_version_of_a_page_verifies():
    library = library_of({})
    for content in (b"Open today", b"Closed today"):
        await library.save("page", await extract(content, "page"))
    citations = await library.citations('[page: "Open today", "Closed today", "Open never"]')
    assert [citation.verified for citation in citations] == [True, True, False]
    assert (library.ids, (await library.document("page")).text) == (["page"], "Closed today")


REPORT = {"r.txt": "Revenue rose by 12 percent, to $5 in my_var (it's so)."}


@pytest.mark.parametrize(
    "form",
    [
        '[r.txt: "{}", para. 2]',
        '[r.txt: "{}", section 2]',
        '[r.txt: "{}" (emphasis added)]',
        """[r.txt: "{}", the author's words [sic]]""",
        '[r.txt: line 1, "{}"]',
        '[r.txt, "{}"]',
        "[r.txt, '{}']",
        '[r.txt "{}"]',
        '[source: r.txt, "{}"]',
        '(r.txt: "{}")',
        "(see r.txt, “{}”, at the top)",
        "（r.txt：“{}”）",
        '("{}", r.txt)',
        "增长（“{}”，r.txt）",
        """(r.txt, 'Results' section, "{}")""",
        '[r.txt: "{}"](p.3)',
        '`[r.txt: "{}"]`',
        '[source: "{}"]',
        '[source id: r.txt: "{}"]',
        '[r.txt (line 1; start=0): "{}"]',
    ],
)
async def test_a_bracket_with_a_known_source_and_a_quote_is_checked(form):
    text = f"""So {form.format("Revenue rose")}, and {form.format("made up")} [r.txt: "12 percent"]."""
    assert [(c.source, c.quote, c.verified) for c in await library_of(REPORT).citations(text)] == [
        ("r.txt", "Revenue rose", True),
        ("r.txt", "made up", False),
        ("r.txt", "12 percent", True),
    ]


@pytest.mark.parametrize(
    "text",
    [
        '["r.txt", "x"] {"files": ["x", "r.txt"]} [{"r.txt": "x"}]',
        """['r.txt', "x"] ("r.txt", "w")""",
        'open(r.txt, "w") and log("x", r.txt)',
        '`cells[r.txt, "x"]` `pair = (r.txt, "x")`',
        '[the report](r.txt "Title")',
        '```\n[r.txt: "x"]\n```',
        '(other.txt: "x") [source: other.txt, "x"] (a so-called "x") (r.txt, line 1) says "x"',
    ],
)
async def test_code_and_asides_are_no_citations(text):
    assert await library_of(REPORT | {"a": "A"}).citations(text) == []


async def test_a_remark_hides_no_second_quote():
    text = """[r.txt: "Revenue", 'one'] [r.txt: "rose", para. 2; r.txt: "two" (sic)]"""
    failed = [cited.quote for cited in await library_of(REPORT).citations(text) if not cited.verified]
    assert failed == ["one", "two"]


async def test_the_word_source_stands_only_for_an_only_source():
    [among_two] = await library_of(REPORT | {"a": "A"}).citations('[source: "Revenue"]')
    [of_another] = await library_of(REPORT).citations('[source: other.txt: "Revenue"]')
    assert (among_two.verified, of_another.verified) == (False, False)


@pytest.mark.parametrize("piece", ["(", " (r.txt, ", ' (r.txt, "', '" ', '("', "(a)", '"(', "[r.txt '"])
async def test_a_flood_of_loose_openings_hides_no_later_citation(piece):
    citations = await library_of(REPORT).citations(f'(r.txt, "{piece * 30_000}\n(r.txt, "two")')
    assert citations[-1].quote == "two"


def test_a_quote_may_leave_out_marks_that_are_not_read_aloud():
    matcher = QuoteMatcher("Use **only** `make`, as before.[2] It has 2**3**4 of rows[2] at 0·75 each")
    assert all(map(matcher.span, ["Use only make, as before. It has", "**only** `make`", "at 0·75 each"]))
    assert not any(map(matcher.span, ["has 234 of", "of rows at", "at 0", "75 each"]))
