"""`roundtable ask`, `Table.of`, and the model of a manager and a chair that name none."""

import io
import os
import sys
from pathlib import Path

import pytest

from roundtable import Roundtable, Table
from roundtable.cli.views.drafts import drafts_view
from roundtable.domain.runs import Draft
from roundtable.models import ModelError
from tests.cli import apps
from tests.support.panel import Panel, prompt, refused, says


@pytest.fixture
def ask(cli, panel):
    panel.scripts |= {"main": says(42, "Six sevens."), "main-2": says(42, "I added."), "main-3": says(41, "I guessed.")}
    return lambda *words, task="How many?": cli("ask", task, *["-m", "main"] * 3, "--app", apps.SHARED, *words)


def pipe(monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(content))))


@pytest.mark.parametrize("rounds", ["1", "2"])
def test_it_prints_the_drafts_then_the_answer_and_the_tally_and_has_no_manager(ask, panel, rounds):
    done = ask("--vote", "number", "--rounds", rounds)
    places = [
        done.out.index(text) for text in ("Six sevens.", "I added.", "I guessed.", "The answer", "42: main, main-2")
    ]
    assert (done.status, places) == (0, sorted(places))
    assert "manager" not in panel.calls
    assert "manager" not in done.out + done.err
    assert panel.calls["main-3"] == int(rounds)


def test_a_failure_names_the_model_only_if_the_seat_has_another_name(ask, panel):
    panel.scripts |= dict.fromkeys(["main", "main-2"], ModelError("It broke."))
    done = ask()
    assert {"main is absent: It broke.", "main-2 is absent: main: It broke."} <= {*done.err.splitlines()}
    assert "main: main:" not in done.out + done.err


def test_at_a_terminal_the_drafts_stand_side_by_side():
    from rich.console import Console

    console = Console(width=80, file=io.StringIO())
    console.print(*drafts_view([Draft(seat=f"[red]{n}", round=1, text=f"Draft {n}.") for n in range(3)], 80))
    titles, texts, _ = console.file.getvalue().splitlines()
    assert all(f"[red]{n}" in titles and f"Draft {n}." in texts for n in range(3))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_piped_input_is_a_source(ask, panel, monkeypatch, encoding):
    pipe(monkeypatch, "--- a/pay.py\n+++ b/pay.py\n+total = price * 2\n".encode(encoding))
    panel.scripts["chair"] = 'It doubles [stdin: "total = price * 2"].'
    Path("notes.txt").write_text("Prices are net.")
    run = ask("--json", "--source", "notes.txt", task="Review this").json
    assert [(one["source"], one["verified"]) for one in run["result"]["citations"]] == [("stdin", True)]
    assert all(text in prompt(panel.of("main")[0]) for text in ("total = price * 2", "Prices are net."))


def test_an_empty_pipe_is_no_source(ask, monkeypatch):
    pipe(monkeypatch, b"")
    assert ask("--json").json["result"]["warnings"] == []


def test_it_says_when_a_program_piped_nothing_in(ask, monkeypatch):
    reading, writing = os.pipe()
    os.close(writing)
    for source, is_said in ((reading, True), (os.open(os.devnull, os.O_RDONLY), False)):
        with os.fdopen(source) as stdin:
            monkeypatch.setattr(sys, "stdin", stdin)
            done = ask()
        assert (done.status, "The piped input is empty" in done.err) == (0, is_said)


def test_a_saved_table_is_the_same_panel_and_replaces_nothing_else(ask):
    for _ in range(2):
        assert ask("--vote", 'yes,no "really"', "--save", "panel.toml").status == 0
    assert Table.load("panel.toml") == Table.of("main", "main", "main", vote=["yes", 'no "really"'])
    done = ask("--save", "panel.toml")
    assert (done.status, "already exists" in done.err) == (1, True)


@pytest.mark.parametrize("words", [[], ["-m", " "], ["-m", "main", "--vote", "fields"], ["-m", "main", "--vote", "a,"]])
def test_bad_input_is_refused(cli, words):
    assert cli("ask", "Why?", *words).status == 2


def test_seats_are_named_after_their_models():
    table = Table.of("openai:gpt-6", "azure:GPT-6", "openrouter:meta/llama:free", "chair", chair="local")
    assert [seat.id for seat in table.seats] == ["gpt-6", "GPT-6-2", "llama-free", "chair-2"]
    assert (table.chair.model, Table.of("a", "b").chair.model) == ("local", "a")
    with refused("invalid_table"):
        Table.of(["a", "b"])


async def test_the_manager_and_the_chair_use_the_first_seats_model_and_say_so(db, monkeypatch):
    first, second = Panel(), Panel()
    table = Table(max_rounds=1, seats=[{"id": "ann", "model": "first"}, {"id": "bob", "model": "second"}])
    async with Roundtable(db, models={"first": first, "second": second}) as rt:
        run = await rt.run(table, "Why?")
        assert (set(first.calls), set(second.calls)) == ({"manager", "ann", "chair"}, {"bob"})
        assert "the first seat's is used: first" in run.result.warnings[0]
        monkeypatch.setenv("ROUNDTABLE_MODEL", "second")
        run = await rt.run(table, "Why?")
        assert (run.model, run.result.warnings) == ("second", [])
