import csv
import json
from pathlib import Path

from tests.cli.apps import SHARED
from tests.support.fields import COUNTRY, PAPER, PATIENTS, fills
from tests.support.panel import says


def cells(*columns):
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
        return sorted(tuple(row[name] for name in columns) for row in csv.DictReader(file))


def press(screen, *keys):
    """Press each key once the program has asked anew."""
    for key in keys:
        asked = screen.text.count("q quit") + screen.text.count("goes back")
        screen.press(key)
        screen.expect(rf"(?s)(?:(?:q quit|goes back).*?){{{asked + 1}}}|In all")


def test_one_key_reviews_a_row_and_the_output_follows(cli, panel, write_table, terminal):
    write_table('vote = ["yes", "no"]', "routing = false", "max_rounds = 1")
    panel.scripts |= {"ann": says("yes", "It \x1b[2Jfits."), "bob": says("yes"), "cy": says("no", "Too small.")}
    Path("in.csv").write_text("task\nOne?\nTwo?\nThree?\n")
    cli("batch", "in.csv", "--table", "t.toml", "--out", "out.csv", "--app", SHARED)
    assert "needs a terminal" in cli("review", "out").err
    screen = terminal("review", "out")
    screen.expect("q quit")
    press(screen, "y", "u", "2", "c", "perhaps\n", "a", "Close call.\n", "y", "s")
    assert screen.finish() == 0
    for shown in ("cy (no): Too small.", "1 yes   2 no", "not one of: yes, no", "1 confirmed, 1 corrected, 1 skipped"):
        assert shown in screen.text
    assert "\x1b[2J" not in screen.raw
    assert cells("rt_review", "rt_verdict") == [("", "yes"), ("confirmed", "yes"), ("corrected", "no")]
    reviews = [run["review"] for run in json.loads(cli("runs", "--json").out) if run["review"]]
    assert {(review["picked"], review["note"]) for review in reviews} == {("random", None), ("random", "Close call.")}


def test_a_field_is_picked_by_its_number(cli, panel, write_table, terminal):
    fields = ["[output_schema.properties]", 'patients = { type = "integer" }', 'country = { type = "string" }']
    write_table('vote = "fields"', "routing = false", *fields)
    panel.scripts |= dict.fromkeys(["ann", "bob", "cy"], fills(patients=PATIENTS, country=COUNTRY))
    Path("in.jsonl").write_text(json.dumps({"task": "Extract.", "text": PAPER, "gold_patients": 64}))
    batch = ["batch", "in.jsonl", "--table", "t.toml", "--out", "out.csv", "--text-column", "text", "--app", SHARED]
    assert (cli(*batch, "--expected-column", "silver").status, panel.requests) == (2, [])
    cli(*batch, "--expected-column", "gold")
    assert "Accuracy by field" in Path("out.report.html").read_text()
    assert cli("report", "out", "out.csv").out == "out-against-out.html\n"
    screen = terminal("review", "out.csv", "--order", "least-sure")
    screen.expect("q quit")
    press(screen, "1", "64\n", "y")
    assert (screen.finish(), "We enrolled 120 adults" in screen.text) == (0, True)
    assert cells("patients", "country", "rt_review") == [("64", "Peru", "corrected")]
