"""Stores data with a release's own code, in a new folder here that is named after the release's commit.

With a clean checkout of the release in RELEASE, and PostgreSQL on the PATH:

    PYTHONPATH=RELEASE:RELEASE/persistence python tests/kept/make.py

The data then stands for users' own, so it is never made again. The tests repeat the launches below, which must stay.
"""

import asyncio
import gzip
import io
import json
import multiprocessing
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from openpyxl import Workbook

import roundtable
from roundtable import Roundtable, Table, tool
from roundtable.models import ModelError
from roundtable.testing import Reply
from scripts.servers import Postgres
from tests.support.databases import execute
from tests.support.panel import ASK, Gate, Panel, call, equipped, events_of, prompt, says, table, until, using
from tests.support.server import Server, ok

HERE = Path(__file__).resolve().parent

FILES = {
    "report.md": "# Revenue\n\nRevenue rose by 12 percent in Zürich.\n",
    "prices.csv": "item,price\ntea,3\ncake,4\n",
    "cats.txt": "There are four cats.\n",
    "animals.csv": "id,question,files\n1,How many cats?,cats.txt\n2,How many dogs?,\n3,How many dogs?,\n4,Émus?,\n",
}
SOURCES = ["report.md", "prices.csv"]
QUOTES = says(1, '[report.md: "rose by 12 percent"]')
PAYS = using(call("pay", amount=5))

VOTE = table(vote="number", max_rounds=1)
# Only output is charged, at a cent a token. A call reserves $1.00, and costs $0.50.
PRICED = {"main": {"price": {"input": 0, "output": 10_000}, "settings": {"max_tokens": 100}}}
COSTLY = Reply(says(1), input_tokens=10, output_tokens=50)
SOLO = table(["ann"], vote="number", routing=False, models=PRICED)
TEAM = table(["x", "y"], model=None, vote="number", manager={"id": "lead"}, chair={"id": "scribe"})
SERVED = table(["ann"], name="served", vote="number", routing=False)
SERVED_SHEET = b"task\nOne?\nTwo?\nThree?\n"
SERVED_SOURCE = ("notes.txt", b"One and two make three.")


def launch(name, launched_table, task="How many?", **options):
    return name, {"table": launched_table, "task": task, "request_id": name, **options}


LAUNCHES = dict(
    [
        launch("succeeded", VOTE, metadata={"team": "Zoë's"}, user_id="ada", tenant_id="acme", task_type="count"),
        launch("built-in", "solver", model="main", force_panel=True),
        launch("council", table(mode="council", output_schema={"type": "object", "required": ["legs"]})),
        launch("debate", table(vote="number", max_rounds=2)),
        launch("sources", VOTE, "How did revenue change?", sources=SOURCES),
        launch("cancelled", VOTE),
        launch("failed", table(max_rounds=1)),
        launch("queued", VOTE),
        launch("interjection", VOTE),
        launch("clarification", VOTE, "How did revenue change?", sources=SOURCES),
        launch("approval", equipped("pay"), "Pay the bill."),
        launch("budget", table(vote="number", routing=False, models=PRICED), max_cost_usd=1.6),
        launch("nested", Table(model="main", routing=False, seats=[{"id": "ann"}, {"id": "team", "table": TEAM}])),
        launch("mid-round", table(vote="number", mode="debate", routing=False, max_rounds=2)),
        launch("mid-tool", equipped("pay", write_policy="allow"), "Pay the bill."),
        launch("after-tool", equipped("pay", write_policy="allow"), "Pay the bill."),
    ]
)
BATCHES = {
    "capped": {"file": [f"Row {n}?" for n in range(4)], "table": SOLO, "out": "capped.csv", "concurrency": 1},
    "limited": {
        "file": "animals.csv",
        "table": SOLO,
        "out": "limited.xlsx",
        "task_column": "question",
        "source_column": "files",
        "sources": "report.md",
    },
}


def bank(paid):
    @tool
    def pay(amount: int):
        paid.append(amount)
        return f"paid {amount}"

    return [pay]


def write_files():
    for name, text in FILES.items():
        Path(name).write_bytes(text.encode())


async def send_unfinished_sheet(caller, source_id):
    form = {"sources": [source_id], "concurrency": 1}
    return ok(await caller.post("/v1/batches", files={"file": ("tasks.csv", SERVED_SHEET)}, data=form), 202)


