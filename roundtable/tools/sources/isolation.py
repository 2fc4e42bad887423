"""Parsing in child processes, which can be ended when a file makes a parser hang, swell or crash.

The pools of multiprocessing, pebble and anyio run the user's script again in each child, and pass on the keys in
the environment. So this module is the child's program too. It takes pickled requests, and replies in lines of JSON.
"""

import faulthandler
import json
import os
import pickle
import sys
import threading
from contextlib import suppress
from pkgutil import resolve_name
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

import anyio
from anyio.lowlevel import RunVar

from roundtable.domain.text import excerpt
from roundtable.files.errors import UnreadableError
from roundtable.tools.processes import tied_to_us
from roundtable.tools.sources import limits
from roundtable.tools.threads import in_thread

_PROCESSES = min(os.cpu_count() or 1, 4)
_IDLE_SECONDS = 10
# What Python needs to start. A parser has no use for the rest, which may hold keys.
_PASSED_ON = ("SYSTEMROOT", "PYTHONHOME", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
OCR = "picture"
ATTACHMENT = "image or PDF"
SMALLER = "stored picture"
_READERS = {
    "html": "html:read",
    "pdf": "pdf.document:read",
    "docx": "word.document:read",
    "xlsx": "xlsx:read",
    "image": "pictures:read",
    OCR: "pictures:recognise",
    ATTACHMENT: "attachments:read",
    SMALLER: "attachments:shrink",
}
_OUT_OF_MEMORY = f"it is damaged, or needs more than {limits.MEMORY_BYTES // limits.MB:,} MB of memory"


class _Pool:
    """Children that do one sort of work."""

    def __init__(self, size: int, memory_bytes: int) -> None:
        self.memory_bytes = memory_bytes
        # Starting a child costs more than parsing most files, so each is kept until its timer ends it.
        self.idle: dict[Popen[bytes], threading.Timer] = {}
        self._size = size
        self._limiter = RunVar[anyio.CapacityLimiter]("parser_limiter")

    @property
    def limiter(self) -> anyio.CapacityLimiter:
        if self._limiter.get(None) is None:
            self._limiter.set(anyio.CapacityLimiter(self._size))
        return self._limiter.get()


_parsers = _Pool(_PROCESSES, limits.MEMORY_BYTES)
_recognisers = _Pool(1, limits.OCR_MEMORY_BYTES)  # One already uses every core.


async def parse(content: bytes, kind: str, *options: object) -> tuple[str, dict[str, Any]]:
    """The text and layout that this kind's reader gives. Raises `UnreadableError`. Cancelling it ends the child."""
    seconds = min(limits.BASE_SECONDS + limits.SECONDS_PER_MB * len(content) / limits.MB, limits.MAX_SECONDS)
    pool = _parsers
    if kind == OCR:
        seconds = limits.OCR_SECONDS
        pool = _recognisers
    elif kind == ATTACHMENT:  # A small file may have many pages to draw.
        seconds = limits.MAX_SECONDS
    async with pool.limiter:
        child = _take(pool)
        reply = None
        try:
            with anyio.fail_after(seconds):
                reply = await in_thread(lambda: _ask(child, (content, kind, options, seconds)))
        except TimeoutError:
            raise UnreadableError(f"reading it took more than {seconds:.0f} seconds") from None
        finally:
            if reply:
                _keep(pool, child)
            else:
                _end(child)
    if "refused" in reply:
        raise UnreadableError(reply["refused"])
    return reply["text"], reply["layout"]


def _take(pool: _Pool) -> Popen[bytes]:
    with suppress(KeyError):
        while True:
            child, timer = pool.idle.popitem()
            timer.cancel()
            if child.poll() is None:
                return child
            _end(child)
    environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
    environment["OPENBLAS_NUM_THREADS"] = "1"  # numpy's threads count against the memory limit.
    command = tied_to_us([sys.executable, "-P", "-m", __name__, str(pool.memory_bytes)])
    return Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=environment)


def _ask(child: Popen[bytes], request: object) -> Any:
    assert child.stdin
    assert child.stdout
    try:
        pickle.dump(request, child.stdin)
        child.stdin.flush()
        return json.loads(child.stdout.readline())
    except (OSError, ValueError):
        raise UnreadableError(_OUT_OF_MEMORY) from None


def _keep(pool: _Pool, child: Popen[bytes]) -> None:
    def expire() -> None:
        if pool.idle.pop(child, None):
            _end(child)

    timer = threading.Timer(_IDLE_SECONDS, expire)
    timer.daemon = True
    pool.idle[child] = timer
    timer.start()


def _end(child: Popen[bytes]) -> None:
    child.kill()
    with suppress(OSError), child:  # Closes the pipes, and reaps it.
        pass


def _serve(memory_bytes: int) -> None:
    """Be the child: parse one file after another."""
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever a library prints must not pass for a reply.
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError, OSError):  # Not every system allows it.
            resource.setrlimit(resource.RLIMIT_AS, (memory_bytes, memory_bytes))
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        content, kind, options, seconds = pickle.load(sys.stdin.buffer)
        # On Windows, nothing else ends a busy child whose parent has died.
        faulthandler.dump_traceback_later(seconds + 5, exit=True)
        reply = _reply(content, kind, options)
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(reply), file=replies, flush=True)


def _reply(content: bytes, kind: str, options: tuple[object, ...]) -> dict[str, Any]:
    try:
        extracted = resolve_name(f"roundtable.tools.sources.readers.{_READERS[kind]}")(content, *options)
    except UnreadableError as error:
        return {"refused": str(error)}
    except MemoryError:
        return {"refused": _OUT_OF_MEMORY}
    except Exception as error:
        return {"refused": f"it is not a readable {kind} file ({excerpt(str(error) or repr(error), 120)})"}
    # One character too many is enough for the parent to refuse it.
    return {"text": extracted.text[: limits.TEXT_CHARS + 1], "layout": extracted.layout}


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
