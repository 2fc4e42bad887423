"""Two batches side by side, fields against their columns, the charts, and results in a notebook."""

import pytest

from roundtable.testing import Reply
from tests.batch.conftest import task_of
from tests.report.reading import parsed, table_under, texts, visible
from tests.support.fields import fills, voting
from tests.support.panel import SEATS, Panel, refused, says, table

HOSTILE = "<img src=x onerror=alert(1)> | *b*"
ROWS = [{"task": f"{number} {HOSTILE}", "gold": 1} for number in range(10)]


def wrong_below(row, cents):
    def seat(request):
        number = int(task_of(request).split()[0])
        return Reply(says(2 if number < row else 1), input_tokens=90, output_tokens=10, cost_usd=cents / 100)

    return seat


def counting(model, seats=("ann",), **keys):
    return table(seats, model=model, vote="number", routing=False, max_rounds=1, **keys)


@pytest.fixture
async def rt(open_rt):
    mixed = Panel(ann=wrong_below(1, 5), bob=wrong_below(2, 2), cy=wrong_below(6, 1), chair=Reply("So.", cost_usd=0))
    return await open_rt(
        models={"good": Panel(ann=wrong_below(1, 5)), "poor": Panel(ann=wrong_below(8, 1)), "mixed": mixed}
    )


async def test_two_batches_are_compared_on_the_rows_that_they_share(rt, kind):
    await rt.batch(ROWS, counting("good"), name="good")
    await rt.batch([row["task"] for row in ROWS[-2::-1]], counting("poor"), name="poor")
    page = parsed(await rt.report("good", "poor", format=kind, expected_column="gold"), kind)
    # Seven rows that only one got right, and none the other way: p = 2 / 2**7.
    assert "good is right more often than poor (p = 0.016)." in visible(page)
    assert "only in good: 1 row" in visible(page)
    scores = {name: (cells[0], *cells[-3:]) for name, cells in table_under(page, "Batch").items()}
    assert scores == {"good": ("8/9", "7", "$5.00", "100"), "poor": ("1/9", "0", "$1.00", "100")}
    differing = table_under(page, "Row")
    assert (len(differing), differing["2"]) == (7, [f"1 {HOSTILE}", "1 ✓ right", "2 ✗ wrong", "1"])
    assert page.xpath("//img") == []


async def test_reviews_serve_as_labels_and_templates_do_not_part_rows(rt):
    await rt.batch(ROWS, counting("good"), name="good")
    await rt.batch(ROWS, counting("poor"), name="poor", task_template="{task} Think.")
    assert "differ on 7 of 10 rows" in await rt.report("good", "poor")
    await rt.review((await rt.rows("poor"))[3]["rt_run_id"], verdict=1)
    assert "good is ahead of poor, but the lead may be chance (p = 1.000)" in await rt.report("good", "poor")
    await rt.batch(["5 more"], counting("good"), name="apart")
    for other, column, cause in [("apart", None, "share no row"), ("poor", "silver", "neither batch has")]:
        with refused("invalid_input", cause):
            await rt.report("good", other, expected_column=column)


async def test_accuracy_is_drawn_against_the_share_accepted_and_against_cost(rt):
    await rt.batch(ROWS, counting("mixed", SEATS), name="mixed")
    by_share, by_cost = parsed(await rt.report("mixed", expected_column="gold")).xpath("//figure[@class = 'accuracy']")
    assert texts(by_share, ".//title") == [
        "3 of 3 or surer: 50% of rows, 80.0% right",
        "2 of 3 or surer: 100% of rows, 80.0% right",
    ]
    titles = texts(by_cost, ".//title")
    assert (titles[0], titles[-1]) == ("ann alone: $5.00, 90.0% right", "cy alone: $1.00, 40.0% right")
    best, *_, worst = ((float(dot.get("cx")), float(dot.get("cy"))) for dot in by_cost.xpath(".//circle"))
    assert (best[0] > worst[0], best[1] < worst[1]) == (True, True)
    page = parsed(await rt.report("mixed", format="markdown", expected_column="gold"), "markdown")
    assert table_under(page, "Accepted down to")["3 of 3"][:2] == ["50%", "4/5"]


async def test_a_random_sample_gives_an_accuracy(rt, kind):
    await rt.batch(ROWS, counting("poor"), name="poor")
    for run in (await rt.to_review("poor", limit=10)).runs:
        await rt.review(run.id, verdict=1)
    said = visible(parsed(await rt.report("poor", format=kind), kind))
    assert "right on 2 of 10. With 95% confidence it is right on 5.7% to 51.0%" in said


async def test_each_field_is_scored_against_its_own_column(open_rt, kind):
    models = {"a": Panel(ann=fills(patients=1200, country=None)), "b": Panel(ann=fills(patients=1200, country="Peru"))}
    rt = await open_rt(models=models)
    labels = [("1,200", "peru"), ("not reported", "not reported"), ("many", "")]
    rows = [{"task": f"Paper {one}", "gold_patients": one, "gold_country": other} for one, other in labels]
    for name in models:
        await rt.batch(rows, voting(seats=["ann"], model=name), name=name)
    page = parsed(await rt.report("a", format=kind, expected_column="gold"), kind)
    (first, *_) = page.xpath("//table")
    scores = {
        name: [cells[0], *cells[-3:]] for name, *cells in (texts(row, "th | td") for row in first.xpath("tbody/tr"))
    }
    assert (scores["patients"], scores["country"]) == (["1/2", "0", "1", "1"], ["1/2", "1", "0", "0"])
    page = parsed(await rt.report("a", "b", format=kind, expected_column="gold"), kind)
    assert table_under(page, "Field")["country"] == ["1/2", "1/2", "1, 1", "1.000"]
    assert table_under(page, "Row")["1"][1:3] == ["country = not reported ✗ wrong", "country = Peru ✓ right"]


async def test_a_notebook_shows_a_result_as_text(open_rt):
    rt = await open_rt(Panel(cy=says(2), chair=HOSTILE))
    summary = await rt.batch(["Count."], counting("main", SEATS), name=HOSTILE)
    (run,) = await rt.runs()
    pages = [parsed(one._repr_html_()) for one in (run, run.result, summary)]
    assert [page.xpath("//img") for page in pages] == [[]] * 3
    assert "1 (ann, bob); 2 (cy)" in texts(pages[1], "//td")
    assert texts(pages[2], "//p | //tr[1]/*") == [f"{HOSTILE}: 1 row", "Succeeded", "1"]
