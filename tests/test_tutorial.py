"""The tutorial and the README's example work as they are typed, and print what the pages show."""

import io
import re
import shlex
import shutil
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import openpyxl
import pytest

from roundtable.cli import main

ROOT = Path(__file__).parent.parent
TUTORIAL = (ROOT / "docs/tutorial.md").read_text()
FOLDER = ROOT / "scripts/examples/tutorial"
ID = "[0-9a-f]{20}"


@pytest.fixture(autouse=True)
def _copy_of_the_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FOLDER, tmp_path / "tutorial"))
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO()))
    yield
    sys.modules.pop("practice", None)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


def printed_by(command):
    program, *words = shlex.split(command)
    assert program == "roundtable"
    with redirect_stdout(io.StringIO()) as screen, redirect_stderr(screen):
        main(words)
    return re.sub(r"\S+ -m roundtable", "roundtable", screen.getvalue())


def type_commands(page):
    """Runs the page's console blocks in order. An id that the page shows stands for the one that was printed there."""
    ids = {}
    assert blocks(page, "console")
    for block in blocks(page, "console"):
        command, shown = block.replace("\\\n", "").removeprefix("$ ").split("\n", 1)
        printed = printed_by(re.sub(ID, lambda found: ids[found[0]], command))
        pattern = ".*".join(re.escape(part) for part in re.split(r"\.\.\.\n?", shown))
        found = re.fullmatch(re.sub(ID, f"({ID})", pattern), printed, re.DOTALL)
        assert found, printed
        ids.update(zip(re.findall(ID, shown), found.groups(), strict=True))


def test_the_readmes_command_prints_what_it_shows():
    type_commands((ROOT / "README.md").read_text())


def test_the_commands_print_what_the_tutorial_shows_and_make_its_sheet():
    type_commands(TUTORIAL)

    lines = re.findall(r"^\| (paper.*)\|$", TUTORIAL, re.MULTILINE)
    header, *shown = [[cell.strip() for cell in line.split("|")] for line in lines]
    titles, *rows = openpyxl.load_workbook("trials.xlsx").active.rows
    columns = [[title.value for title in titles].index(name) for name in header]
    cells = [[row[column] for column in columns] for row in rows]
    assert [[str(cell.value or "") for cell in row] for row in cells] == shown
    assert [cell.value for row in cells for cell in row if cell.fill.fill_type] == [85, "Canada"]


def test_the_script_asks_only_the_first_time(capsys):
    [script] = blocks(TUTORIAL, "python")
    [shown] = blocks(TUTORIAL, "text")
    answers = ["Just one."]
    for _ in range(2):
        exec(script, {"input": lambda question: answers.pop()})
        assert (capsys.readouterr().out, answers) == (shown, [])


def test_the_tables_shown_are_the_folders_files():
    assert blocks(TUTORIAL, "toml") == [(FOLDER / name).read_text() for name in ("team.toml", "trials.toml")]
