"""Tasks and replies are data: whatever they hold, they show as text."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roundtable.domain.batches import BatchRow, BatchRows
from roundtable.models import ModelError
from roundtable.report import markdown, prose
from roundtable.report.batches import batch_report
from roundtable.report.runs import run_report
from tests.report.reading import PERMISSIVE, parsed, table_under, texts, visible
from tests.support.panel import ASK, DISPATCH, Panel, call, events_of, says, table, using

MARKUP = '"><video src=x> ![a](https://example.org/a.png) [b](javascript:void) | {{ 7 * 7 }} `'
PIECES = [
    *"`*_[]()<>!|\\#-+=~:&\n\r\t a",
    *["```", "~~~", "\n\n", "    ", "> ", "- ", "1. ", "<b>", "&lt;", "&#10;", "&#96;", "&#32;", "\n|-|-|\n"],
    *[
        "`<b>`",
        "![a](http://a)",
        "[a](http://a)",
        "[a](ftp://a)",
        "<http://a>",
        "\n[a]: http://a\n",
        "\u2028",
    ],
]
tangles = st.lists(st.sampled_from(PIECES), max_size=25).map("".join)


def tokens_of(text):
    return [token for block in PERMISSIVE.parse(text) for token in [block, *(block.children or ())]]


async def test_markup_in_any_field_shows_as_text(open_rt, kind):
    panel = Panel(
        manager=[
            ASK | {"question": MARKUP, "options": [MARKUP], "assumption": MARKUP},
            DISPATCH | {"reason": MARKUP},
        ],
        ann=says(f"{MARKUP} 1", MARKUP),
        bob=ModelError(MARKUP),
        cy=using(call(MARKUP, item=MARKUP)),
        chair=f"{MARKUP}\n\n```\n{MARKUP}\nANSWER: {MARKUP}\nDISSENT: ann",
    )
    rt = await open_rt(panel)
    seated = table(max_rounds=1, name=MARKUP)
    waiting = await rt.run(seated, MARKUP)
    await rt.answer(waiting.pauses[0].id, MARKUP)
    run = await rt.wait(waiting.id)
    rows = [
        BatchRow(1, MARKUP, run, expected=MARKUP),
        BatchRow(2, MARKUP, waiting),
        BatchRow(3, "", None, MARKUP),
    ]
    of_run = parsed(run_report(run, await events_of(rt, run.id), kind), kind)
    for page in (of_run, parsed(batch_report(BatchRows(MARKUP, rows, None), kind), kind)):
        assert page.xpath("//video | //img | //a[not(starts-with(@href, '#'))]") == []
        assert texts(page, "//h1") == [MARKUP]
        assert "Cost" in " ".join(texts(page, "//th | //dt"))
    assert table_under(of_run, "Seat")["ann"] == [f"{MARKUP} 1"]


@pytest.mark.parametrize("rendered", [prose.as_html, lambda text: PERMISSIVE.render(markdown.rewritten(text))])
def test_a_reply_keeps_its_formatting_and_only_its_web_links(rendered):
    page = parsed(
        rendered(
            "# Plan\n3. **Add** `a<b`\n   - *soon*\n\n> Said\n\n| k | v |\n|---|---|\n| a\\|b | 2 |\n\n"
            "```py\nif a < b: ...\n```\n[web](https://example.org/a_(b)) [mail](mailto:a@example.org) [file](/a)"
            " ![chart](https://example.org/c.png)"
        )
    )
    assert texts(page, "//h4 | //ol[@start=3]/li//strong | //ol//ul//em | //blockquote") == [
        "Plan",
        "Add",
        "soon",
        "Said",
    ]
    assert texts(page, "//code") == ["a<b", "if a < b: ..."]
    assert table_under(page, "k") == {"a|b": ["2"]}
    assert texts(page, "//a | //img") == ["web"]
    assert "[image: chart]" in visible(page)


@settings(max_examples=400, deadline=None)
@given(tangles)
def test_no_reply_brings_html_or_an_image_into_markdown_or_swallows_what_follows(text):
    tokens = tokens_of(f"{markdown.rewritten(text)!s}\n\n# Next")
    assert not {token.type for token in tokens} & {"html_block", "html_inline", "image"}
    assert all(token.attrs["href"].startswith("http") for token in tokens if token.type == "link_open")
    assert (tokens[-1].tag, tokens[-1].level) == ("h1", 0)


@settings(max_examples=200, deadline=None)
@given(tangles)
def test_plain_text_reads_the_same_in_a_markdown_cell_and_on_a_line(text):
    escaped, plain = str(markdown.line(text)), " ".join(text.split())
    page = parsed(f"| a | b |\n|---|---|\n| {escaped} | end |\n\n- {escaped}", "markdown")
    assert texts(page, "//td | //li") == [plain, "end", plain]


def test_a_reply_stuck_on_emphasis_is_still_written():
    assert "word" in markdown.rewritten("*" * 3000 + "word" + "*" * 3000)
