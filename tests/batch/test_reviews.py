import json

import pytest

from roundtable import Table
from roundtable.runtime import reviews
from tests.batch.conftest import PRICED, task_of
from tests.support.fields import COUNTRY, PAPER, PATIENTS, SCHEMA, fills, voting
from tests.support.panel import Panel, refused, says, table


def shown(rows):
    return [(row["rt_verdict"], row["rt_review"] or "", row["rt_correction"] or "") for row in rows]


def recounting():
    return Table(model="main", vote="number", models=PRICED, seats=[{"id": "ann", "instructions": "Count again."}])


async def ids(rt, name="results"):
    return [row["rt_run_id"] for row in await rt.rows(name)]


@pytest.mark.databases
async def test_a_review_stands_beside_the_result(open_rt):
    rt = await open_rt(Panel(ann=says("yes"), bob=says("yes"), cy=says("no")))
    run = await rt.run(table(vote=["yes", "no"]), "Is it?")
    review = (await rt.review(run.id[:10], verdict=" NO ", note="See page 2.")).review
    assert (review.status, review.verdict, review.note) == ("corrected", "no", "See page 2.")
    assert (review.reviewed_by, review.picked, review.reviewed_at >= run.updated_at) == ("local", None, True)
    (listed,) = await rt.runs()
    assert (listed.review, listed.result, (await rt.wait(run.id)).review) == (review, run.result, review)
    assert "Corrected to no by local" in await rt.report(run.id, format="markdown")
    with refused("invalid_input", "not one of: yes, no"):
        await rt.review(run.id, verdict="maybe")
    with refused("invalid_input", "no output_schema"):
        await rt.review(run.id, data={"a": 1})
    assert (await rt.review(run.id, verdict="Yes")).review.status == "confirmed"
    assert (await rt.undo_review(run.id)).review is None
    with refused("no_result", "queued"):
        await rt.review((await rt.start(table(), "Later")).id)


@pytest.mark.databases
async def test_a_review_lasts_through_pruning_and_an_export(rt, desk):
    desk.fill("a", "bb")
    await desk.run(rt)
    first, _ = await ids(rt)
    review = (await rt.review(first, verdict=7)).review
    assert (await rt.prune(0)).runs == 1
    assert shown(await rt.rows("results")) == [("7", "corrected", "7"), (None, "", "")]
    exported = json.loads(json.dumps(await rt.export_run(first)))
    assert (await rt.prune(0, reviewed=True)).runs == 1
    assert (await rt.import_run(exported)).review == review


async def test_a_label_belongs_to_its_row_after_a_rerun(rt, model, desk):
    desk.fill("a", "bb", "ccc")
    await desk.run(rt)
    first, second, _ = await ids(rt)
    await rt.review(first, verdict="9")
    await rt.review(second)
    model.scripts["ann"] = says(9)
    desk.fill("ccc", "bb", "a")
    summary = await desk.run(rt, recounting(), on_change="rerun")
    expected = [("9", "", ""), ("2", "corrected", "2"), ("9", "confirmed", "")]
    assert shown(desk.rows()) == shown(await rt.rows("results")) == expected
    assert (desk.column("rt_warnings")[1], summary.warnings) == ("A person corrected this. The panel said: 9.", [])
    run = await rt.get(desk.column("rt_run_id")[1])
    assert (run.result.verdict, run.review.verdict, run.review.run_id) == ("9", "2", second)
    assert "| bb | 2 (corrected)" in await rt.report("results", format="markdown")


async def test_typed_corrections_are_stored_changed_and_taken_back(rt, desk):
    desk.fill("a", "bb", "ccc", "dddd")
    await desk.run(rt)
    desk.type_in("rt_correction", "-1,200", "2.0", "OK", "lots")
    await desk.run(rt, dry_run=True)
    assert [run.review for run in await rt.runs()] == [None] * 4
    (warning,) = (await desk.run(rt)).warnings
    assert warning == "The correction to input row 5 was not used. The verdict 'lots' is not a number."
    expected = [("-1200", "corrected", "-1200"), ("2", "confirmed", ""), ("3", "confirmed", ""), ("4", "", "lots")]
    assert shown(desk.rows()) == expected
    desk.type_in("rt_correction", "", "5", "", "")
    assert (await desk.run(rt)).warnings == []
    assert shown(desk.rows()) == [("1", "", ""), ("5", "corrected", "5"), ("3", "confirmed", ""), ("4", "", "")]


async def test_an_old_cell_never_overrules_a_later_review(rt, desk):
    desk.fill("a", "bb")
    await desk.run(rt)
    desk.type_in("rt_correction", "5", "")
    first, _ = await ids(rt)
    assert (await rt.get(first)).review.verdict == "5"
    await rt.review(first, verdict="6")
    await desk.run(rt)
    await rt.review(first, verdict="7")
    desk.type_in("rt_correction", "6", "8")
    assert (await desk.run(rt)).warnings == []
    assert shown(desk.rows()) == [("7", "corrected", "7"), ("8", "corrected", "8")]


async def test_reviews_from_python_reach_the_output_without_another_batch(rt, desk):
    desk.fill("a", "bb")
    await desk.run(rt)
    first, second = await ids(rt)
    await rt.review(first, verdict="6")
    await rt.rows("results")
    assert shown(desk.rows()) == [("6", "corrected", "6"), ("2", "", "")]
    await rt.undo_review(first)
    await rt.review(second)
    await rt.close()
    assert shown(desk.rows()) == [("1", "", ""), ("2", "confirmed", "")]


