import json
import runpy
from dataclasses import replace
from pathlib import Path

import pytest

from roundtable.domain.batches import BatchRow, BatchRows
from roundtable.report.batches import batch_report
from roundtable.report.findings import findings_of
from roundtable.report.scoring import compare, mcnemar, wilson_interval
from tests.report.reading import parsed, table_under, visible
from tests.report.sheets import rows_of

EVALUATION = Path(__file__).parents[2] / "scripts/evaluate_panel.py"


def rights(rows):
    return {name: cells[0] for name, cells in rows.items()}


@pytest.mark.parametrize(
    ("right", "total", "interval"), [(81, 263, (0.2553, 0.3662)), (0, 20, (0, 0.1611)), (29, 29, (0.8830, 1))]
)
def test_wilson_intervals(right, total, interval):
    assert wilson_interval(right, total) == pytest.approx(interval, abs=1e-4)


@pytest.mark.parametrize(
    ("one", "other", "p"), [(0, 0, 1), (21, 21, 1), (0, 5, 0.0625), (9, 1, 22 / 1024), (4900, 5100, 0.04659)]
)
def test_exact_mcnemar(one, other, p):
    assert mcnemar(one, other) == pytest.approx(p, abs=1e-5)


async def test_the_panel_its_first_vote_and_each_seat_are_scored(open_rt, kind):
    # The tie in the third row goes to ann, and the debate in the fourth overturns the first vote.
    rows = await rows_of(open_rt, ["1 1 1", "2 1 1", "1 2 3", "1 2 2 > 1 1 1", "2 2 1", "2 2 2"], expected="$1.00")
    page = parsed(batch_report(BatchRows("sheet", rows, "number"), kind), kind)
    contenders, levels = table_under(page, "Answered by"), table_under(page, "Seats behind the verdict")
    assert rights(contenders) == {
        "The panel": "4/6",
        "First-round vote": "3/6",
        "ann alone": "3/6",
        "bob alone": "2/6",
        "cy alone": "3/6",
    }
    assert "18.8% to 81.2%" in " ".join(contenders["cy alone"])
    assert contenders["cy alone"][-4:] == ["$1.00", "100", "1, 2", "1.000"]
    assert contenders["First-round vote"][-4:-2] == ["$3.00", "300"]
    assert [(level, cells[0], cells[-1]) for level, cells in levels.items()] == [
        ("3 of 3", "2/3", "2/3"),
        ("2 of 3", "1/2", "2/2"),
        ("1 of 3", "1/1", "1/1"),
        ("All", "4/6", "5/6"),
    ]
    assert "put 1 answer right and made 0 wrong" in visible(page)
    assert "With only 6 rows" in visible(page)


@pytest.mark.parametrize(
    ("scripts", "headline"),
    [
        (["2 1 1", "1 2 1", "1 1 2"] * 6, "The panel does better than every seat alone."),
        (["2 1 1", "1 2 1", "1 1 2"] * 5, "The panel is ahead of ann alone, but the lead may be chance."),
        (["2 1 1"] * 9, "One seat does as well as the panel: bob."),
        # Six wins would pass the test for one seat, but not for the best of three.
        (["2 2 1"] * 6, "One seat does as well as the panel: cy."),
        (["2 2 1"] * 7, "One seat does better than the panel: cy."),
        (["2 1 1", "1 2 -"] * 6, "One seat does as well as the panel on the 6 rows that it answered: cy."),
        (["direct", "fail"], "Nothing to compare"),
    ],
)
async def test_the_headline_claims_no_more_than_the_rows_show(open_rt, scripts, headline):
    assert findings_of(compare(await rows_of(open_rt, scripts, expected="1"), "number")).headline.startswith(headline)


async def test_abstaining_is_wrong_but_a_seat_that_had_no_say_is_not_scored(open_rt):
    comparison = compare(await rows_of(open_rt, ["1 1 1", "1 ? -", "1 1 !"], expected="1"), "number")
    assert [(seat.right, seat.total) for seat in comparison.seats.values()] == [(3, 3), (2, 3), (1, 1)]
    notes = " ".join(findings_of(comparison).method)
    assert "counts as wrong: bob on 1." in notes
    assert "in the first round: cy on 2." in notes


async def test_every_row_that_is_left_out_is_accounted_for(open_rt, kind):
    rows = await rows_of(open_rt, ["1 1 1", "direct", "fail", "ask"], expected="1")
    rows += [
        BatchRow(5, "lost", None, "No such file.", expected="1"),
        BatchRow(6, "later", None, expected="1"),
        replace(rows[0], number=7, expected="  "),
        replace(rows[0], number=8, expected="1 or 2"),
    ]
    page = parsed(batch_report(BatchRows("sheet", rows, "number"), kind), kind)
    assert set(rights(table_under(page, "Answered by")).values()) == {"1/1"}
    for note in [
        "without the seats: 1 row, with 1 right",
        "as failed: 2 rows",
        "got 2 of 4 right",
        "not yet run: 2 rows",
        "no expected answer: 1 row",
        "not a number: 1 row, namely row 8 (“1 or 2”)",
    ]:
        assert note in visible(page)


async def test_a_seat_whose_usage_is_missing_has_an_unknown_cost(open_rt):
    (row,) = await rows_of(open_rt, ["1 1 1"], expected="1")
    comparison = compare([row, replace(row, opening={}), row], "number")
    assert (comparison.seats["ann"].usage, comparison.first_vote.usage) == (None, None)


@pytest.mark.parametrize("vote", [None, ["Paris", "Lyon"]])
async def test_words_match_in_any_case_and_prose_carries_a_warning(open_rt, vote):
    comparison = compare(await rows_of(open_rt, ["Paris paris Lyon"], expected="PARIS.", vote=vote), vote)
    assert [seat.right for seat in comparison.seats.values()] == [1, 1, 0]
    assert ("only by their wording" in " ".join(findings_of(comparison).evidence)) == (vote is None)


def test_the_evaluation_plays_back_recorded_solutions(tmp_path, monkeypatch, capsys):
    models = ["175b_verification", "6b_verification", "175b_finetuning", "6b_finetuning"]
    problems = [
        {"question": question, "ground_truth": "So.\nA: 1,000"}
        | {model: {"solution": f"So.\nA: {number}"} for model, number in zip(models, numbers, strict=True)}
        for question, numbers in [("Ducks?", [1000, 2, 3, 4]), ("Ducks? And geese?", [1000, 7, 7, 1000])]
    ]
    (tmp_path / "solutions.jsonl").write_text("\n".join(map(json.dumps, problems)))
    monkeypatch.setattr("sys.argv", ["", "--data", str(tmp_path), "--report", str(tmp_path / "report.html")])
    runpy.run_path(str(EVALUATION), run_name="__main__")
    printed = parsed(capsys.readouterr().out, "markdown")
    for page in (printed, parsed((tmp_path / "report.html").read_text(encoding="utf-8"))):
        assert list(rights(table_under(page, "Answered by")).values()) == [
            "2/2",
            "2/2",
            "2/2",
            "0/2",
            "0/2",
            "1/2",
        ]
