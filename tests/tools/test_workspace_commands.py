import asyncio
import json
import os
import signal
import sys
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roundtable.domain.errors import SetupError
from roundtable.domain.tooling import CodeProgram
from roundtable.tools.protocol import Invocation, ToolContext, ToolError
from roundtable.tools.workspace import scan
from roundtable.tools.workspace.capture import Capture
from roundtable.tools.workspace.program import ProgramTool, check_program
from roundtable.tools.workspace.tools import run_command

pytestmark = pytest.mark.timeout(60)


@pytest.fixture
def call(tmp_path):
    return Invocation(ToolContext(None, "run-1", "user", "call-1"), sources=None, workspace=tmp_path)


@pytest.fixture
def shell(call):
    return lambda command: run_command.run({"command": command}, call)


@pytest.fixture
def lifeline(tmp_path):
    """A FIFO called `lifeline`. Reading it to its end waits until all who have opened it are dead."""
    os.mkfifo(path := tmp_path / "lifeline")
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as stream:
        os.set_blocking(stream.fileno(), True)
        yield stream


def python(code, **options):
    return ProgramTool(CodeProgram(command=[sys.executable, "-Sc", code], **options))


async def test_a_command_gives_its_status_and_merged_output(shell, tmp_path):
    output = await shell(r"pwd; cat; echo oops >&2; printf '\377\0'; exit 3")
    assert output == f"Ended with exit status 3.\n{tmp_path.resolve()}\noops\n\ufffd\ufffd"


async def test_a_command_sees_no_keys_and_not_the_real_home(shell, monkeypatch):
    monkeypatch.setenv("SOME_SETTING", "made-up")
    lines = (await shell("env")).splitlines()
    assert f"PATH={os.environ['PATH']}" in lines
    assert not {"SOME_SETTING=made-up", f"HOME={Path.home()}"} & set(lines)


async def test_a_flood_keeps_its_start_and_end_in_little_memory(shell, call):
    call.max_chars = 1000
    tracemalloc.start()
    try:
        output = await shell("echo first; yes | head -c 50000000; echo last")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert output.startswith("Ended with exit status 0.\nfirst\n")
    assert output.endswith("last\n")
    assert "characters left out" in output
    assert len(output) <= 1000
    assert peak < 10_000_000


async def test_background_children_end_with_the_command(shell, lifeline):
    assert await shell("exec 3>lifeline; sleep 600 & echo up >&3") == "Ended with exit status 0.\n[No output.]"
    assert lifeline.read() == b"up\n"


async def test_a_child_that_left_the_group_does_not_hold_the_call(shell):
    leave = "import subprocess; print(subprocess.Popen(['sleep', '600'], start_new_session=True).pid)"
    output = await shell(f'"{sys.executable}" -Sc "{leave}"')
    os.kill(int(output.split()[-1]), signal.SIGKILL)
    assert output.startswith("Ended with exit status 0.")


async def test_a_timeout_gives_the_output_so_far(shell, call, lifeline):
    call.seconds = 3
    with pytest.raises(ToolError, match=r"timed out.*\nstarted"):
        await shell("exec 3>lifeline; trap '' TERM; touch made; echo started; sleep 600 & sleep 600")
    assert lifeline.read() == b""
    assert call.changed_files == {"made"}


async def test_cancelling_ends_the_group(shell, call, tmp_path, lifeline):
    task = asyncio.create_task(shell("exec 3>lifeline; sleep 600 & touch ready; wait"))
    while not (tmp_path / "ready").exists():  # noqa: ASYNC110 (another process makes it)
        await asyncio.sleep(0.01)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert lifeline.read() == b""
    assert call.changed_files == {"ready"}


@pytest.mark.parametrize("command", ["echo \0", "x" * 3_000_000], ids=["nul", "too long"])
async def test_a_command_that_cannot_start_is_an_error(shell, command):
    with pytest.raises(ToolError, match="Cannot start"):
        await shell(command)


async def test_only_files_made_or_changed_are_noted(shell, call, tmp_path):
    for name in ("same", "edited", "deleted"):
        (tmp_path / name).write_text("old")
    await shell(
        "cat same; echo new >edited; rm deleted; ln -s same link; mkdir a .git node_modules __pycache__;"
        "touch a/new .git/x node_modules/x __pycache__/x"
    )
    assert call.changed_files == {"edited", "a/new"}


