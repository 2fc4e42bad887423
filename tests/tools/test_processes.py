"""A command's descendants inherit its stdout, so the end of that pipe proves that all of them have gone."""

import signal
import subprocess
import sys
from subprocess import PIPE

import pytest

from roundtable.tools.processes import tied_to_us

pytestmark = pytest.mark.timeout(60)

FAMILY = ["sh", "-c", "trap '' TERM; (sleep 600 & sleep 600) & echo ready; wait"]


@pytest.mark.parametrize("new_session", [True, False])
def test_streams_and_status_pass_through(new_session):
    command = tied_to_us(["sh", "-c", 'cat; echo "$1" >&2; exit 7', "sh", "a b; $c"])
    done = subprocess.run(command, input=b"in", capture_output=True, start_new_session=new_session)
    assert (done.returncode, done.stdout, done.stderr) == (7, b"in", b"a b; $c\n")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL, signal.SIGPIPE])
def test_death_by_a_signal_passes_through(number):
    assert subprocess.run(tied_to_us(["sh", "-c", f"kill -{int(number)} $$"])).returncode == -number


def test_a_missing_program_is_named():
    done = subprocess.run(tied_to_us(["no-such-program"]), capture_output=True, text=True)
    assert done.returncode == 127
    assert done.stderr == "Cannot start no-such-program: No such file or directory\n"


def test_the_group_ends_with_the_command():
    done = subprocess.run(tied_to_us(["sh", "-c", "sleep 600 & echo done"]), capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"done\n")


def test_the_group_ends_when_the_started_process_is_killed():
    with subprocess.Popen(tied_to_us(FAMILY), stdout=PIPE, start_new_session=True) as process:
        assert process.stdout.readline() == b"ready\n"
        process.kill()
        assert process.stdout.read() == b""


def test_the_group_ends_when_its_owner_is_killed():
    owner = (
        "import subprocess, sys; from roundtable.tools.processes import tied_to_us;"
        "subprocess.run(tied_to_us(sys.argv[1:]), start_new_session=True)"
    )
    with subprocess.Popen([sys.executable, "-c", owner, *FAMILY], stdout=PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        process.kill()
        assert process.stdout.read() == b""


def test_a_command_can_close_its_output_and_then_end_tidily_when_asked():
    script = "trap 'exit 5' TERM; exec >&-; while :; do sleep 0.05; done"
    with subprocess.Popen(tied_to_us(["sh", "-c", script]), stdout=PIPE) as process:
        assert process.stdout.read() == b""
        process.terminate()
        assert process.wait() == 5
