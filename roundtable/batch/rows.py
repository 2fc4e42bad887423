"""From the rows of a sheet to items: each row's task, and the sources and attachments that it names."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from roundtable.batch.items import BatchItem
from roundtable.batch.row_files import AttachmentsOnDisk, SentAttachments, names_in
from roundtable.batch.sheets.sheet import Row, Sheet
from roundtable.batch.sheets.tasks import task_maker
from roundtable.domain import inputs, limits
from roundtable.domain.errors import InvalidInputError, SetupError
from roundtable.domain.named_files import files_named, located
from roundtable.domain.runs import RunError
from roundtable.domain.text import fingerprint
from roundtable.domain.tooling import WebConfig
from roundtable.files.cells import StyledText, as_stored, text_of
from roundtable.runtime.sources import SourceList, StoredSources

# Words that end in a full stop, or many words.
_SENTENCE = re.compile(r" \S+[.!?]\Z|[。！？]|(?: \S+){8}")
_PATH = re.compile(r"\A(?:(?:https?|file)://|[A-Za-z]:[/\\]|[.~]*[/\\])|\.[A-Za-z][A-Za-z0-9]{1,3}[;|]?\Z")


@dataclass(frozen=True, slots=True)
class RowReader:
    """How the rows of one sheet give their tasks and name their files."""

    task: Callable[[Row], str]
    source_column: str | None
    text_column: str | None
    folder: Path
    attach_column: str | None

    def names(self, row: Row) -> list[str]:
        cell = text_of(row.cells.get(self.source_column or ""))
        return [] if _is_prose(cell, self.folder) else names_in(cell, self.folder)

    def attachment_names(self, row: Row) -> list[str]:
        return names_in(text_of(row.cells.get(self.attach_column)), self.folder) if self.attach_column else []

    def texts(self, row: Row) -> dict[str, str]:
        """The cells that are themselves sources, by their columns."""
        cells = {name: text_of(row.cells.get(name)).strip() for name in (self.text_column, self.source_column) if name}
        return {
            name: text
            for name, text in cells.items()
            if text and (name == self.text_column or _is_prose(text, self.folder))
        }

    def task_hash(self, row: Row) -> str:
        if any(isinstance(cell, StyledText) for cell in row.cells.values()):
            # A row must keep the hash that it had before fonts were read, or it would be paid for again.
            row = Row(row.number, {column: as_stored(cell) for column, cell in row.cells.items()})
        parts = [self.task(row), self.names(row), *self.texts(row).values()]
        attached = self.attachment_names(row)
        return fingerprint([*parts, attached] if attached else parts)[:24]


@dataclass(frozen=True, slots=True)
class ReadingOptions:
    """Which columns of a batch's input give a row's task and its files."""

    task_column: str | None
    task_template: str | None
    source_column: str | None
    text_column: str | None
    folder: str
    attach_column: str | None = None

    def reader(self, sheet: Sheet, *, source: Sheet) -> RowReader:
        """A reader for the input, which is `source`, or for an output made from it."""
        # The output has more columns than the input, so "the only column" must be named.
        only = source.columns[0] if len(source.columns) == 1 and self.task_template is None else None
        attach = self.attach_column and sheet.require(self.attach_column, "The attach column option")
        task = task_maker(sheet, column=self.task_column or only, template=self.task_template, about=attach)
        sources = self.source_column and sheet.require(self.source_column, "The source column option")
        text = self.text_column and sheet.require(self.text_column, "The text column option")
        return RowReader(task, sources, text, Path(self.folder), attach)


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
            for column, text in reader.texts(row).items():
                item.sources = merged(item.sources or SourceList(), await stored.keep_text(str(column), text))
            for name in names:
                if name not in read:
                    read[name] = await stored.read([located(name, reader.folder)], web)
                if not read[name].documents:
                    raise InvalidInputError(" ".join(read[name].warnings) or f"{name} holds nothing to read.")
                item.sources = merged(item.sources or SourceList(), read[name])
        except SetupError:
            raise
        except InvalidInputError as error:
            item.sources = None
            item.error = RunError(code=error.code, message=error.message)
    return items


async def add_attachments(
    items: list[BatchItem], reader: RowReader, files: AttachmentsOnDisk | SentAttachments
) -> None:
    """Give each row the attachments that it names. A row with one that cannot be shown fails, and costs nothing."""
    for item in items:
        try:
            found = [await files.find(name) for name in reader.attachment_names(item.row)]
        except SetupError:
            raise
        except InvalidInputError as error:
            item.error = item.error or RunError(code=error.code, message=error.message)
        else:
            item.attachments = tuple(dict.fromkeys(chain(*found)))


def merged(first: SourceList, second: SourceList) -> SourceList:
    documents = dict(first.documents)
    for name, digest in second.documents.items():
        free = name
        number = 1
        while documents.setdefault(free, digest) != digest:
            free = f"{name} ({(number := number + 1)})"
    return SourceList(documents, [*first.warnings, *second.warnings])


def _is_prose(cell: str, folder: Path) -> bool:
    """Whether a cell has sentences, such as an abstract's, and names no file. A mistyped path must still fail."""
    lines = [line.strip() for line in cell.split("\n")]
    if not any(_SENTENCE.search(line) and not _PATH.search(line) for line in lines):
        return False
    return not any(files_named(name, folder) for name in names_in(cell, folder))
