"""Parsing in child processes, which can be ended when a file makes a parser hang, swell or crash."""

import atexit
import json
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import Any

from roundtable.files.errors import UnreadableError
from roundtable.tools.sources import child, limits
from roundtable.tools.sources.formats import Format
from roundtable.tools.threads import in_thread

_PROCESSES = min(os.cpu_count() or 1, 4)
_IDLE_SECONDS = 10
# What Python needs to start. A parser has no use for the rest, which may hold keys.
_PASSED_ON = ("SYSTEMROOT", "PYTHONHOME", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")


class _Child:
    def __init__(self) -> None:
        environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        self.idle_since = 0.0
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", child.__name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=environment | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        )

    def ask(self, request: dict[str, Any], content: bytes) -> bytes:
        """The reply, which lacks its line end if the process died."""
        assert self.process.stdin
        assert self.process.stdout
        try:
            self.process.stdin.writelines([json.dumps(request).encode(), b"\n", content])
            self.process.stdin.flush()
            return self.process.stdout.readline()
        except (OSError, ValueError):
            return b""

    def end(self) -> None:
        self.process.kill()
        with suppress(OSError), self.process:  # Closes the pipes, and reaps it.
            pass


class _Pool:
    """Keeps children for a while, since starting one costs more than parsing most files."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.slots = threading.Semaphore(_PROCESSES)
        self._lock = threading.Lock()
        self._idle: list[_Child] = []
        self._sweeping = False

    def take(self) -> _Child:
        with self._lock:
            while self._idle:
                if (found := self._idle.pop()).process.poll() is None:
                    return found
                found.end()
        return _Child()

    def keep(self, idle: _Child) -> None:
        with self._lock:
            idle.idle_since = time.monotonic()
            self._idle.append(idle)
            if not self._sweeping:
                self._sweeping = True
                threading.Thread(target=self._sweep, daemon=True).start()

    def end_idle(self, seconds: float = 0) -> bool:
        """Ends those that have been idle so long, and says whether any are left."""
        with self._lock:
            while self._idle and time.monotonic() - self._idle[0].idle_since >= seconds:
                self._idle.pop(0).end()
            self._sweeping = bool(self._idle)
            return self._sweeping

    def _sweep(self) -> None:
        while self.end_idle(_IDLE_SECONDS):
            time.sleep(_IDLE_SECONDS / 2)


_pool = _Pool()
atexit.register(_pool.end_idle)
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_pool.reset)


class Parsing:
    """One file's turn in a child process. It gives the text and the layout."""

    def __init__(self, content: bytes, form: Format) -> None:
        self._content, self._form = content, form
        allowed = limits.BASE_SECONDS + limits.SECONDS_PER_MB * len(content) / limits.MB
        self._seconds = min(allowed, limits.MAX_SECONDS)
        self._lock = threading.Lock()
        self._child: _Child | None = None
        self._stopped = False

    async def run(self) -> tuple[str, dict[str, Any]]:
        try:
            return await in_thread(self._parse)
        finally:
            self._stop()

    def _parse(self) -> tuple[str, dict[str, Any]]:
        with _pool.slots:
            line = self._exchange()
        if not line.endswith(b"\n"):
            too_slow = f"reading it took more than {self._seconds:.0f} seconds"
            raise UnreadableError(too_slow if self._stopped else child.OUT_OF_MEMORY)
        reply = json.loads(line)
        if "refused" in reply:
            raise UnreadableError(reply["refused"])
        return reply["text"], reply["layout"]

    def _exchange(self) -> bytes:
        with self._lock:
            if self._stopped:
                return b""
            self._child = parser = _pool.take()
        request = {"kind": self._form.kind, "charset": self._form.charset, "size": len(self._content)}
        deadline, line = threading.Timer(self._seconds, self._stop), b""
        deadline.daemon = True
        deadline.start()
        try:
            line = parser.ask(request | {"seconds": self._seconds}, self._content)
        finally:
            deadline.cancel()
            with self._lock:
                self._child = None
            if line.endswith(b"\n") and not self._stopped:
                _pool.keep(parser)
            else:
                parser.end()
        return line

    def _stop(self) -> None:
        with self._lock:
            self._stopped = True
            if self._child:
                self._child.process.kill()
