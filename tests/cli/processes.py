"""The real program, in a process of its own."""

import fcntl
import json
import os
import re
import select
import shlex
import subprocess
import sys
import termios
import time
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

from roundtable.cli import program
from tests.support.processes import CONTEXT

PROGRAM = str(Path(sys.executable).with_name("roundtable"))
PATIENCE = 60


@dataclass(frozen=True)
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def command(self, name):
        """The first printed command of this name, as a line for the shell."""
        return printed_command(self.out + self.err, name)

    def words(self, name):
        """The same, from its name on."""
        words = shlex.split(self.command(name))
        return words[words.index(name) :]


def printed_command(text, name):
    return re.search(rf"^  (?! |\")(.*roundtable'? {name}\b.*)$", text, re.MULTILINE)[1]


def finish(process, stdin=None):
    out, err = process.communicate(stdin, timeout=PATIENCE)
    return Outcome(process.returncode, (out or b"").decode(), (err or b"").decode())


def paste(command):
    done = subprocess.run(command, shell=True, capture_output=True, text=True, timeout=PATIENCE)
    return Outcome(done.returncode, done.stdout, done.stderr)


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    delay = 0.05
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(delay)
        delay = min(delay * 1.5, 0.3)  # Asking can cost a whole command.
    return value


class _Forked(CONTEXT.Process):
    def wait(self, timeout):
        self.join(timeout)
        return self.exitcode


def _run_at_terminal(far, words, environment):
    os.login_tty(os.dup(far.fileno()))
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = [PROGRAM, *words]
    sys.stdin = os.fdopen(0, encoding="utf-8")
    sys.stdout = os.fdopen(1, "w", encoding="utf-8")
    sys.stderr = os.fdopen(2, "w", encoding="utf-8")
    sys.exit(program())


class Terminal:
    """`raw` is all that the program wrote, and `text` is that without escape sequences."""

    def __init__(self, columns):
        self.near, self._far = os.openpty()
        termios.tcsetwinsize(self._far, (30, columns))
        self.process = None
        self._bytes = b""

    def spawn(self, spawn, words, streams):
        self.process = spawn(
            *words,
            **{"stdin": self._far, "stdout": self._far, "stderr": self._far} | streams,
            env=os.environ,  # Without the COLUMNS that readline sets behind Python's back.
            start_new_session=True,
            # As the controlling terminal, it turns Ctrl-C into a signal.
            preexec_fn=lambda: fcntl.ioctl(2, termios.TIOCSCTTY, 0),
        )
        os.close(self._far)

    def fork(self, words):
        with Connection(self._far) as far:  # This is how a descriptor gets to the child.
            arguments = (far, list(map(str, words)), dict(os.environ))
            self.process = _Forked(target=_run_at_terminal, args=arguments)
            self.process.start()

    def close(self):
        if self.process:
            self.process.kill()
        os.close(self.near)

    @property
    def raw(self):
        return self._bytes.decode(errors="replace")

    @property
    def text(self):
        return re.sub(r"\x1b\[[0-9;?]*[a-zA-Z]|\r", "", self.raw)

    @property
    def shows_cursor(self):
        return self.raw.rfind("\x1b[?25h") > self.raw.rfind("\x1b[?25l")

    def press(self, keys):
        os.write(self.near, keys.encode())

    def expect(self, pattern):
        deadline = time.monotonic() + PATIENCE
        while not re.search(pattern, self.text):
            assert self._read(deadline), f"it ended without {pattern!r}:\n{self.text[-3000:]}"

    def finish(self):
        deadline = time.monotonic() + PATIENCE
        while self._read(deadline):
            pass
        return self.process.wait(PATIENCE)

    def _read(self, deadline):
        left = deadline - time.monotonic()
        assert left > 0, self.text[-3000:]
        assert select.select([self.near], [], [], left)[0], self.text[-3000:]
        try:
            more = os.read(self.near, 65_536)
        except OSError:
            return False
        self._bytes += more
        return bool(more)
