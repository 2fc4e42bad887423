"""Hashes that d7e6da5 computed. Stored data is found by them, so if one moves, users pay again or get a conflict.

Never refresh one. Each table brings its own prompts, so that a change to the bundled ones moves nothing here.
"""

import asyncio
import gzip
import hashlib
import json
from pathlib import Path

import pytest

from roundtable import Table
from roundtable.batch.rules import rules_of
from roundtable.runtime import snapshots
from roundtable.workflow import state
from roundtable.workflow.prompts import prompt_texts
from tests.kept.make import PAYS, bank
from tests.support.panel import ASK, Panel, call, says, table, until, using

RELEASED_PROMPTS = json.loads(gzip.decompress((Path(__file__).with_name("d7e6da5") / "prompts.json.gz").read_bytes()))
SCHEMA = {"type": "object", "properties": {"legs": {"type": "integer"}}, "required": ["legs"]}


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    """`long` and `short` have the release's prompts, and `own` has one line for each."""
    monkeypatch.chdir(tmp_path)
    Path("report.md").write_bytes("# Revenue\n\nRevenue rose by 12 percent in Zürich.\n".encode())
    for folder in ("long", "short", "own"):
        Path(folder).mkdir()
    for name, text in RELEASED_PROMPTS.items():
        if not name.startswith("short/"):
            Path("long", name).write_text(text)
            Path("short", name).write_text(RELEASED_PROMPTS.get(f"short/{name}", text))
            Path("own", name).write_text(f"{name}: " + ("{{ agent.id }}" if "_system" in name else "{{ task }}"))


@pytest.fixture(autouse=True)
def _released_workflow(monkeypatch):
    """A snapshot holds the workflow's version and every template, so these are the release's too."""

    def released_texts(**which):
        return {name: text for name, text in prompt_texts(**which).items() if name in RELEASED_PROMPTS}

    monkeypatch.setattr(state, "WORKFLOW_VERSION", 1)
    monkeypatch.setattr(snapshots, "prompt_texts", released_texts)


def minimal(**fields):
    return Table(model="main", seats=[{"id": "ann"}], **fields)


def loaded(**fields):
    """Every key that the release knows is set, and not to its default."""
    return Table(
        name="loaded",
        description="Zoë's table",
        mode="debate",
        model="main",
        max_rounds=2,
        vote=["yes", "no"],
        clarify=False,
        max_clarifications=1,
        routing=False,
        seat_timeout_seconds=60,
        pause_timeout_seconds=600.5,
        on_pause_timeout="assume",
        run_timeout_seconds=900,
        reasoning_effort="low",
        schema_repair_enabled=False,
        output_schema=SCHEMA,
        write_policy="confirm_all",
        max_tool_calls=5,
        max_tool_result_chars=1000,
        tool_timeout_seconds=30,
        max_cost_usd=2.5,
        max_total_tokens=100_000,
        models={
            "main": {"price": {"input": 1, "output": 2.5}, "fallback": "spare", "settings": {"max_tokens": 100}},
            "spare": {
                "model": "openai-chat:spare",
                "base_url": "https://models.example/v1",
                "api_key_env": "SPARE_KEY",
                "max_concurrency": 2,
                "requests_per_minute": 30,
                "max_retries": 1,
                "context_tokens": 8000,
                "price": {"input": 0.1, "output": 0.2},
            },
        },
        mcp={
            "files": {"command": "files", "args": ["-v"], "cwd": "here", "env": {"A": "b"}, "pass_env": ["C"]},
            "crm": {"url": "https://crm.example/mcp", "api_key_env": "CRM", "risk": "read", "risks": {"add": "write"}},
        },
        web={"search": "searxng", "search_url": "https://s.example", "api_key_env": "S", "allow_hosts": ["wiki"]},
        code={"command": ["coder", "-q"], "pass_env": ["D"], "timeout_seconds": 60, "write_policy": "allow"},
        manager={"id": "lead", "model": "spare", "instructions": "Lead."},
        chair={"id": "scribe", "model": "spare", "instructions": "Be brief."},
        seats=[
            {"id": "ann", "model": "spare", "instructions": "Count.", "description": "Counts.", "tools": ["pay"]},
            {"id": "team", "table": table(["x", "y"], model=None, mode="council", **fields)},
        ],
        **fields,
    )


def request_hashes(sql):
    """The hash of each request to a model, by its journal key."""
    rows = sql("SELECT key, data ->> 'request' FROM rt_journal ORDER BY run_pk, key")
    return [(key, request) for key, request in rows if request]


@pytest.mark.parametrize(
    ("make_table", "expected"),
    [(minimal, "e5db9c8c5fe6bc788f4571452dd1080e"), (loaded, "a2bf6f391dce1b81762b9de661743050")],
)
async def test_the_hash_of_a_table(open_rt, sql, make_table, expected):
    await (await open_rt(drive=False)).start(make_table(prompts_dir="own"), "How many?")
    assert sql("SELECT snapshot FROM rt_runs") == [(expected,)]


@pytest.mark.parametrize(
    ("make_table", "options", "expected"),
    [
        (minimal, {}, "66c0fabe8df5c51b6cc8988fce01a1d3"),
        (loaded, {}, "8849e384c9a19b9469766c53f7fed257"),
        (lambda: "solver", {"model": "main"}, "93df083a26c43848271128e580cfa240"),
        (
            minimal,
            {"sources": ["report.md"], "force_panel": True, "task_type": "count", "max_cost_usd": 1},
            "ecccecbb2f091d7dffd545af7b401135",
        ),
    ],
)
async def test_the_hash_of_a_launch(open_rt, sql, make_table, options, expected):
    await (await open_rt(drive=False)).start(make_table(), "How many émus?", request_id="first", **options)
    assert sql("SELECT request_hash FROM rt_runs") == [(expected,)]


