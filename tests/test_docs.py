"""The manual's examples run, and its links lead somewhere."""

import asyncio
import json
import re
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path
from pkgutil import resolve_name

import pytest

import roundtable
from roundtable import Table, client, models, server, testing
from scripts.manual_navigation import navigation
from tests.support.fields import PATIENTS, fills
from tests.support.openai_server import OpenAIServer, Text
from tests.support.panel import ASK, DISPATCH, Panel, prompt, table
from tests.support.server_thread import server_in_thread

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(language):
    return [
        pytest.param(code, id=f"{page.stem}-{number}")
        for page in PAGES
        if page.stem != "tutorial"  # It has tests of its own.
        for number, code in enumerate(re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL), 1)
    ]


def reply(request):
    if "You manage a panel" in request.prompt:
        may_ask = '"decision": "clarification"' in request.prompt and "The user said" not in request.prompt
        return json.dumps(ASK if may_ask else DISPATCH)
    if "Fill in the fields" in request.prompt:
        return json.dumps(fills(patients=PATIENTS, country=None))
    if '"order"' in json.dumps(request.body.get("tools")) and request.body["messages"][-1]["role"] == "user":
        return Text(tool_calls=[("stock", {"item": "paper"}), ("order", {"item": "paper", "count": 7})])
    return 'It rose [report.txt: "by 12 percent"].\nANSWER: yes\nDISSENT: none\nDATA: {"weeks": 3}'


@pytest.mark.parametrize("code", examples("python"))
def test_a_python_example_runs(code, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__", "input": lambda question: "2025"}
    with OpenAIServer(reply) as provider, ExitStack() as stack:
        monkeypatch.setenv("ROUNDTABLE_MODEL", "openai-chat:any")
        monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
        monkeypatch.setenv("OPENAI_API_KEY", "made-up")
        if "RemoteRoundtable" in code or "ROUNDTABLE_URL" in code:
            url, key = stack.enter_context(server_in_thread(tmp_path / "served.db", Panel()))
            monkeypatch.setenv("ROUNDTABLE_URL", url)
            monkeypatch.setenv("ROUNDTABLE_API_KEY", key)
        exec(code, names)
        if "make" in names:  # A factory for --app.
            print(asyncio.run(run_app(names["make"]("runs.db"))))
    assert "assert" in code or capsys.readouterr().out.strip()


async def run_app(rt):
    async with rt:
        return (await rt.run("default", "The sky?", model="mine")).result.answer


@pytest.mark.skipif(not shutil.which("node"), reason="Install Node.js.")
def test_the_frontend_example_answers_questions_and_shows_the_seats(tmp_path):
    code = "".join(re.findall(r"```js\n(.*?)```", (ROOT / "docs/frontend.md").read_text(), re.DOTALL))
    panel = Panel(manager=lambda request: DISPATCH if "The user said: 2025" in prompt(request) else ASK)
    with server_in_thread(tmp_path / "served.db", panel, table(["ann"], name="panel")) as (url, key):
        yours = f'const server = "{url}", token = "{key}", show = console.log, askUser = async () => "2025";'
        done = subprocess.run(["node", "--input-type=module"], input=yours + code, capture_output=True, text=True)
    assert done.stdout.splitlines() == ["All in all.", "ann: ann thinks so.", "All in all."], done.stderr


@pytest.mark.parametrize("text", examples("toml"))
def test_a_table_example_loads(text, tmp_path):
    (tmp_path / "table.toml").write_text(text)
    assert Table.load(tmp_path / "table.toml").seats


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_page_has_one_row_in_the_index_and_so_in_the_sites_navigation():
    sections = navigation((ROOT / "docs/index.md").read_text())
    assert [title for section in sections for title in section][1:] == [
        "Tutorial",
        "How-to",
        "Reference",
        "Explanation",
    ]
    assert sorted(re.findall(r"[\w-]+\.md", json.dumps(sections))) == sorted(page.name for page in PAGES[1:])


def test_the_signatures_are_those_of_the_public_names():
    modules = [roundtable, client, models, server, testing]
    listed = re.findall(r"^::: (.*)", (ROOT / "docs/signatures.md").read_text(), re.MULTILINE)
    public = {getattr(module, name) for module in modules for name in module.__all__}
    assert {resolve_name(name) for name in listed} == public


def test_every_key_of_a_table_is_documented():
    manual = (ROOT / "docs/tables.md").read_text()
    assert [key for key in Table.model_fields if not re.search(rf"`\[?{key}\]?`", manual)] == []
