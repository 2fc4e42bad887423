import json
import os
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from roundtable.cli import main
from tests.cli import apps
from tests.cli.processes import PROGRAM, Outcome, Terminal
from tests.support.openai_server import OpenAIServer
from tests.support.panel import SEATS, Panel


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in ("OPENAI_API_KEY", "COLUMNS", "LINES", "NO_COLOR", "FORCE_COLOR", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.setenv("PYTHONUTF8", "1")
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=os.pathsep)


@pytest.fixture
def cli(capsys):
    """Runs a command in this process."""

    def call(*words):
        status = main([str(word) for word in words])
        return Outcome(status, *capsys.readouterr())

    return call


@pytest.fixture
def write_table():
    def write(*lines, seats=SEATS):
        Path("t.toml").write_text("\n".join(['model = "main"', *lines, *(f'[[seats]]\nid = "{s}"' for s in seats)]))

    write()
    return write


@pytest.fixture
def equip(write_table):
    """Writes a table whose one seat, ann, has these tools, and whose answer is that seat's text."""

    def write(tools, *lines):
        write_table("routing = false", 'vote = "number"', *lines, seats=["ann"])
        with Path("t.toml").open("a") as table:
            table.write(f"\ntools = {json.dumps(tools)}\n")

    return write


@pytest.fixture
def panel(monkeypatch):
    """The model behind `--app apps.SHARED`."""
    monkeypatch.setattr(apps, "panel", Panel())
    return apps.panel


@pytest.fixture
def run(cli, panel, write_table):
    """Runs `roundtable run` in this process, on the panel."""
    return lambda task="How many?", *words: cli("run", task, "--table", "t.toml", "--app", apps.SHARED, *words)


@pytest.fixture
def script(write_table):
    """Scripts the panel of other processes, and returns the words that make `run` use it."""

    def write(**scripts):
        Path("script.json").write_text(json.dumps(scripts))
        return ["--table", "t.toml", "--app", apps.FROM_FILE]

    return write


@pytest.fixture
def server(write_table):
    """A model server, and the table `t.toml` that uses it."""
    with OpenAIServer() as server:
        write_table("routing = false", "[models.main]", 'model = "m"', f'base_url = "{server.url}"', "max_retries = 0")
        yield server


@pytest.fixture
def spawn():
    """Starts the real program, and kills it when the test ends."""
    with ExitStack() as stack:

        def start(*words, **options):
            pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            process = stack.enter_context(subprocess.Popen([PROGRAM, *words], **pipes | options))
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def terminal(spawn):
    """Starts the real program at a terminal of its own.

    It is forked with its imports done, unless it is to start `afresh` or is given other streams.
    """
    with ExitStack() as stack:

        def start(*words, columns=100, afresh=False, **streams):
            screen = stack.enter_context(closing(Terminal(columns)))
            if afresh or streams:
                screen.spawn(spawn, words, streams)
            else:
                screen.fork(words)
            return screen

        yield start
