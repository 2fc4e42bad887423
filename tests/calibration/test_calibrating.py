"""From a batch and its labels to a calibration, and on to the next batch."""

import json
import subprocess
import sys

import pandas as pd
import pytest

from roundtable.workflow.right_answers import verdict_in
from tests.support.fields import fills
from tests.support.fields import voting as voting_on_fields
from tests.support.panel import Panel, refused, says, table
from tests.support.voters import CHOICES, SKILLS, fitted, number_in, pilot, rows, truth, vote, voters, voting


async def test_a_pilot_with_labels_as_people_type_them(open_rt):
    typed = rows(range(60))
    for row, spelling in zip(typed, [str.lower, " ({}) ".format, "{}.".format, "**{}**".format], strict=False):
        row["gold"] = spelling(row["gold"])
    typed += [{"task": "Row 60?", "gold": " "}, {"task": "Row 61?", "gold": None}, {"task": "Row 62?", "gold": "Z"}]
    rt = await open_rt(panel := voters())
    await rt.batch(typed, voting(), name="pilot")
    calls = len(panel.requests)
    calibration = await rt.calibrate("pilot", expected_column="Gold", accuracy=0.8)
    assert len(panel.requests) == calls
    assert calibration.weights == fitted(pilot(range(60))).weights
    assert "rows accepted; with 90% confidence at least 80% of those are right." in calibration.findings[0]
    assert "1 row cannot be read as one of A, B, C, D: row 63 (“Z”). They are left out." in str(calibration)

    summary = await rt.batch(rows(range(100, 130)), voting(), name="all", calibration=calibration)
    found = await rt.rows("all")
    threshold = calibration.acceptance.threshold
    assert [row["rt_review"] for row in found] == [
        "accepted" if row["rt_confidence"] >= threshold else "needed" for row in found
    ]
    assert (summary.accepted + summary.to_review, summary.warnings) == (30, [])
    least_sure = [run.result.confidence for run in (await rt.to_review("all", order="least_sure")).runs]
    assert least_sure == sorted(row["rt_confidence"] for row in found)[:10]
    report = await rt.report("all", format="markdown")
    assert f"{summary.accepted} of 30 rows accepted; with 90% confidence at least 80% of such rows are right." in report
    assert "Calibration" not in await rt.report("pilot", format="markdown")

    too_much = await rt.calibrate("pilot", expected_column="gold", accuracy=0.99)
    assert (too_much.acceptance.threshold, too_much.weights) == (None, calibration.weights)
    assert f"About {too_much.acceptance.labels_needed:,} more labels would be needed" in too_much.findings[0]


async def test_adding_a_calibration_to_a_batch_pays_only_for_chairs_with_a_new_verdict(open_rt):
    rt = await open_rt(panel := voters())
    await rt.batch(rows(range(10)), voting(), name="all")
    before = await rt.rows("all")
    panel.requests.clear()
    await rt.batch(rows(range(10)), voting(), name="all", calibration=fitted(pilot(range(100))), on_change="rerun")
    changed = [old["rt_verdict"] != new["rt_verdict"] for old, new in zip(before, await rt.rows("all"), strict=True)]
    assert panel.calls == {"chair": sum(changed)}


async def test_a_batch_whose_agreement_has_drifted_is_warned_of(open_rt):
    rt = await open_rt(voters(dict.fromkeys(SKILLS, 1)))
    summary = await rt.batch(rows(range(20)), voting(calibration=fitted(pilot(range(100)))), name="all")
    assert "drifted from the calibration's pilot: the seats all agree on 100% of these rows" in summary.warnings[0]
    assert "The promised accuracy may not hold." in await rt.report("all")


async def test_what_cannot_be_calibrated_is_refused_with_its_cause(open_rt):
    rt = await open_rt(Panel())
    given = [{"task": f"Row {n}?", "gold": "1.0", "few": "1" if n < 3 else "", "notes": "fine"} for n in range(10)]
    await rt.batch(given, table(["ann"], vote="number", routing=False), name="pilot")
    await rt.batch(given[:1], table(["ann"], routing=False), name="prose")
    assert (await rt.calibrate("pilot", expected_column="gold")).measured.accuracy == 1
    for code, cause, name, options in [
        ("too_few_labels", "3 of 10 rows labelled in 'few'", "pilot", {"expected_column": "few"}),
        ("too_few_labels", "0 of 10 rows reviewed", "pilot", {}),
        ("unreadable_labels", r"as a number: row 1 \(“fine”\)", "pilot", {"expected_column": "notes"}),
        ("invalid_input", "Did you mean 'gold'", "pilot", {"expected_column": "golt"}),
        ("invalid_input", "the batch's own results", "pilot", {"expected_column": "rt_verdict"}),
        ("invalid_input", "such as 0.9 for 90%", "pilot", {"accuracy": 95}),
        ("invalid_input", "risk must be a share", "pilot", {"risk": float("nan")}),
        ("invalid_input", "a list of choices", "pilot", {"recall": {"1": 0.9}}),
        ("invalid_input", "has no `vote`", "prose", {"expected_column": "gold"}),
        ("not_found", "Did you mean 'pilot'", "pilto", {}),
    ]:
        with refused(code, cause):
            await rt.calibrate(name, **options)


