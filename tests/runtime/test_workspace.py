import hashlib
import sys

import pytest

from tests.support.panel import Panel, call, decisions, equipped, events_of, prompt, refused, says, table, using

WRITES = call("write_file", path="out/report.md", content="Total: 42\n")
PROGRAM = """
import os, sys
task = sys.stdin.read()
with open("done.txt", "a") as file:
    file.write(task)
if os.path.exists("fail"):
    sys.exit("It did not compile.")
print("Did the", os.environ["ROUNDTABLE_TASK_TYPE"])
"""


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "work").mkdir()
    return tmp_path / "work"


def with_program(**code):
    return table(code={"command": [sys.executable, "-c", PROGRAM], **code}, model="no model is needed")


async def test_a_write_shows_its_diff_and_ends_up_as_an_artifact(open_rt, workspace):
    (workspace / "out").mkdir()
    (workspace / "out/report.md").write_text("Total: 41\n")
    rt = await open_rt(Panel(ann=using(WRITES)))
    run = await rt.run(equipped("write_file", write_policy="confirm_all"), "Go", workspace=workspace)
    assert "-Total: 41\n+Total: 42" in run.pauses[0].calls[0].diff
    await rt.decide(run.pauses[0].id, decisions(run.pauses[0], "approve"))
    (artifact,) = (await rt.wait(run.id)).result.artifacts
    assert artifact.model_dump() == {
        "path": "out/report.md",
        "size": 10,
        "sha256": hashlib.sha256(b"Total: 42\n").hexdigest(),
    }


async def test_nobody_is_asked_to_approve_a_write_outside_the_workspace(run_with, workspace):
    panel = Panel(ann=using(call("write_file", path="../escaped", content="x")))
    run = await run_with(panel, equipped("write_file", write_policy="confirm_all"), workspace=workspace)
    assert (run.status, (workspace.parent / "escaped").exists()) == ("succeeded", False)


@pytest.mark.parametrize(
    ("expected", "outcome"),
    [
        ("out/report.md", "passed"),
        ([{"path": "out/report.md", "contains": "Total: 42"}], "passed"),
        ([{"path": "out/report.md", "contains": "Total: 43"}], "failed"),
        (["out/report.md", "other.md"], "failed"),
    ],
)
async def test_a_run_succeeds_only_with_its_expected_files(open_rt, workspace, expected, outcome):
    rt = await open_rt(panel := Panel(manager={"decision": "direct", "answer": "Done!"}, ann=using(WRITES)))
    run = await rt.run(table(seats=["ann"]), "Go", workspace=workspace, expected_files=expected)
    assert len(await events_of(rt, run.id, f"validation.{outcome}")) == 1
    assert [event.data for event in await events_of(rt, run.id, "direct.skipped")] == [{"reason": "expected_files"}]
    assert "out/report.md" in prompt(panel.of("ann")[0])
    if outcome == "passed":
        assert [artifact.path for artifact in run.result.artifacts] == ["out/report.md"]
    else:
        assert (run.error.code, ".md" in run.error.message, run.attempts) == ("expected_file_missing", True, 1)


async def test_a_code_task_goes_to_the_program_once_it_is_approved(open_rt, workspace):
    rt, task = await open_rt(), "Fix $(touch hacked); --now"
    run = await rt.run(with_program(), task, workspace=workspace, kind="code", task_type="bugfix")
    assert (run.pauses[0].calls[0].arguments["task"], list(workspace.iterdir())) == (task, [])
    await rt.decide(run.pauses[0].id, decisions(run.pauses[0], "approve"))
    run = await rt.wait(run.id)
    assert (run.kind, run.task_type, run.result.answer, run.usage.model_calls) == (
        "code",
        "bugfix",
        "Did the bugfix",
        0,
    )
    assert ([a.path for a in run.result.artifacts], (workspace / "done.txt").read_text()) == (["done.txt"], task)
    events = {event.type: event.data for event in await events_of(rt, run.id)}
    assert (events["intent.routed"]["route"], events["tool.completed"]["status"]) == ("code", "ok")
    assert "round.started" not in events