async def test_a_correction_is_found_under_a_respelled_header(rt, desk):
    desk.fill("a")
    await desk.run(rt)
    desk.type_in("rt_correction", "5")
    desk.out.write_text(desk.out.read_text().replace("rt_correction", " RT Correction"))
    assert shown(await rt.rows("results")) == [("5", "corrected", "5")]


async def test_fields_are_corrected_one_by_one(open_rt, desk):
    reply = fills(patients=PATIENTS, country=COUNTRY)
    rt = await open_rt(Panel(ann=reply, bob=reply, cy=reply))
    desk.fill(["One", PAPER], ["Two", PAPER], header=["task", "abstract"])
    await desk.run(rt, voting(), text_column="abstract")
    first, _ = await ids(rt)
    await rt.review(first, data={"patients": "1,200"})
    review = (await rt.review(first, data={"country": "peru"})).review
    assert (review.data, review.corrected_fields) == ({"patients": 1200, "country": "Peru"}, ["patients"])
    for wrong, cause in [({"patients": "many"}, "takes: integer"), ({"patient": 1}, "Did you mean 'patients'")]:
        with refused("invalid_input", cause):
            await rt.review(first, data=wrong)
    desk.type_in("rt_correction", "", "Patients = not reported; country: Chile")
    for _ in range(2):
        assert (await desk.run(rt, voting(), text_column="abstract")).warnings == []
    columns = ["patients", "patients.quote", "country", "country.votes", "rt_correction"]
    assert [[row[name] for name in columns] for row in desk.rows()] == [
        ["1200", "", "Peru", "3 of 3", '{"patients": 1200}'],
        ["", "", "Chile", "", '{"patients": null, "country": "Chile"}'],
    ]
    desk.type_in("country", "Bolivia", "Chile")
    assert "backup" in (await desk.run(rt, voting(), text_column="abstract")).warnings[0]


async def test_corrections_are_read_as_people_type_them(open_rt, desk):
    reply = fills(patients=PATIENTS, country=COUNTRY, start=None)
    rt = await open_rt(Panel(ann=reply, bob=reply, cy=reply))
    start = {"type": ["string", "null"], "format": "date"}
    table = voting(output_schema=SCHEMA | {"properties": SCHEMA["properties"] | {"start": start}})
    typed = {
        "country = Chile, Patients = 1,200": ("1200", "Chile", "corrected"),
        "country = Korea, South: Seoul": ("120", "Korea, South: Seoul", "corrected"),
        'patients = "5"; country = “Chile”': ("5", "Chile", "corrected"),
        "Ok.": ("120", "Peru", "confirmed"),
        "start = 04/03/2021": ("120", "Peru", ""),
    }
    desk.fill(*([f"Row {n}", PAPER] for n in range(len(typed))), header=["task", "abstract"])
    await desk.run(rt, table, text_column="abstract")
    desk.type_in("rt_correction", *typed)
    (warning,) = (await desk.run(rt, table, text_column="abstract")).warnings
    assert [(row["patients"], row["country"], row["rt_review"]) for row in desk.rows()] == list(typed.values())
    assert "which takes: a date, as in 2024-03-31." in warning


@pytest.fixture
async def split(open_rt):
    """A batch of twelve rows. The seats all differ on the first, and one dissents on the next two."""

    def dissents_below(row, position):
        return lambda request: says(position if int(task_of(request)) < row else 1)

    rt = await open_rt(Panel(ann=says(1), bob=dissents_below(1, 2), cy=dissents_below(3, 3)))
    await rt.batch([str(row) for row in range(12)], table(vote="number", routing=False, max_rounds=1), name="split")
    return rt


@pytest.mark.databases
async def test_two_reviewers_never_hold_one_row(split, monkeypatch):
    async def tasks(reviewer, limit, **more):
        queue = await split.to_review("split", order="least_sure", limit=limit, reviewer=reviewer, **more)
        return [run.task for run in queue.runs]

    assert await tasks("ada", 1) == await tasks("ada", 1) == ["0"]
    assert sorted(await tasks("bo", 2)) == ["1", "2"]
    assert sorted(await tasks("ada", 100, skip=(await ids(split, "split"))[:1]), key=int) == [*map(str, range(3, 12))]
    monkeypatch.setattr(reviews, "OFFER_SECONDS", 0)
    assert await tasks("cy", 5) == await tasks("di", 5) == ["0"]


async def test_a_random_sample_takes_in_the_hard_rows_that_it_reaches(split):
    shuffle = [run.id for run in (await split.to_review("split", limit=12)).runs]
    assert shuffle != await ids(split, "split")
    hard = [run.id for run in (await split.to_review("split", order="least_sure", limit=3)).runs]
    assert [(await split.review(run_id)).review.picked for run_id in hard] == ["least_sure"] * 3
    size = sorted(map(shuffle.index, hard))[1]
    for run in (await split.to_review("split", limit=size)).runs:
        await split.review(run.id)
    queue = await split.to_review("split", limit=0)
    sample = {run.id for run in await split.runs() if run.review and run.review.picked == "random"}
    assert (sample, len(sample) > size) == (set(shuffle[: len(sample)]), True)
    assert (queue.reviewed, queue.left) == (size + 3, 9 - size)