async def test_only_reviews_of_a_random_sample_support_a_guarantee(open_rt):
    rt = await open_rt(Panel())
    sure = table(["ann"], vote="number", routing=False)

    async def reviewed(name, order, limit):
        await rt.batch([f"Row {number}?" for number in range(14)], sure, name=name)
        for run in (await rt.to_review(name, order=order, limit=limit)).runs:
            await rt.review(run.id)
        return await rt.calibrate(name, accuracy=0.8)

    assert (await reviewed("sample", "random", 12)).acceptance.share == 1
    chosen = await reviewed("chosen", "least_sure", 12)
    assert (chosen.measured.labels, chosen.acceptance.threshold) == (12, None)
    assert "only a random sample supports a guarantee" in chosen.findings[0]
    assert (await reviewed("chosen", "least_sure", 2)).acceptance.share == 1


async def test_a_pilot_that_spared_seats_binds_later_runs_to_its_way(open_rt):
    rt = await open_rt(voters())
    await rt.batch(rows(range(15)), voting(stop_when_sure=True), name="pilot")
    calibration = await rt.calibrate("pilot", expected_column="gold")
    again = (await rt.run(voting(stop_when_sure=True, calibration=calibration), "Row 3?")).result
    (before,) = [run for run in await rt.runs(batch="pilot") if run.task == "Row 3?"]
    assert (again.tally.spared, again.confidence > 0) == (before.result.tally.spared, True)
    with refused("invalid_table", "it had `stop_when_sure`"):
        await rt.run(voting(calibration=calibration), "Row 3?")
    await rt.batch(rows(range(10)), voting(stop_when_sure=True, calibration=fitted(pilot(range(300)))), name="later")
    with refused("invalid_input", "Run the labelled rows without stop_when_sure"):
        await rt.calibrate("later", expected_column="gold")


async def test_rows_of_an_earlier_table_are_left_out(open_rt):
    rt = await open_rt(Panel())
    given = [{"task": f"Row {number}?", "gold": 1} for number in range(12)]
    await rt.batch(given, table(["bob"], vote="number", routing=False), name="pilot", limit=2)
    await rt.batch(given, table(["ann"], vote="number", routing=False), name="pilot", on_change="keep")
    calibration = await rt.calibrate("pilot", expected_column="gold")
    assert (calibration.measured.labels, list(calibration.panel.seats)) == (10, ["ann"])
    assert calibration.findings[-1] == "Left out, as made by an earlier table or model: 2 rows."


async def test_each_field_gets_its_own_weights_and_confidence(open_rt):
    # Only cy can count, and only cy cannot read a map.
    counting = {"ann": 0.4, "bob": 0.4, "cy": 1}
    reading = {"ann": 1, "bob": 1, "cy": 0.3}
    properties = {"patients": {"type": "integer"}, "country": {"type": ["string", "null"]}, "notes": {"type": "string"}}
    schema = {"type": "object", "properties": properties | {"drugs": {"type": "array", "items": {"type": "string"}}}}

    def reply(request):
        number = number_in(request)
        patients = CHOICES.index(vote(number, request.agent_id, counting))
        country = vote(number, request.agent_id, reading)
        drugs = ["b", "a"] if request.agent_id == "ann" else ["a", "b"]
        return fills(patients=patients, country=None if country == "A" else country, drugs=drugs, notes="None")

    def labelled(number):
        patients = CHOICES.index(truth(number))
        country = None if truth(number) == "A" else truth(number)
        whole = json.dumps({"patients": patients, "country": country, "drugs": ["a", "b"]})
        typed = {"gold_patients": f"{patients}.0", "Gold Country": country or "n/a", "gold.drugs": "A; b"}
        return {"task": f"Row {number}?", "whole": whole, **typed}

    rt = await open_rt(Panel(chair="So it is.", **dict.fromkeys(counting, reply)))
    plain = voting_on_fields(output_schema=schema, max_rounds=1)
    await rt.batch(list(map(labelled, range(40))), plain, name="pilot")
    calibration = await rt.calibrate("pilot", expected_column="gold", accuracy=0.8)
    assert calibration == await rt.calibrate("pilot", expected_column="whole", accuracy=0.8)
    assert calibration.findings[-1].endswith("the guarantee covers them: notes.")
    with refused("invalid_input", "the batch's own results"):
        await rt.calibrate("pilot", expected_column="patients")

    outvoted = next(n for n in range(40, 99) if truth(n) not in (vote(n, "ann", counting), vote(n, "bob", counting)))
    weighed = voting_on_fields(output_schema=schema, max_rounds=1, calibration=calibration, stop_when_sure=True)
    result = (await rt.run(weighed.model_copy(update={"stop_when_sure": False}), f"Row {outvoted}?")).result
    patients = result.fields["patients"]
    assert result.data["patients"] == patients.value == CHOICES.index(truth(outvoted))
    assert next(iter(patients.tally.positions.values())) == ["cy"]
    assert result.fields["notes"].confidence is None
    assert 0.3 < result.confidence <= patients.confidence < result.fields["drugs"].confidence
    assert "On patients, the calibration's weights favour a value that has fewer votes" in result.warnings[0]
    assert (await rt.run(weighed, f"Row {outvoted}?")).result.data["patients"] == patients.value