async def batch_once(caller, batch_id, status):
    async def reached():
        batch = await caller.read(f"batches/{batch_id}")
        return batch["status"] == status and batch

    return await until(reached)


async def shown(rt):
    """All that the public calls say of a database, as JSON."""
    runs = await rt.runs()
    return {
        "runs": {run.id: run.model_dump(mode="json") for run in runs},
        "events": {run.id: [event.model_dump(mode="json") for event in await events_of(rt, run.id)] for run in runs},
        "pauses": [pause.model_dump(mode="json") for pause in await rt.pauses(status=None)],
        "batches": [batch.model_dump(mode="json") for batch in await rt.batches()],
        "keys": [key.model_dump(mode="json") for key in await rt.keys()],
    }


def _opened(db, tools=None, **scripts):
    return Roundtable(db, models={"main": Panel(**scripts)}, tools=tools or bank([]))


async def _serve_and_die(db):
    """Finishes one served batch, and dies in the second row of another."""
    gate = Gate()
    panel = Panel(ann=lambda request: gate(request) if "Two?" in prompt(request) else says(1))
    workbook = Workbook()
    for row in (["id", "question"], [1, "How many owls?"], [2, "How many bats?"]):
        workbook.active.append(row)
    workbook.save(content := io.BytesIO())
    async with Server(db, panel, SERVED) as server:
        key = await server.key("ada", name="laptop")
        revoked = await server.rt.create_key("ada")
        await server.rt.revoke_key(revoked.id)
        ada = server.with_key(key)
        run = await ada.settled(ok(await ada.do("runs", key="over HTTP", task="How many?"), 202))
        sheet = {"file": ("night.xlsx", content.getvalue())}
        finished = ok(await ada.post("/v1/batches", files=sheet, data={"name": "night"}), 202)
        await batch_once(ada, finished["id"], "done")
        source = ok(await ada.post("/v1/sources", files={"file": SERVED_SOURCE}), 201)
        unfinished = await send_unfinished_sheet(ada, source["id"])
        await gate.reached.wait()
        ids = {"run": run["id"], "source": source["id"], "finished": finished["id"], "unfinished": unfinished["id"]}
        # The keys open only this database.
        Path("served.json").write_text(json.dumps({"key": key, "revoked_key": revoked.key, **ids}))
        os._exit(0)


async def _run_to_rest(db):
    """Leaves runs and batches that have ended, wait for a person, or are queued."""
    async with _opened(db, chair='All in all.\nANSWER: yes\nDISSENT: none\nDATA: {"legs": 4}') as rt:
        await rt.run(**LAUNCHES["council"])
    async with _opened(db, ann=QUOTES) as rt:
        await rt.run(**LAUNCHES["sources"])
    async with _opened(db) as rt:
        first = await rt.run(**LAUNCHES["succeeded"])
        await rt.run(None, "And tomorrow?", session_id=first.session_id, request_id="follow-up")
        await rt.run(**LAUNCHES["built-in"])
        await rt.cancel((await rt.start(**LAUNCHES["cancelled"])).id)
        await rt.start(**LAUNCHES["queued"])
        await rt.interject((await rt.start(**LAUNCHES["interjection"])).id, "Count the kittens too.")
    async with _opened(db, manager=[ASK, {"decision": "dispatch"}], cy=lambda request: says(request.round + 1)) as rt:
        debate = await rt.run(**LAUNCHES["debate"])
        await rt.answer(debate.pauses[0].id, "2025", idempotency_key="once")
        await rt.wait(debate.id)
        await rt.wait((await rt.fork(debate.id, round=2, request_id="ended fork")).id)
        await rt.fork(debate.id, round=3, request_id="queued fork")
    async with _opened(db, bob=says(2), cy=says(3), chair=ModelError("It is down.")) as rt:
        await rt.run(**LAUNCHES["failed"])
    async with _opened(db, manager=ASK, lead=ASK) as rt:
        asking = await rt.run(**LAUNCHES["clarification"])
        Path("export.json").write_text(json.dumps(await rt.export_run(asking.id)))
        await rt.run(**LAUNCHES["nested"])
    async with _opened(db, ann=PAYS) as rt:
        await rt.run(**LAUNCHES["approval"])
    async with _opened(db, ann=COSTLY, bob=COSTLY, cy=COSTLY) as rt:
        await rt.run(**LAUNCHES["budget"])
        await rt.batch(**BATCHES["capped"], max_cost_usd=1.6)
        await rt.batch(**BATCHES["limited"], limit=2)


