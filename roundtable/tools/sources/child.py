"""The program that parses risky files for `isolation`, one after another.

A request is a line of JSON and then the file's bytes. A reply is a line of JSON.
"""

import faulthandler
import json
import os
import sys
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any

from roundtable.domain.text import excerpt
from roundtable.files.errors import UnreadableError
from roundtable.tools.sources import limits

_READERS = {"html": "html:read", "pdf": "pdf:read", "docx": "docx:read", "xlsx": "rows:read_workbook"}
OUT_OF_MEMORY = f"it is damaged, or needs more than {limits.MEMORY_BYTES // limits.MB:,} MB of memory"


def serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must not pass for a reply.
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError, OSError):  # Not every system allows it.
            resource.setrlimit(resource.RLIMIT_AS, (limits.MEMORY_BYTES, limits.MEMORY_BYTES))
    while line := sys.stdin.buffer.readline():
        request = json.loads(line)
        content = sys.stdin.buffer.read(request["size"])
        # The parent ends this process when time is up. This is in case the parent has died.
        faulthandler.dump_traceback_later(request["seconds"] + 5, exit=True)
        reply = _parse(content, request["kind"], request["charset"])
        faulthandler.cancel_dump_traceback_later()
        replies.write(json.dumps(reply).encode() + b"\n")
        replies.flush()


def _parse(content: bytes, kind: str, charset: str | None) -> dict[str, Any]:
    try:
        extracted = resolve_name(f"roundtable.tools.sources.readers.{_READERS[kind]}")(content, charset)
    except UnreadableError as error:
        return {"refused": str(error)}
    except MemoryError:
        return {"refused": OUT_OF_MEMORY}
    except Exception as error:
        return {"refused": f"it is not a readable {kind} file ({excerpt(str(error) or repr(error), 120)})"}
    # One character too many is enough for the parent to refuse it.
    return {"text": extracted.text[: limits.TEXT_CHARS + 1], "layout": extracted.layout}


if __name__ == "__main__":
    serve()
