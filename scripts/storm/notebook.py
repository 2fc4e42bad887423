"""What really happened, written down outside the product: one file that every process appends to."""

import json
import os
import re
import secrets
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

# The fencing token under which the current task works. It tells an ousted owner from its successor.
TOKEN = ContextVar("token", default=0)


class Line(NamedTuple):
    """`kind` is "call" (a model or a reading tool), or "began" or "changed" (a changing tool)."""

    kind: str
    case: int
    place: str
    pid: int
    token: int
    # Unique to this line. A call puts it in its reply.
    stamp: str
    # The stamps of the earlier replies that the call was shown.
    shown: list[str]


def stamps_in(text: str) -> list[str]:
    return re.findall(r"stamp[a-p]{12}", text)


class Notebook:
    def __init__(self, path: Path) -> None:
        self._path, self._offset = path, 0
        self._lines: list[Line] = []
        path.touch()

    def write(self, kind: str, case: int, place: str, shown: str = "") -> str:
        stamp = "stamp" + "".join(secrets.choice("abcdefghijklmnop") for _ in range(12))
        line = Line(kind, case, place, os.getpid(), TOKEN.get(), stamp, stamps_in(shown))
        with self._path.open("ab", buffering=0) as file:
            file.write(f"\n{json.dumps(line)}\n".encode())
        return stamp

    def read(self) -> list[Line]:
        with self._path.open("rb") as file:
            file.seek(self._offset)
            whole, newline, _ = file.read().rpartition(b"\n")
        self._offset += len(whole + newline)
        # A kill can cut a line short, and then its call never went on.
        self._lines += [Line(*json.loads(text)) for text in whole.splitlines() if text.endswith(b"]]")]
        return self._lines
