"""Replacing a file, and showing beforehand what that would change."""

import os
import re
from collections.abc import Iterator
from difflib import unified_diff
from pathlib import Path

from roundtable.domain.text import clean_text
from roundtable.files.atomic import atomic_write
from roundtable.tools.workspace.paths import require_regular

DIFF_CHARS = 20_000
# `difflib` takes quadratic time or worse.
_COMPARED_BYTES = 1_000_000
_COMPARED_LINES = 10_000


def replace(file: Path, content: bytes) -> None:
    """Write a regular file all at once, and make its folders."""
    _existing(file)
    file.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(file) as stream:
        stream.write(content)


def diff(file: Path, name: str, content: str) -> str:
    """A unified diff from `file` to `content`, visibly cut if it is long. It is empty if they are the same."""
    old = _existing(file)
    new = _lines(content)
    before = _comparable_lines(file, old.st_size) if old else []
    label = f"a/{name}" if old else "/dev/null"
    if old and (before is None or len(new) > _COMPARED_LINES):
        before = []
        label = f"{label}\t({old.st_size:,} bytes, all replaced; not shown)"
    text = clean_text("".join(_terminated(unified_diff(before or [], new, label, f"b/{name}"))))
    if len(text) <= DIFF_CHARS:
        return text
    return f"{text[:DIFF_CHARS]}\n[… {len(text) - DIFF_CHARS:,} more characters of the diff are not shown]\n"


def _existing(file: Path) -> os.stat_result | None:
    try:
        status = file.stat()
    except FileNotFoundError:
        return None
    require_regular(status)
    return status


def _comparable_lines(file: Path, size: int) -> list[str] | None:
    if size > _COMPARED_BYTES or b"\0" in (data := file.read_bytes()):
        return None
    lines = _lines(data.decode(errors="replace"))
    return lines if len(lines) <= _COMPARED_LINES else None


def _lines(text: str) -> list[str]:
    # `splitlines` would also split at form feeds and the like, which a diff does not.
    return re.findall(r".*\n|.+", text)


def _terminated(lines: Iterator[str]) -> Iterator[str]:
    for line in lines:
        yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
