"""The files and URLs that a caller's sources stand for."""

import os
import stat
from collections.abc import Sequence
from pathlib import Path

from roundtable.domain.errors import TooLargeError
from roundtable.domain.source_files import Entry, at_path, cause_of
from roundtable.domain.text import clean_text
from roundtable.tools.sources import limits
from roundtable.tools.sources.documents import UnreadableError
from roundtable.tools.sources.formats import check_size, is_url


def list_entries(sources: Sequence[str | os.PathLike[str]]) -> list[Entry]:
    entries: dict[Entry, None] = {}
    for source in [os.fspath(source) for source in sources]:
        for entry in [Entry(clean_text(source))] if is_url(source) else at_path(source):
            entries[entry] = None
            if len(entries) > limits.FILES:
                raise TooLargeError(f"The sources hold more than {limits.FILES:,} files. Name a smaller folder.")
    return list(entries)


def read_file(path: Path) -> bytes:
    try:
        # Before it is opened: that alone would wait for ever on a pipe, and may set a device going.
        if not stat.S_ISREG((status := path.stat()).st_mode):
            raise UnreadableError("it is not a regular file")
        check_size(status.st_size)
        with path.open("rb") as file:
            return file.read(status.st_size)
    except OSError as error:
        raise UnreadableError(cause_of(error)) from None
