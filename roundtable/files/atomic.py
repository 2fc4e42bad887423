"""Replacing a file all at once."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def atomic_write(file: Path) -> Iterator[BinaryIO]:
    """Replace the file with what is written, keeping its mode. Even after a crash it is the old file or the new."""
    draft = file.with_name(f".roundtable-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as stream:
            with suppress(OSError):  # There may be no file yet, or a file system that has no modes.
                shutil.copymode(file, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
