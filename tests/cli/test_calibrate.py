"""From a pilot to the rows that need a review, by the commands that each step suggests."""

import json
from pathlib import Path

from roundtable import Calibration
from tests.cli import apps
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
