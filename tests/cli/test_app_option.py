import sys
from pathlib import Path

import pytest

from tests.cli.apps import SHARED

MODULE = """
from roundtable import Roundtable
from tests.support.panel import Panel

print("Chatter.")
models = {"main": Panel()}
instance = Roundtable("own.db", models=models)

def fixed():
    return Roundtable("own.db", models=models)

def given(db):
    return Roundtable(db, models=models)

async def later(*, path):
    return Roundtable(path, models=models)

def deaf(db):
    return fixed()

def forgetful():
    pass

def broken():
    raise KeyError("TOKEN")
"""


@pytest.fixture
def run_app(cli, write_table):
    Path("mine.py").write_text(MODULE)
    Path("faulty.py").write_text("import nonesuch")
    yield lambda app, *words: cli("run", "Hi", "--table", "t.toml", "--json", "--app", app, *words)
    sys.modules.pop("mine", None)


@pytest.mark.parametrize(
    ("name", "words", "db"),
    [
        ("instance", [], "own.db"),
        ("fixed", ["--db", "./own.db"], "own.db"),
        ("given", [], ".roundtable/roundtable.db"),
        ("later", ["--db", "chosen.db"], "chosen.db"),
    ],
)
def test_an_app_is_an_instance_or_a_factory_in_the_current_folder(cli, run_app, name, words, db):
    done = run_app(f"mine:{name}", *words)
    assert done.json["status"] == "succeeded"
    assert "Chatter." in done.err
    assert cli("runs", "--db", db, "--json").json == [done.json]


@pytest.mark.parametrize("name", ["instance", "fixed", "deaf"])
def test_a_database_that_the_app_ignores_is_refused(run_app, monkeypatch, name):
    by_option = run_app(f"mine:{name}", "--db", "chosen.db")
    monkeypatch.setenv("ROUNDTABLE_DB", "chosen.db")
    by_variable = run_app(f"mine:{name}")
    assert (by_option.status, by_variable.status) == (2, 2)
    assert "--db names chosen.db" in by_option.err
    assert "ROUNDTABLE_DB names chosen.db" in by_variable.err
    assert not list(Path().glob("*.db"))


@pytest.mark.parametrize(
    ("app", "says"),
    [
        ("mine", "module:factory"),
        ("absent:make", "No module named 'absent'"),
        ("faulty:make", "faulty.py, line 1"),
        ("mine:givn", "Did you mean 'given'?"),
        ("mine:models", "gave dict"),
        ("mine:forgetful", "gave NoneType"),
        ("mine:broken", "KeyError: 'TOKEN'"),
    ],
)
def test_a_bad_app_is_explained(run_app, app, says):
    done = run_app(app)
    assert done.status == 2
    assert says in done.json["error"]["message"]
    assert "Traceback" not in done.err


@pytest.mark.parametrize(
    ("table", "seat", "keyword"),
    [
        ("t.toml", "", "models"),
        ("t.toml", 'tools = ["look_up"]', "tools"),
        ("t.toml", 'agent = "helper"', "agents"),
        ("screening", "", "flows"),
    ],
)
def test_an_unknown_name_points_to_the_app(cli, panel, table, seat, keyword):
    Path("in.csv").write_text("task\nHi\n")
    Path("t.toml").write_text(f'model = "main"\n[[seats]]\nid = "ann"\n{seat}')
    for words in (["run", "Hi"], ["batch", "in.csv", "--name", "trial", "--dry-run"]):
        done = cli(*words, "--table", table, *(["--app", SHARED] if seat else []))
        assert (done.status, f"Roundtable({keyword}=...), and to a command with --app." in done.err) == (2, True)
