"""Replacing a file that a person may have open."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from roundtable.domain.errors import InvalidInputError


class SheetLockedError(InvalidInputError):
    """The file is open in another program, and was left as it is."""

    code = "sheet_locked"


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """What is written takes the file's place all at once, or not at all."""
    target = path.resolve()
    _refuse_open(path, target)
    draft = target.with_name(f".roundtable-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as stream:
            with suppress(OSError):  # There may be no file yet, or a file system that has no modes.
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        _refuse_open(path, target)  # It may have been opened in the meantime.
        try:
            draft.replace(target)
        except PermissionError:
            raise SheetLockedError(f"{path} cannot be replaced. If it is open in Excel, close it.") from None
    except OSError as error:
        raise InvalidInputError(
            f"Cannot write {path}: {error.strerror or error}. Make room, or choose another path for the output."
        ) from None
    finally:
        draft.unlink(missing_ok=True)


def is_open(path: Path) -> bool:
    try:
        _refuse_open(path)
    except SheetLockedError:
        return True
    return False


def _refuse_open(*paths: Path) -> None:
    for path in filter(os.path.exists, paths):
        for program, name in (("Excel", f"~${path.name}"), ("LibreOffice", f".~lock.{path.name}#")):
            if os.path.lexists(lock := path.with_name(name)):
                raise SheetLockedError(f"{path} is open in {program}. Close it. If it is not open, delete {lock}.")
