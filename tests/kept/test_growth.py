"""A later release may add keys, reword prompts and raise the workflow's version, and stored work goes on."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import roundtable
from roundtable.runtime import snapshots
from roundtable.workflow import state
from tests.support.panel import ASK, DISPATCH, Panel, refused, table

ROOT = Path(__file__).parents[2]


def test_a_new_key_in_any_part_of_a_table_moves_no_released_hash(tmp_path):
    for folder in (Path(roundtable.__file__).parent, ROOT / "prompts"):
        shutil.copytree(folder, tmp_path / folder.name)
    with (tmp_path / "roundtable/domain/fields.py").open("r+") as file:
        source = file.read()
        file.seek(0)
        file.write(source.replace("allow_inf_nan=False)\n", "allow_inf_nan=False)\n    later_key: int = 7\n"))
    script = (
        "import sys, pytest; from roundtable import Table; "
        "assert Table(seats=[{'id': 'a'}]).seats[0].later_key == 7; "
        "sys.exit(pytest.main(['-q', '-p', 'no:cacheprovider', *sys.argv[1:]]))"
    )
    hashes = str(Path(__file__).with_name("test_released_hashes.py"))
    plugins = ["-p", "pytest_asyncio.plugin", "-p", "pytest_timeout"]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(
        [sys.executable, "-c", script, *plugins, hashes], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


async def test_runs_of_an_older_workflow_version_go_on_with_it(open_rt, monkeypatch, sql):
    earlier = await open_rt(Panel(manager=[ASK]))
    waiting = await earlier.run(table(), "Go", request_id="waiting")
    queued = await earlier.start(table(), "Go", request_id="queued")
    version = state.WORKFLOW_VERSION
    monkeypatch.setattr(state, "WORKFLOW_VERSION", version + 1)

    later = await open_rt(Panel(manager=[DISPATCH]))
    await later.answer(waiting.pauses[0].id, "2025")
    runs = [await later.run(table(), "Go", request_id=name) for name in ("waiting", "queued", "new")]

    assert [run.status for run in runs] == ["succeeded"] * 3
    assert [run.id for run in runs[:2]] == [waiting.id, queued.id]
    checkpoints = sql("SELECT checkpoint FROM rt_runs ORDER BY pk")
    assert [json.loads(text)["workflow_version"] for (text,) in checkpoints] == [version, version, version + 1]


async def test_a_fork_to_another_table_is_found_again_after_the_prompts_were_reworded(open_rt, monkeypatch):
    earlier = await open_rt(Panel())
    parent = await earlier.run(table(), "Go")
    fork = await earlier.fork(parent.id, table=table(max_rounds=1), request_id="fork")
    texts = snapshots.prompt_texts(short=False, overrides=None)
    monkeypatch.setattr(snapshots, "prompt_texts", lambda **_: texts | {"chair.jinja": "Reworded. {{ task }}"})

    later = await open_rt(Panel())
    assert (await later.fork(parent.id, table=table(max_rounds=1), request_id="fork")).id == fork.id
    with refused("idempotency_conflict"):
        await later.fork(parent.id, table=table(max_rounds=2), request_id="fork")


async def test_a_table_with_a_key_of_a_later_release_is_left_to_that_release(open_rt, sql):
    run = await (await open_rt(Panel())).start(table(), "Go")
    ((body,),) = sql("SELECT body FROM rt_snapshots")
    content = json.loads(body)
    content["table"]["later_key"] = 7
    sql("UPDATE rt_snapshots SET body = ?", json.dumps(content))

    rt = await open_rt(Panel())
    with refused("unsupported_version", "later_key"):
        await rt.wait(run.id)
    assert (await rt.get(run.id)).status == "queued"
