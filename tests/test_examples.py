"""The example scripts run."""

import json
import os
import subprocess
import sys
from pathlib import Path

import openpyxl

from tests.support.openai_server import OpenAIServer
from tests.support.panel import ASK, DISPATCH, says

EXAMPLES = Path(__file__).parent.parent / "scripts/examples"


def run_example(folder, reply, script, *arguments, typed=""):
    with OpenAIServer(reply) as server:
        model = {
            "ROUNDTABLE_MODEL": "openai-chat:any",
            "OPENAI_BASE_URL": server.url,
            "OPENAI_API_KEY": "made-up",
        }
        command = [sys.executable, EXAMPLES / script, *arguments]
        return subprocess.check_output(command, cwd=folder, env=os.environ | model, input=typed, text=True)


def test_sorting_feedback_lists_the_rows_in_dispute(tmp_path):
    def reply(request):
        return says("request" if "slow" in request.prompt and "wishes" in request.prompt else "bug")

    (tmp_path / "in.csv").write_text("id,remark\n1,It crashes.\n2,It is slow.\n")
    first, second = run_example(tmp_path, reply, "sort_feedback.py", "in.csv", "out.csv").splitlines()
    assert (first, second.endswith("bug, but designer disagrees.")) == ("2 of 2 sorted.", True)


def test_asking_documents_answers_a_shared_question_once(tmp_path):
    def reply(request):
        if "You manage a panel" in request.prompt:
            return json.dumps(DISPATCH if "The user said: 2031" in request.prompt else ASK)
        return says("It rose", '[a.txt: "rose by 12 percent"]') + "\nDISSENT: none"

    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/a.txt").write_text("Revenue rose by 12 percent.")
    (tmp_path / "q.txt").write_text("Did revenue rise?\nBy how much?\n")
    printed = run_example(tmp_path, reply, "ask_documents.py", "q.txt", "docs", "out.xlsx", typed="2031\n")
    header, *rows = openpyxl.load_workbook(tmp_path / "out.xlsx").active.values
    assert printed.count("2 rows ask") == 1
    assert [row[header.index("rt_citations")] for row in rows] == ['a.txt, line 1: "rose by 12 percent"'] * 2
    assert "rose by 12 percent" in (tmp_path / "out.html").read_text()
