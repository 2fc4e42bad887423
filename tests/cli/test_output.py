import logging
import os
import re

import pytest

from roundtable.cli.text import safe
from roundtable.models import ModelError
from tests.cli.apps import SHARED
from tests.cli.processes import finish
from tests.support.panel import ASK, DISPATCH, says

ODD = "[bold]:smile:[/nope] \x1b[2J\x9b1m\x07\u202e end"
SPELLED = r"[bold]:smile:[/nope] \x1b[2J\x9b1m\x07\u202e end"


def test_safe_text_keeps_scripts_emoji_and_layout():
    text = "中文 עברית\u200f 👩\u200d💻\n\tcode"
    assert safe(text) == text
    assert safe("a\r\nb\rc\udc80") == "a\nb\\rc\\udc80"


def test_text_is_data_in_every_command(cli, run, panel):
    panel.scripts |= {
        "manager": [ASK | {"question": ODD, "options": [ODD], "reason": ODD}, DISPATCH],
        "ann": says(ODD, ODD),
        "bob": ModelError(ODD),
        "chair": says(ODD, ODD),
    }
    asked = run(ODD)
    printed = [
        asked,
        cli("inbox"),
        cli("answer", asked.words("answer")[1], ODD, "--app", SHARED),
        cli("runs"),
    ]
    run_id = cli("runs", "--json").json[0]["id"]
    printed += [cli("show", run_id, "--transcript"), cli("events", run_id), cli("show", ODD)]
    for done in printed:
        assert SPELLED in done.out + done.err
        assert not re.search("[\x1b\x9b\x07\u202e]", done.out + done.err)
    as_json = cli("show", run_id, "--json")
    assert as_json.out.isascii()
    assert as_json.json["task"] == ODD


def test_a_piped_answer_keeps_its_tabs_and_long_lines(run, panel):
    text = "```make\nall:\n\techo " + "word " * 100 + "end\n```"
    panel.scripts["chair"] = says("yes", text)
    assert run().out.startswith(text + "\n")


def test_a_warning_is_printed_once_and_safely(run, panel):
    def warn(request):
        logging.getLogger("roundtable").warning("%s", ODD)
        return says(1)

    panel.scripts |= {"ann": warn, "bob": warn}
    assert run().err.count(f"Note: {SPELLED}") == 1


def test_an_ascii_stdout_loses_nothing(spawn, script):
    words = script(chair=says("yes", "好 café"))
    done = finish(spawn("run", "Hi", *words, env=os.environ | {"PYTHONIOENCODING": "ascii"}))
    assert done.status == 0
    assert done.out.startswith(r"\u597d caf\xe9")
    assert " - table t - " in done.err


@pytest.mark.parametrize("words", [["runs"], ["runs", "--json"], ["--help"]])
def test_a_closed_pipe_is_no_error(spawn, words):
    reader, writer = os.pipe()
    os.close(reader)
    process = spawn(*words, stdout=writer)
    os.close(writer)
    done = finish(process)
    assert (done.status, done.err) == (0, "")