async def test_a_scan_cut_short_does_not_take_old_files_for_new(shell, call, tmp_path, monkeypatch):
    monkeypatch.setattr(scan, "MAX_ENTRIES", 3)
    (tmp_path / "sub").mkdir()
    for name in ("a", "b", "sub/old"):
        (tmp_path / name).touch()
    await shell("sleep 0.05; rm a b; touch new")
    assert call.changed_files == {"new"}


@settings(deadline=None, database=None)
@given(st.lists(st.sampled_from(["key-é", "key-é-long", " key ", "."])), st.integers(1, 12))
def test_secrets_are_redacted_however_the_output_is_split(words, size):
    capture, data = Capture(10_000, ["key-é", "key-é-long", "."]), "".join(words).encode()
    for start in range(0, len(data), size):
        capture.feed(data[start : start + size])
    capture.feed(b"", final=True)
    assert capture.text() == "".join("[redacted]" if "é" in word else word for word in words)


async def test_the_program_gets_the_task_on_stdin_and_runs_as_configured(call, tmp_path, monkeypatch):
    monkeypatch.setenv("PASSED_KEY", "made-up-key")
    monkeypatch.setenv("OTHER_KEY", "another")
    program = python(
        "import json, os, sys; open('task', 'wb').write(sys.stdin.buffer.read());"
        "print(json.dumps(dict(os.environ))); print('noise', file=sys.stderr)",
        pass_env=["PASSED_KEY"],
    )
    task = "--help; $(touch x) 中\n" * 20_000
    arguments = {"command": ["false"], "task": task, "task_type": "fix", "workspace": "elsewhere"}
    env = json.loads(await program.run(arguments, call))
    assert (tmp_path / "task").read_text() == task
    assert call.changed_files == {"task"}
    assert "OTHER_KEY" not in env
    assert env.items() >= {
        ("PASSED_KEY", "[redacted]"),
        ("HOME", str(Path.home())),
        ("ROUNDTABLE_TASK_TYPE", "fix"),
        ("ROUNDTABLE_RUN_ID", "run-1"),
        ("ROUNDTABLE_CALL_ID", "call-1"),
    }


async def test_a_failing_program_gives_the_tail_of_its_stderr(call, monkeypatch):
    monkeypatch.setenv("PASSED_KEY", "made-up-key")
    program = python("import os, sys; sys.exit('x' * 9999 + os.environ['PASSED_KEY'])", pass_env=["PASSED_KEY"])
    with pytest.raises(ToolError, match=r"exit status 1\.\n…x{1,2000}\[redacted\]$"):
        await program.run({"task": "unread " * 100_000}, call)


async def test_a_failing_program_gives_the_tail_of_its_stdout_too(call):
    program = python("import sys; print('x' * 9999 + '3 tests failed'); sys.exit('gave up')")
    with pytest.raises(ToolError, match=r"gave up\nIts standard output:\n…x{1,2000}3 tests failed$"):
        await program.run({"task": ""}, call)


async def test_a_program_that_takes_too_long_is_stopped(call):
    call.seconds = 0.3
    with pytest.raises(ToolError, match="timed out"):
        await python("import time; time.sleep(600)").run({"task": "unread " * 100_000}, call)


async def test_a_file_in_the_workspace_cannot_stand_in_for_the_program(call, tmp_path, monkeypatch):
    call.workspace = tmp_path / "work"
    call.workspace.mkdir()
    for folder, word in [(tmp_path, "real"), (call.workspace, "planted")]:
        (folder / "agent").write_text(f"#!/bin/sh\necho {word}")
        (folder / "agent").chmod(0o755)
    monkeypatch.chdir(tmp_path)
    assert await ProgramTool(CodeProgram(command=["./agent"])).run({"task": ""}, call) == "real\n"


@pytest.mark.parametrize(
    ("config", "code"),
    [
        (CodeProgram(command=["no-such-program"]), "unknown_tool"),
        (CodeProgram(command=["sh"], pass_env=["NO_SUCH_VARIABLE"]), "missing_key"),
    ],
)
async def test_a_program_that_cannot_run_is_refused_up_front(call, config, code):
    with pytest.raises(SetupError, match=r"(?i)no.such") as refusal:
        check_program(config)
    assert refusal.value.code == code
    with pytest.raises(ToolError, match=r"(?i)no.such"):
        await ProgramTool(config).check({"task": "x"}, call)