async def _run_and_die(db):
    """Dies in a second round, inside a tool, and after a tool."""
    in_round = Gate()
    in_tool = Gate()
    after_tool = Gate()

    @tool
    async def pay(amount: int):
        await in_tool(None)

    opened = {
        "mid-round": _opened(db, cy=[says(2), in_round]),
        "mid-tool": _opened(db, [pay], ann=PAYS),
        "after-tool": _opened(db, ann=[PAYS, after_tool]),
    }
    async with asyncio.TaskGroup() as group:
        for name, rt in opened.items():
            group.create_task(rt.run(**LAUNCHES[name]))
        for gate in (in_round, in_tool, after_tool):
            await gate.reached.wait()

        async def only_cy_is_left():
            (run,) = await opened["mid-round"].runs(request_id="mid-round")
            return run.usage.model_calls == 5

        await until(only_cy_is_left)
        os._exit(0)


async def _write_what_is_shown(db):
    async with Roundtable(db, drive=False) as rt:
        Path("shown.json").write_text(json.dumps(await shown(rt)))


def _run(function, db):
    asyncio.run(function(db))


def _in_a_process(function, db):
    process = multiprocessing.get_context("spawn").Process(target=_run, args=(function, db))
    process.start()
    process.join()
    assert process.exitcode == 0


def _remove_folders(db, sql_table, column):
    text = f"CAST({column} AS text)"
    for folder in re.findall(rf"{tempfile.gettempdir()}/[\w-]+/", str(execute(db, f"SELECT {text} FROM {sql_table}"))):
        execute(db, f"UPDATE {sql_table} SET {column} = json(replace({text}, ?, ''))", folder)


def _fill(db):
    write_files()
    for function in (_serve_and_die, _run_to_rest, _run_and_die):
        _in_a_process(function, db)
    # The only edits: this machine's folders go, and the dead processes' leases have run out whatever the clock says.
    _remove_folders(db, "rt_batches", "settings")
    _remove_folders(db, "rt_sheets", "summary")
    execute(db, "UPDATE rt_runs SET heartbeat_at = 1 WHERE status = 'running'")
    execute(db, "UPDATE rt_sheets SET due_at = 1 WHERE due_at IS NOT NULL")
    asyncio.run(_write_what_is_shown(db))


def _fill_sqlite():
    _fill(db := Path("runs.db"))
    execute(db, "VACUUM")
    return db.name


def _fill_postgres():
    with Postgres() as server:
        _fill(server.url())
        command = [server.path.with_name("pg_dump"), "--inserts", "--no-owner", "--no-privileges", server.url()]
        dump = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    # What surrounds the statements is for psql, and differs between versions.
    Path("runs.sql").write_text(dump[dump.index("CREATE TABLE") : dump.rindex(";") + 1])
    return "runs.sql"


def _make(fill, target, release):
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        target.mkdir()
        for name in (fill(), "shown.json", "export.json", "served.json", "capped.csv", "limited.xlsx"):
            content = Path(name).read_bytes()
            for path in (tempfile.gettempdir(), str(release)):
                assert f"{path}/".encode() not in content, f"{name} holds the path {path}."
            (target / f"{name}.gz").write_bytes(gzip.compress(content, mtime=0))


def _copy_prompts(target, release):
    prompts = release / "prompts"
    texts = {path.relative_to(prompts).as_posix(): path.read_text() for path in sorted(prompts.rglob("*.jinja"))}
    (target / "prompts.json.gz").write_bytes(gzip.compress(json.dumps(texts).encode(), mtime=0))


def main():
    release = Path(roundtable.__file__).parents[1]
    git = ["git", "-C", release, "describe", "--always", "--dirty", "--abbrev=7", "--exclude=*"]
    commit = subprocess.run(git, check=True, capture_output=True, text=True).stdout.strip()
    if HERE.is_relative_to(release) or commit.endswith("-dirty"):
        sys.exit(f"{release} is not a separate, clean checkout of a release.\n\n{__doc__}")
    if (HERE / commit).exists():
        sys.exit(f"{HERE / commit} is released data, and must stay as it is.")
    with tempfile.TemporaryDirectory() as folder:
        _make(_fill_sqlite, Path(folder, "sqlite"), release)
        _make(_fill_postgres, Path(folder, "postgres"), release)
        _copy_prompts(Path(folder), release)
        shutil.copytree(folder, HERE / commit)


if __name__ == "__main__":
    main()