async def test_a_program_that_fails_fails_the_run_and_only_a_resume_runs_it_again(open_rt, workspace):
    (workspace / "fail").touch()
    rt = await open_rt()
    run = await rt.run(with_program(write_policy="allow"), "x", workspace=workspace, kind="code")
    assert (run.error.code, "It did not compile." in run.error.message) == ("code_task_failed", True)
    (workspace / "fail").unlink()
    assert ((await rt.wait(run.id)).status, (await rt.resume(run.id)).status) == ("failed", "succeeded")
    assert (workspace / "done.txt").read_text() == "xx"


async def test_the_code_policy_can_forbid_the_program(open_rt, workspace):
    run = await (await open_rt()).run(with_program(write_policy="read_only"), "x", workspace=workspace, kind="code")
    assert (run.error.code, list(workspace.iterdir())) == ("code_task_failed", [])


async def test_without_a_program_seats_do_a_code_task_in_turn(run_with, workspace):
    panel = Panel(ann=using(WRITES), bob=using(call("run_command", command="cat out/report.md > copy.md")))
    run = await run_with(panel, table(seats=["ann", "bob"], write_policy="allow"), workspace=workspace, kind="code")
    assert [artifact.path for artifact in run.result.artifacts] == ["copy.md", "out/report.md"]
    assert (workspace / "copy.md").read_text() == "Total: 42\n"


async def test_a_workspace_alone_lets_seats_read_but_not_write(run_with, workspace):
    await run_with(panel := Panel(ann=says(1)), table(), workspace=workspace)
    assert [spec.name for spec in panel.of("ann")[0].tools] == ["list_files", "read_file"]


async def test_a_bad_launch_is_refused(open_rt, workspace):
    rt = await open_rt(Panel())
    (workspace / "file").touch()
    for cause, launch in [
        ("needs a workspace", {"kind": "code"}),
        ("needs a workspace", {"expected_files": ["a"]}),
        ("'general' or 'code'", {"kind": "poem"}),
        ("it is a file", {"workspace": workspace / "file"}),
        ("No such file", {"workspace": workspace / "a/b"}),
        (r"\.\./a", {"workspace": workspace, "expected_files": ["../a"]}),
        ("expected file", {"workspace": workspace, "expected_files": [{"path": "a", "text": "b"}]}),
        ("context", {"context": object()}),
        ("source", {"sources": [7]}),
    ]:
        with refused("invalid_input", cause):
            await rt.start(table(), "Go", **launch)


async def test_a_run_whose_workspace_is_gone_waits_for_it(open_rt, workspace):
    rt = await open_rt(Panel())
    run = await rt.start(table(), "Go", workspace=workspace)
    workspace.rmdir()
    with refused("missing_workspace"):
        await rt.wait(run.id)


async def test_an_approval_does_not_cover_a_file_that_changed_meanwhile(open_rt, workspace):
    rt = await open_rt(Panel(ann=using(call("write_file", path="a.txt", content="theirs"))))
    run = await rt.run(equipped("write_file", write_policy="confirm_all"), "Go", workspace=workspace)
    (workspace / "a.txt").write_text("mine")
    await rt.decide(run.pauses[0].id, decisions(run.pauses[0], "approve"))
    result = (await rt.wait(run.id)).result
    assert "the file changed" in result.answer
    assert "An approved call of write_file by ann failed. Not run: the file changed" in " ".join(result.warnings)
    assert (workspace / "a.txt").read_text() == "mine"


async def test_a_read_after_a_write_sees_it(run_with, workspace):
    panel = Panel(ann=using([WRITES, call("read_file", path="out/report.md")]))
    run = await run_with(panel, equipped("write_file", "read_file"), workspace=workspace)
    assert "Total: 42" in run.result.answer


@pytest.mark.databases("sqlite")
async def test_a_seat_cannot_overwrite_the_database(run_with, db, sql):
    panel = Panel(ann=using(call("write_file", path=db.name, content="gone")))
    run = await run_with(panel, equipped("write_file"), workspace=db.parent)
    assert (run.result.artifacts, sql("SELECT status FROM rt_runs")) == ([], [("succeeded",)])
