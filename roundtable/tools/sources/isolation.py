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
_READERS = {"html": "html:read", "pdf": "pdf:read", "docx": "docx:read", "xlsx": "rows:read_workbook"}
_OUT_OF_MEMORY = f"it is damaged, or needs more than {limits.MEMORY_BYTES // limits.MB:,} MB of memory"

_limiter = RunVar[anyio.CapacityLimiter]("parser_limiter")
# Starting a child costs more than parsing most files, so each is kept until its timer ends it.
_idle: dict[Popen[bytes], threading.Timer] = {}


async def parse(content: bytes, kind: str, charset: str | None) -> tuple[str, dict[str, Any]]:
    """The file's text and layout. Raises `UnreadableError`. Cancelling it ends the child."""
    seconds = min(limits.BASE_SECONDS + limits.SECONDS_PER_MB * len(content) / limits.MB, limits.MAX_SECONDS)
    if _limiter.get(None) is None:
        _limiter.set(anyio.CapacityLimiter(_PROCESSES))
    async with _limiter.get():
        child = _take()
        reply = None
        try:
            with anyio.fail_after(seconds):
                reply = await in_thread(lambda: _ask(child, (content, kind, charset, seconds)))
        except TimeoutError:
            raise UnreadableError(f"reading it took more than {seconds:.0f} seconds") from None
        finally:
            if reply:
                _keep(child)
            else:
                _end(child)
    if "refused" in reply:
        raise UnreadableError(reply["refused"])
    return reply["text"], reply["layout"]


def _take() -> Popen[bytes]:
    with suppress(KeyError):
        while True:
            child, timer = _idle.popitem()
            timer.cancel()
            if child.poll() is None:
                return child
            _end(child)
    environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
    environment["OPENBLAS_NUM_THREADS"] = "1"  # openpyxl loads numpy, whose threads count against the memory limit.
    command = tied_to_us([sys.executable, "-P", "-m", __name__])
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


def _keep(child: Popen[bytes]) -> None:
    def expire() -> None:
        if _idle.pop(child, None):
            _end(child)

    timer = threading.Timer(_IDLE_SECONDS, expire)
    timer.daemon = True
    _idle[child] = timer
    timer.start()


def _end(child: Popen[bytes]) -> None:
    child.kill()
    with suppress(OSError), child:  # Closes the pipes, and reaps it.
        pass


def _serve() -> None:
    """Be the child: parse one file after another."""
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever a library prints must not pass for a reply.
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError, OSError):  # Not every system allows it.
            resource.setrlimit(resource.RLIMIT_AS, (limits.MEMORY_BYTES, limits.MEMORY_BYTES))
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        content, kind, charset, seconds = pickle.load(sys.stdin.buffer)
        # On Windows, nothing else ends a busy child whose parent has died.
        faulthandler.dump_traceback_later(seconds + 5, exit=True)
        reply = _reply(content, kind, charset)
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(reply), file=replies, flush=True)


def _reply(content: bytes, kind: str, charset: str | None) -> dict[str, Any]:
    try:
        extracted = resolve_name(f"roundtable.tools.sources.readers.{_READERS[kind]}")(content, charset)
    except UnreadableError as error:
        return {"refused": str(error)}
    except MemoryError:
        return {"refused": _OUT_OF_MEMORY}
    except Exception as error:
        return {"refused": f"it is not a readable {kind} file ({excerpt(str(error) or repr(error), 120)})"}
    # One character too many is enough for the parent to refuse it.
    return {"text": extracted.text[: limits.TEXT_CHARS + 1], "layout": extracted.layout}


if __name__ == "__main__":
    _serve()
