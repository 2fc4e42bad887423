import shlex
import signal
import subprocess
import threading
from pathlib import Path

import pytest

from tests.cli.processes import PROGRAM, finish, paste, wait_for
from tests.support.panel import says


@pytest.fixture
def two_seats_done(cli):
    """Waits until the store has two finished turns, and returns their run's id."""

    def wait():
        run_id = wait_for(lambda: cli("runs", "--json").json)[0]["id"]
        wait_for(lambda: cli("events", run_id).out.count("turn.completed") == 2)
        return run_id

    return wait


def test_after_kill_9_only_the_unfinished_seat_is_called_again(
    cli, spawn, server, two_seats_done, sql, db, monkeypatch
):
    monkeypatch.setenv("ROUNDTABLE_DB", str(db))
    table = Path("t.toml").read_text().replace('id = "cy"', 'id = "cy"\ninstructions = "Dawdle."')
    Path("t.toml").write_text('vote = "number"\n' + table)
    reached, killed = threading.Event(), threading.Event()

    def reply(request):
        if "Dawdle." in request.prompt:
            reached.set()
            killed.wait()
        return says(7)

    server.script = reply
    process = spawn("run", "How many?", "--table", "t.toml")
    run_id = two_seats_done()
    wait_for(reached.is_set)
    process.kill()
    assert finish(process).status == -signal.SIGKILL
    killed.set()
    server.requests.clear()
    # With a lease that never runs out, a resume that waited for it would never end.
    sql("UPDATE rt_runs SET heartbeat_at = heartbeat_at + 1e9")

    resumed = finish(spawn("resume", "--json"))
    assert (resumed.status, resumed.json["id"], resumed.json["result"]["verdict"]) == (0, run_id, "7")
    assert ["Dawdle." in request.prompt for request in server.requests] == [True]
    assert resumed.json["usage"]["model_calls"] == 3


def test_sigterm_hands_the_run_back_and_prints_a_command_that_resumes(cli, spawn, script, two_seats_done):
    process = spawn("run", "Hi", "--force-panel", *script(cy="..."), "--json")
    run_id = two_seats_done()
    process.terminate()
    stopped = finish(process)
    assert (stopped.status, stopped.json["error"]["code"]) == (143, "interrupted")
    assert cli("show", run_id, "--json").json["status"] == "queued"
    script()
    assert paste(stopped.command("resume")).status == 0


def test_a_cancel_from_elsewhere_ends_the_command(cli, spawn, script, two_seats_done):
    process = spawn("run", "Hi", "--force-panel", *script(cy="..."))
    cli("cancel", two_seats_done())
    done = finish(process)
    assert done.status == 1
    assert "was cancelled" in done.err


def test_ctrl_c_stops_an_app_that_blocks(spawn):
    Path("slow.py").write_text("import time\nopen('began', 'w').close()\ntime.sleep(3600)")
    process = spawn("run", "Hi", "--app", "slow:make")
    wait_for(Path("began").exists)
    process.send_signal(signal.SIGINT)
    done = finish(process)
    assert (done.status, done.err) == (130, "Stopped.\n")


def test_ctrl_c_stops_the_reading_of_a_task(spawn):
    process = spawn("run", "-", stdin=subprocess.PIPE)
    process.stdin.write(b"x" * 500_000)  # More than a pipe holds, so this returns only once it is being read.
    process.send_signal(signal.SIGINT)
    assert wait_for(process.poll) == 130
    assert not Path(".roundtable").exists()


def test_a_second_signal_does_not_wait_for_a_model_that_will_not_stop(spawn, write_table):
    Path("stuck.py").write_text(STUCK)
    process = spawn("run", "Hi", "--table", "t.toml", "--app", "stuck:make")
    wait_for(Path("began").exists)
    process.send_signal(signal.SIGINT)
    wait_for(Path("refused").exists)
    process.send_signal(signal.SIGINT)
    done = finish(process)
    assert done.status == 130
    assert " resume " in done.err


@pytest.mark.parametrize("on_path", [True, False])
def test_a_printed_command_names_the_program_so_that_the_shell_finds_it(cli, monkeypatch, on_path):
    monkeypatch.setattr("sys.argv", [PROGRAM])
    monkeypatch.setenv("PATH", str(Path(PROGRAM).parent if on_path else Path.cwd()))
    assert shlex.split(cli("init").command("check"))[0] == ("roundtable" if on_path else PROGRAM)


STUCK = """
import asyncio
from pathlib import Path
from roundtable import Roundtable
from roundtable.testing import FunctionModel

async def reply(request):
    try:
        Path("began").touch()
        await asyncio.sleep(3600)
    finally:
        Path("refused").touch()
        await asyncio.sleep(3600)

def make(db):
    return Roundtable(db, models={"main": FunctionModel(reply)})
"""
