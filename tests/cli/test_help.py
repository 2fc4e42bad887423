"""The help, and the page that repeats it. Run this module to write the page's reference anew."""

import io
import re
import subprocess
import sys
from pathlib import Path

import pytest
from rich.console import Console

from roundtable.cli.app import app
from tests.pins.commands import names_in

PAGE = Path(__file__).parents[2] / "docs" / "command-line.md"
MARK = "-->\n"
PROVIDERS = {"pydantic_ai", "openai", "xllamacpp"}


def reference():
    sections = []
    for name in names_in(app):
        console = Console(file=io.StringIO(), width=100, force_terminal=False)
        app.help_print(name.split(), console=console)
        text = re.sub(r" +\n", "\n", console.file.getvalue()).strip()
        sections.append(f"\n### {name}\n\n```text\n{text}\n```\n")
    return "".join(sections)


def imports_of(*words):
    command = [sys.executable, "-X", "importtime", "-m", "roundtable", *words]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return set(re.findall(r"\| +(\w+)", done.stderr))


def test_the_page_has_the_current_help():
    assert PAGE.read_text().partition(MARK)[2] == reference(), "run: python -m tests.cli.test_help"


def test_the_app_on_the_page_works(cli):
    page = PAGE.read_text()
    Path("myapp.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    done = cli("run", "Which colour?", "--app", "myapp:make", "--model", "mine", "--json")
    assert done.json["result"]["verdict"] == "blue"


def test_help_imports_no_provider_and_no_database_library():
    imported = imports_of("--help")
    assert "cyclopts" in imported
    assert not imported & {*PROVIDERS, "sqlalchemy"}


def test_show_imports_no_provider_even_for_a_run_that_used_one(cli, server):
    run = cli("run", "Hi", "--table", "t.toml", "--json").json
    imported = imports_of("show", run["id"], "--transcript")
    assert "sqlalchemy" in imported
    assert not imported & PROVIDERS


@pytest.mark.parametrize(("words", "shown"), [([], "inbox"), (["run", "-h"], "--table"), (["--version"], ".")])
def test_help_and_version_go_to_stdout(cli, words, shown):
    done = cli(*words)
    assert (done.status, done.err) == (0, "")
    assert shown in done.out


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text().partition(MARK)[0] + MARK + reference())
