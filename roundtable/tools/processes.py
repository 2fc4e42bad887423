"""Child processes that cannot outlive this one.

This file is also run as a script: a small supervisor that stands between us and the command. So it may import
only the standard library.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

_POLL_SECONDS = 0.1
# Leads the command's process group, and kills it when its input closes, as it does if the supervisor is killed.
_WATCHDOG = ["/bin/sh", "-c", "trap '' HUP INT TERM; read line; kill -s KILL 0"]


def tied_to_us(argv: list[str]) -> list[str]:
    """A command line that runs `argv` in a process group of its own. This process must start it.

    The group is killed when the command ends, when the started process is killed, and when this process
    dies in any way. The standard streams, the exit status and SIGHUP, SIGINT and SIGTERM pass through.
    Windows has no such groups, and gets `argv` as it is.
    """
    if os.name != "posix":
        return argv
    return [sys.executable, "-I", "-S", __file__, str(os.getpid()), *argv]


def _supervise(owner: int, argv: list[str]) -> int:
    watchdog = subprocess.Popen(
        _WATCHDOG,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        process_group=0,
    )

    def signal_group(number: int, _frame: object = None) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(watchdog.pid, number)

    def watch_owner() -> None:
        while os.getppid() == owner:
            time.sleep(_POLL_SECONDS)
        signal_group(signal.SIGKILL)

    try:
        command = subprocess.Popen(argv, process_group=watchdog.pid)
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal_group)
        _release_streams()
        threading.Thread(target=watch_owner, daemon=True).start()
        return command.wait()
    except OSError as error:
        print(f"Cannot start {argv[0]}: {error.strerror}", file=sys.stderr)
        return 127
    finally:
        signal_group(signal.SIGKILL)
        watchdog.wait()


def _release_streams() -> None:
    """Close our copies of the standard streams, so that the other side notices when the command closes one."""
    nowhere = os.open(os.devnull, os.O_RDWR)
    for stream in (0, 1, 2):
        os.dup2(nowhere, stream)


def _exit_as(status: int) -> None:
    if status < 0:
        with suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    sys.exit(status)


if __name__ == "__main__":
    _exit_as(_supervise(int(sys.argv[1]), sys.argv[2:]))