@pytest.mark.parametrize(
    ("make_table", "options", "expected"),
    [
        (
            minimal,
            {},
            {
                "request_id": "batch:92fff6ae1d0e151a18b8664c5b7dd03c",
                "identity": "1acdc3692b58e6210e9d6ea7.1",
                "content": "",
                "rules": "1e4ecaa57c95c4ef",
            },
        ),
        (
            lambda: minimal(prompts_dir="own"),
            {"sources": "report.md"},
            {
                "request_id": "batch:c4facf5e9095bf3d4fe32f2ccd35fb6a",
                "identity": "1acdc3692b58e6210e9d6ea7.1",
                "content": "",
                "rules": "0da7c9d617f51bfc",
            },
        ),
        (
            loaded,
            {"source_column": "files"},
            {
                "request_id": "batch:85f456a1b247f6230510098c2acbd150",
                "identity": "07949128c9c35b16b4589bbe.1",
                "content": "9833f67b8b7cd729",
                "rules": "eebc178115fc6727",
            },
        ),
    ],
)
async def test_the_hashes_of_a_batch_row(open_rt, sql, make_table, options, expected):
    rt = await open_rt(drive=False)
    rows = [{"task": "How many émus?", "files": "report.md"}]
    batch = asyncio.create_task(rt.batch(rows, make_table(), out="results.csv", **options))
    (run,) = await until(rt.runs)
    await rt.cancel(run.id)
    await batch
    ((request_id, mark),) = sql("SELECT request_id, options -> 'row' FROM rt_runs")
    assert {"request_id": request_id, **json.loads(mark)} == expected


@pytest.mark.parametrize(
    ("fields", "scripts", "expected"),
    [
        ({}, {}, {"r0/manager/0": "1231c176bbaf859d", "r1/ann": "aed719d2259b64e8"}),
        (
            {"seats": [{"id": "ann", "tools": ["pay"]}], "write_policy": "allow"},
            {"ann": PAYS},
            {"r0/manager/0": "1231c176bbaf859d", "r1/ann": "ce087978685c7d08", "r1/ann/model/1": "aed719d2259b64e8"},
        ),
        (
            {"output_schema": SCHEMA},
            {"chair": ["No JSON.", {"legs": 2}]},
            {
                "r0/manager/0": "1231c176bbaf859d",
                "r1/ann": "aed719d2259b64e8",
                "r1/chair/data": "47d6a02ab983aa8f",
                "r1/chair/data/repair": "d9c3ffe52703baa9",
            },
        ),
    ],
    ids=["plain", "tools", "schema"],
)
async def test_the_hashes_of_model_requests(open_rt, sql, fields, scripts, expected):
    rt = await open_rt(Panel(**scripts), tools=bank([]))
    fields = {"model": "main", "seats": [{"id": "ann"}], "vote": "number", "prompts_dir": "own"} | fields
    assert (await rt.run(Table(**fields), "How many émus?")).status == "succeeded"
    assert dict(request_hashes(sql)) == expected


@pytest.mark.parametrize(
    ("folder", "expected"),
    [("long", "48adee867ea40a49c4af795f7bd66920"), ("short", "af08aabd408ef9b16cceeb518195ed95")],
)
async def test_the_released_prompts_render_as_they_did(open_rt, sql, folder, expected):
    """A run keeps its prompts, so their variables must stay. These three runs use every template."""
    dispatch = {
        "decision": "dispatch",
        "seats": [{"id": seat, "brief": "Look."} for seat in ("ann", "bob", "cy", "dee")],
    }
    panel = Panel(
        manager=[ASK, ASK, ASK, dispatch],
        ann=using(call("write_file", path="out.txt", content="12")),
        bob=says(2, '[report.md: "fell by half"]'),
        cy=RuntimeError("It is down."),
        chair=['All in all.\nANSWER: 1\nDATA: {"legs": "two"}', {"legs": 2}],
    )
    seats = [
        {"id": "ann", "description": "Counts.", "instructions": "Count.", "tools": ["write_file"]},
        {"id": "bob"},
        {"id": "cy"},
        {
            "id": "dee",
            "instructions": "Confer.",
            "table": table(["x"], vote="number", routing=False, prompts_dir=folder),
        },
    ]
    shared = {"model": "main", "vote": "number", "prompts_dir": folder, "write_policy": "allow"}
    rt = await open_rt(panel)
    first = Table(seats=seats, max_rounds=2, max_clarifications=2, output_schema=SCHEMA, **shared)
    files = {"sources": "report.md", "workspace": "work", "expected_files": {"path": "out.txt", "contains": "12"}}
    run = await rt.start(first, "How did revenue change?", **files)
    await rt.interject(run.id, "Use percent.")
    await rt.answer((await rt.wait(run.id)).pauses[0].id, "2025")
    await rt.answer((await rt.wait(run.id)).pauses[0].id, action="decline")
    assert (await rt.wait(run.id)).status == "succeeded"

    rt = await open_rt(Panel())
    council = table(mode="council", prompts_dir=folder)
    assert (await rt.run(council, "And costs?", session_id=run.session_id)).status == "succeeded"
    rt = await open_rt(Panel(chair={"legs": 2}))
    assert (await rt.run(table(["ann"], output_schema=SCHEMA, **shared), "Legs?")).status == "succeeded"
    assert hashlib.sha256(repr(request_hashes(sql)).encode()).hexdigest()[:32] == expected


def test_unedited_copies_of_the_releases_prompts_make_no_row_stale():
    plain, copied, edited = (rules_of(table(prompts_dir=folder), "main", {}) for folder in (None, "long", "own"))
    assert plain == copied != edited
