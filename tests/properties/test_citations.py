import re
import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from roundtable.tools.sources.matching import QuoteMatcher
from tests.properties import seeded
from tests.tools.test_quotes import quotes_in

SOURCES = ["report.pdf", "q3/notes (old).txt", "https://example.org/a?b=1", "年报.docx", "data[1].csv"]
WORDS = ["rose", "by", "12%", "1,200.50", "it's", "café", "office", "well-known", "(net)", "[sic]", "note:", "北京"]
PHRASES = st.lists(st.sampled_from(WORDS), min_size=1, max_size=8).map(" ".join)
QUOTES = st.tuples(st.sampled_from(SOURCES), PHRASES)
FORMS = [
    '[{source}: "{text}"]',
    "[{source}: “{text}”]",
    "【{source}：「{text}」】",
    '[{source}: *"{text}"*]',
    '[{source}: \\"{text}\\"]',
    '[{source}: "{text}", p. 3]',
    "[{source}: '{text}']",
    '**[{source}: "{text}"]**',
]
PROSE = [" ", ". So ", "\n\n- ", " [1] ", ' He said "no". ', " (see below) ", " `a[0]` ", " [a link](x.html) "]
CITED = st.lists(st.tuples(QUOTES, st.sampled_from(FORMS), st.sampled_from(PROSE)), max_size=4)


def written(cited):
    return "".join(prose + form.format(source=source, text=text) for (source, text), form, prose in cited)


@seeded(100)
@given(CITED, st.booleans())
def test_citations_come_back_in_order_however_they_are_written(cited, are_known):
    found = quotes_in(written(cited), lambda name: name if are_known and name in SOURCES else None)
    assert found == [quote for quote, *_ in cited]


@seeded(40)
@given(CITED, CITED, st.sampled_from(["```", "~~~", "````"]))
def test_fenced_code_adds_no_citation_and_hides_none(inside, outside, fence):
    assert quotes_in(f"{fence}\n{written(inside)}\n{fence}\n{written(outside)}") == quotes_in(written(outside))


RESPELLINGS = [
    str.upper,
    lambda text: unicodedata.normalize("NFD", text),
    lambda text: text.replace("'", "’").replace("-", "‑"),
    lambda text: text.replace("ffi", "ﬃ"),
    lambda text: text.replace(" ", " \n\u00a0"),
    lambda text: text.replace("ro", "ro\u00ad"),
]


def respelled(text, changes):
    for change in changes:
        text = change(text)
    return text


CHANGES = st.lists(st.sampled_from(RESPELLINGS), max_size=3)


@seeded(100)
@given(PHRASES, CHANGES, CHANGES, st.sampled_from(["%s", "...%s…", "%s.", "**%s**"]), st.integers(0, 140))
def test_a_quote_is_found_whatever_the_typography_on_either_side(phrase, in_source, in_quote, around, padding):
    before, passage = "x" * padding + " start ", respelled(f"so {phrase} end", in_source)
    quote = around % respelled(f"so {phrase} end", in_quote)
    assert QuoteMatcher(f"{before}{passage} and more").span(quote) == (len(before), len(before + passage))


@seeded(60)
@given(PHRASES, st.integers(1, 10**7), st.sampled_from(["{}", "{:,}", "{:,.2f}", "-{}"]))
def test_no_part_of_a_number_passes_for_the_number(phrase, number, form):
    amount = form.format(number)
    source = QuoteMatcher(f"{phrase} was {amount} units")
    assert source.span(f"was {amount}") is not None
    for cut in range(1, len(amount)):
        assert amount[:cut] == "-" or source.span(f"was {amount[:cut]}") is None
        assert source.span(f"{amount[cut:]} units") is None
    assert source.span("was " + re.sub(r"\d", r"\g<0>0", amount, count=1)) is None
