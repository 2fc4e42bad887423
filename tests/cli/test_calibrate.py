"""From a pilot to the rows that need a review, by the commands that each step suggests."""

import json
from pathlib import Path

from roundtable import Calibration
from tests.cli import apps
from tests.support.fields import fills
from tests.support.panel import Panel
from tests.support.voters import CHOICES, SKILLS, rows, voters


def test_each_command_names_the_next(cli, write_table, monkeypatch):
    monkeypatch.setattr(apps, "panel", voters())
    write_table("routing = false", "max_rounds = 1", f"vote = {json.dumps(CHOICES)}", seats=SKILLS)
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows(range(30)))))
    batch = ["batch", "rows.jsonl", "--table", "t.toml", "--app", apps.SHARED]
    assert (
        "calibrate pilot --expected-column gold" in cli(*batch, "--out", "pilot.csv", "--expected-column", "gold").err
    )

    unlabelled = cli("calibrate", "pilot")
    assert (unlabelled.status, "review pilot" in unlabelled.err) == (2, True)
    assert "as in include=0.95" in cli("calibrate", "pilot", "--recall", "A").err
    assert "is not a calibration" in cli("calibrate", "pilot", "--expected-column", "gold", "--out", "t.toml").err

    made = cli("calibrate", "pilot.csv", "--expected-column", "gold", "--accuracy", "0.99")
    assert made.out.startswith("Nothing can be accepted: 30 labels cannot show")
    assert "--calibration pilot.calibration.json --stop-when-sure" in made.err
    assert Calibration.load("pilot.calibration.json").accuracy == 0.99

    rest = cli(
        *batch, "--out", "all.csv", "--limit", "4", "--calibration", "pilot.calibration.json", "--stop-when-sure"
    )
    assert "0 accepted, and 4 for a person" in rest.out
    assert "review all --order least-sure --limit 4" in rest.err

    write_table("routing = false", 'vote = "text"', 'calibration = "pilot.calibration.json"', seats=SKILLS)
    checked = cli("check", "t.toml", "--app", apps.SHARED)
    assert (checked.status, "fitted on another table" in checked.err) == (2, True)


def test_fields_are_scored_against_columns_that_were_added_to_the_output(cli, write_table, monkeypatch):
    monkeypatch.setattr(apps, "panel", Panel(ann=fills(patients=120)))
    schema = 'output_schema = {type = "object", properties = {patients = {type = "integer"}}}'
    write_table("routing = false", 'vote = "fields"', schema, seats=["ann"])
    Path("rows.txt").write_text("How many?")
    batch = ["batch", "rows.txt", "--table", "t.toml", "--app", apps.SHARED, "--out", "out.jsonl"]
    assert "none for a field" in cli(*batch, "--expected-column", "gold").err
    cli(*batch)
    out = Path("out.jsonl")
    out.write_text(json.dumps(json.loads(out.read_text()) | {"gold_patients": 120}))
    assert cli(*batch, "--expected-column", "gold").status == 0
