"""From the rows of a sheet to items: each row's task, and the sources that it names."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from roundtable.batch.items import BatchItem
from roundtable.batch.sheets.sheet import Row, Sheet
from roundtable.domain import inputs, limits
from roundtable.domain.errors import InvalidInputError, SetupError
from roundtable.domain.runs import RunError
from roundtable.domain.source_files import is_url
from roundtable.domain.text import fingerprint
from roundtable.domain.tooling import WebConfig
from roundtable.files.cells import text_of
from roundtable.runtime.sources import SourceList, StoredSources


@dataclass(frozen=True, slots=True)
class RowReader:
    """How the rows of one sheet give their tasks and name their sources."""

    task: Callable[[Row], str]
    source_column: str | None
    folder: Path

    def names(self, row: Row) -> list[str]:
        return _names(text_of(row.cells.get(self.source_column or "")), self.folder)

    def task_hash(self, row: Row) -> str:
        return fingerprint([self.task(row), self.names(row)])[:24]


async def make_items(sheet: Sheet, reader: RowReader, stored: StoredSources, web: WebConfig) -> list[BatchItem]:
    """Reads each row's own sources, so that a row with a bad one fails before anything is spent on it."""
    items = []
    seen = Counter[str]()
    read = dict[str, SourceList]()
    for row in sheet.rows:
        task = reader.task(row)
        names = reader.names(row)
        same = reader.task_hash(row)
        seen[same] += 1
        items.append(item := BatchItem(row, task, f"{same}.{seen[same]}"))
        try:
            inputs.text("task", task, limits.TASK_CHARS)
            for name in names:
                if name not in read:
                    read[name] = await stored.read([_located(name, reader.folder)], web)
                if not read[name].documents:
                    raise InvalidInputError(" ".join(read[name].warnings) or f"{name} holds nothing to read.")
                item.sources = merged(item.sources or SourceList(), read[name])
        except SetupError:
            raise
        except InvalidInputError as error:
            item.sources = None
            item.error = RunError(code=error.code, message=error.message)
    return items


def merged(first: SourceList, second: SourceList) -> SourceList:
    documents = dict(first.documents)
    for name, digest in second.documents.items():
        free = name
        number = 1
        while documents.setdefault(free, digest) != digest:
            free = f"{name} ({(number := number + 1)})"
    return SourceList(documents, [*first.warnings, *second.warnings])


def _names(cell: str, folder: Path) -> list[str]:
    """One on each line, or with ";" between them, unless that is part of a file's name."""
    lines = [line.strip() for line in cell.split("\n")]
    parts = ([line] if _exists(folder, line) else re.split(r"\s*[;|]\s+|[;|](?!\S*=)", line) for line in lines)
    return [name.strip() for names in parts for name in names if name.strip()]


def _located(name: str, folder: Path) -> str:
    """Beside the sheet, or else from the current folder."""
    if is_url(name):
        return name
    for spelling in (name, name.replace("\\", "/")):
        for start in (folder, Path()):
            if _exists(start, spelling):
                return str(start / spelling)
    return name


def _exists(folder: Path, name: str) -> bool:
    try:
        return bool(name) and (folder / name).exists()
    except (OSError, ValueError):
        return False
