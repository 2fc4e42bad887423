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
from pathlib import Path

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
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


class Terminal:
    """`raw` is all that the program wrote, and `text` is that without escape sequences."""

    def __init__(self, spawn, words, columns=100, **streams):
        self.near, far = os.openpty()
        termios.tcsetwinsize(far, (30, columns))
        self.process = spawn(
            *words,
            **{"stdin": far, "stdout": far, "stderr": far} | streams,
            env=os.environ,  # Without the COLUMNS that readline sets behind Python's back.
            start_new_session=True,
            # As the controlling terminal, it turns Ctrl-C into a signal.
            preexec_fn=lambda: fcntl.ioctl(2, termios.TIOCSCTTY, 0),
        )
        os.close(far)
        self._bytes = b""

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