async def test_corrected_fields_are_labels(open_rt):
    rt = await open_rt(Panel(ann=fills(patients=120, country=None)))
    await rt.batch([f"Row {number}?" for number in range(10)], voting_on_fields(seats=["ann"]), name="pilot")
    for number, run in enumerate(await rt.runs()):
        await rt.review(run.id, data={"country": "Peru"} if number < 4 else None)
    measured = (await rt.calibrate("pilot")).measured
    assert (measured.accuracy, measured.curve[-1].accuracy) == (0.8, 0.6)


async def test_a_data_frame_with_gaps_gives_whole_numbers_as_fractions(open_rt):
    rt = await open_rt(Panel())
    frame = pd.DataFrame({"task": [f"Row {number}?" for number in range(11)], "gold": [1] * 9 + [2, None]})
    await rt.batch(frame, table(["ann"], vote=[1, 2], routing=False), name="pilot")
    measured = (await rt.calibrate("pilot", expected_column="gold")).measured
    assert (measured.labels, measured.recall) == (10, {"1": 1, "2": 0})


async def test_a_debate_is_calibrated_with_its_blind_votes(open_rt):
    def giving_in(request):
        return says(vote(number_in(request), request.agent_id if request.round == 1 else "ann"))

    rt = await open_rt(Panel(chair="So it is.", ann=giving_in, eve=giving_in))
    debate = voting(seats=["ann", "eve"], mode="debate", max_rounds=2)
    await rt.batch(rows(range(30)), debate, name="pilot")
    calibration = await rt.calibrate("pilot", expected_column="gold")
    await rt.batch(rows(range(30, 40)), debate, name="all", calibration=calibration)
    for number, row in enumerate(await rt.rows("all"), start=30):
        assert (row["rt_agreement"], row["rt_confidence"] > 0.5) == (1, vote(number, "ann") == vote(number, "eve"))


def test_applying_a_calibration_needs_no_numpy():
    code = "import sys, roundtable.api; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


async def test_calibrations_reports_and_reviews_read_a_label_alike(open_rt):
    rt = await open_rt(Panel(ann=says("yes")))
    labels = [True, "Y", "TRUE", 1, "1.0", "yes", False, "n", 0, "No.", float("nan"), "2"]
    given = [{"task": f"Row {number}?", "gold": label} for number, label in enumerate(labels)]
    await rt.batch(given, table(["ann"], vote=["no", "yes"], routing=False), name="pilot")
    measured = (await rt.calibrate("pilot", expected_column="gold")).measured
    assert (measured.labels, measured.plain_accuracy) == (10, 0.6)
    assert "| The panel | 6/10 |" in await rt.report("pilot", format="markdown", expected_column="gold")
    run_id = (await rt.rows("pilot"))[0]["rt_run_id"]
    for label, verdict in [("N", "no"), (True, "yes"), (pd.Series([0])[0], "no")]:
        assert (await rt.review(run_id, verdict=label)).review.verdict == verdict


@pytest.mark.parametrize(
    ("text", "choices", "verdict"),
    [
        ("2.0", ["1", "2"], "2"),
        ("yes", ["1", "0"], "1"),
        ("y", ["yes", "no", "maybe"], "yes"),
        ("1", ["yes", "no", "maybe"], None),
        ("yes", ["0", "1", "2"], None),
        ("1", ["include", "exclude"], None),
    ],
)
def test_a_short_label_counts_only_where_it_has_one_meaning(text, choices, verdict):
    assert verdict_in(text, choices) == verdict


async def test_one_column_may_name_its_fields_as_a_correction_does(open_rt):
    rt = await open_rt(Panel(ann=fills(patients=120, country=None)))
    given = [{"task": f"Row {number}?", "gold": "Patients = 120; country: Peru"} for number in range(10)]
    await rt.batch(given, voting_on_fields(seats=["ann"]), name="pilot")
    assert (await rt.calibrate("pilot", expected_column="gold")).measured.plain_accuracy == 0.5


async def test_corrections_without_confirmations_teach_no_weights(open_rt):
    rt = await open_rt(Panel())
    await rt.batch([f"Row {number}?" for number in range(14)], table(["ann"], vote="number", routing=False), name="p")
    runs = await rt.runs()
    for run in runs[:10]:
        await rt.review(run.id, verdict=7)
    with refused("too_few_labels", "picked them for being wrong: 10 reviews"):
        await rt.calibrate("p")
    for run in runs[10:13]:
        await rt.review(run.id)
    assert (await rt.calibrate("p")).measured.labels == 13
