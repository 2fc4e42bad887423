from roundtable.domain.batches import BatchRow, BatchRows
from roundtable.report.batches import batch_report
from tests.report.reading import parsed, table_under, texts, visible
from tests.report.sheets import rows_of


async def mixed(open_rt):
    rows = await rows_of(open_rt, ["1 1 1", "fail", "1 2 1", "ask", "direct", "1 2 3", "1 ! !", "? ? ?"])
    return [*rows, BatchRow(9, "later", None), BatchRow(10, "lost", None, "No such file: a.pdf")]


async def test_the_least_agreed_rows_come_first_and_the_unanswered_last(open_rt, kind):
    page = parsed(batch_report(BatchRows("sheet", await mixed(open_rt), "number"), kind), kind)
    if kind == "html":
        listed = [tuple(texts(row, "span[1] | span[4]")) for row in page.xpath("//div[@class='rows']/*/summary")]
    else:
        listed = [(number, cells[2]) for number, cells in table_under(page, "Row").items()]
    assert listed == [
        ("8", "No position"),
        ("6", "1 of 3"),
        ("7", "1 of 3"),
        ("3", "2 of 3"),
        ("1", "3 of 3"),
        ("5", "No seats"),
        *((number, "") for number in ["4", "2", "10", "9"]),
    ]


async def test_the_totals_name_the_rows_that_need_attention(open_rt, kind):
    text = visible(parsed(batch_report(BatchRows("sheet", await mixed(open_rt), "number"), kind), kind))
    totals = text.split("Cost")[0]
    assert all(part in totals for part in ["2 with dissent", "row 4", "rows 2, 10", "row 9"])
    assert all(reason in text for reason in ["Which year?", "Bad key.", "No such file: a.pdf"])
    assert "worth it" not in text


async def test_a_row_opens_to_its_answer_and_is_tagged_for_the_filters(open_rt):
    page = parsed(
        batch_report(BatchRows("sheet", await rows_of(open_rt, ["1 1 1", "2 ? 1"], expected="1"), "number"), "html")
    )
    disputed, agreed = page.xpath("//div[@class='rows']/details")
    (body,) = texts(disputed, "div")
    assert all(part in body for part in ["Weighed.", "cy: 1", "No position could be read from bob", "Expected: 1"])
    assert (disputed.get("data-tags"), agreed.get("data-tags")) == (
        "succeeded dissent flagged wrong",
        "succeeded",
    )
    assert texts(page, "//button[@data-filter]") == ["All 2", "With dissent 1", "With caveats 1", "Wrong 1"]


def test_an_empty_batch_has_a_report(kind):
    assert "$0" in visible(parsed(batch_report(BatchRows("sheet", [], None), kind), kind))
