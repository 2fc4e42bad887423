"""Replacing a file that a person may have open."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from roundtable.domain.errors import InvalidInputError
from roundtable.files.atomic import atomic_write


class SheetLockedError(InvalidInputError):
    """The file is open in another program, and was left as it is."""

    code = "sheet_locked"


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Replace the file with what is written, all at once, unless a spreadsheet program has it open."""
    target = path.resolve()
    _refuse_open(path, target)
    is_written = False
    try:
        with atomic_write(target) as stream:
            yield stream
            _refuse_open(path, target)  # It may have been opened in the meantime.
            is_written = True
    except OSError as error:
        if is_written and isinstance(error, PermissionError):
            raise SheetLockedError(f"{path} cannot be replaced. If it is open in Excel, close it.") from None
        raise InvalidInputError(
            f"Cannot write {path}: {error.strerror or error}. Make room, or choose another path for the output."
        ) from None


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
