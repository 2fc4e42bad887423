"""What a caller asks of a batch."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from roundtable.batch.rows import ReadingOptions
from roundtable.batch.sheets.excel import as_it_was_sent
from roundtable.batch.sheets.reading import parse_sheet, read_sheet, sheet_of
from roundtable.batch.sheets.sheet import Sheet
from roundtable.batch.sheets.tasks import template_columns
from roundtable.batch.sheets.writing import check_output
from roundtable.domain import inputs, limits
from roundtable.domain.access import Principal
from roundtable.domain.batches import BAD_BATCH_INPUT, BatchSummary, batch_name
from roundtable.domain.calibration import Calibration
from roundtable.domain.errors import InvalidInputError
from roundtable.domain.frames import Frame, is_frame
from roundtable.domain.keywords import Attachable, Source
from roundtable.domain.limits import NO_CAP
from roundtable.runtime.attachments import AttachedFile
from roundtable.runtime.requests import Launchable
from roundtable.runtime.sources import SourceList

Rows = str | PathLike[str] | Iterable[str | Mapping[str, Any]] | Frame


@dataclass(frozen=True, slots=True)
class UploadedSheet:
    name: str
    content: bytes


@dataclass(frozen=True, slots=True)
class BatchRequest:
    """docs/batches.md says what each of these does."""

    file: Rows | UploadedSheet
    table: Launchable
    out: str | PathLike[str] | None
    name: str | None = None
    sheet: str | None = None
    task_column: str | None = None
    task_template: str | None = None
    sources: Source | Sequence[Source] | None = None
    source_column: str | None = None
    text_column: str | None = None
    model: str | None = None
    max_cost_usd: float | None = None
    max_total_tokens: float | None = None
    concurrency: int = 8
    calibration: Calibration | Source | None = None
    stop_when_sure: bool | None = None
    on_change: Literal["keep", "rerun"] | None = None
    fresh: bool = False
    assume: bool = False
    retry_failed: bool = False
    retry_absent: bool = False
    patience_seconds: float = limits.PATIENCE_SECONDS
    deferred: bool = False
    limit: int | None = None
    dry_run: bool = False
    on_progress: Callable[[BatchSummary], None] | None = None
    # A server's: whose runs they are, the sources that it has read already, and its model for tables that name none.
    owner: Principal | None = None
    shared: SourceList | None = None
    usual_model: str | None = None
    attachments: Attachable | Sequence[Attachable] | None = None
    attach_column: str | None = None
    # A server's again: the attachments for all rows, and those that `attach_column` may name.
    attached: Sequence[AttachedFile] = ()
    row_attachments: Sequence[AttachedFile] = ()
    # Whether to drive the rows' runs here, if this process drives any. A server leaves them to its workers.
    drive: bool = True
    # Also a server's: to start no row but those that are retried, and the rules that `on_change` was chosen for.
    only_retries: bool = False
    decided_under: str | None = None

    def __post_init__(self) -> None:
        self._check_files()
        inputs.whole_number("concurrency", self.concurrency, 1, 10_000)
        inputs.seconds("patience_seconds", self.patience_seconds)
        inputs.cap("max_cost_usd", self.max_cost_usd, math.inf)
        if self.max_total_tokens not in (None, math.inf):
            inputs.whole_number("max_total_tokens", self.max_total_tokens, 1, NO_CAP)
        for name in ("sheet", "task_column", "task_template", "source_column", "text_column", "attach_column"):
            if (value := getattr(self, name)) is not None:
                inputs.text(name, value, limits.TASK_CHARS)
        if self.on_progress is not None and not callable(self.on_progress):
            raise InvalidInputError("on_progress must be a function.")
        if self.limit is not None:
            inputs.whole_number("limit", self.limit, 1, 10**9)
        if self.on_change not in (None, "keep", "rerun"):
            raise InvalidInputError("on_change must be 'keep' or 'rerun'.")

    def _check_files(self) -> None:
        if not (is_frame(self.file) or isinstance(self.file, str | PathLike | Iterable | UploadedSheet)):
            raise InvalidInputError(BAD_BATCH_INPUT)
        if not isinstance(self.out, str | PathLike | None):
            raise InvalidInputError("out must be the path of the file to write.")
        if out := self.out_path:
            check_output(out)
        if out and self.in_path and self.in_path.exists() and out.exists() and self.in_path.samefile(out):
            raise InvalidInputError(f"The output {self.out} is the input. Choose another file for it.")

    @property
    def batch_name(self) -> str:
        return batch_name(self.name, self.out_path)

    @property
    def out_path(self) -> Path | None:
        return None if self.out is None else Path(self.out).absolute()

    @property
    def output_name(self) -> str:
        """A name with the results' format. A server's batch gives them in the format that it came in."""
        return str(self.out or (self.file.name if isinstance(self.file, UploadedSheet) else ""))

    @property
    def in_path(self) -> Path | None:
        return Path(self.file).absolute() if isinstance(self.file, str | PathLike) else None

    @property
    def reading(self) -> ReadingOptions:
        folder = str(self.in_path.parent if self.in_path else Path())
        return ReadingOptions(
            self.task_column, self.task_template, self.source_column, self.text_column, folder, self.attach_column
        )

    def read(self) -> Sheet:
        named = filter(None, [self.task_column, self.source_column, self.text_column, self.attach_column])
        hints = [*named, *template_columns(self.task_template or "")]
        if isinstance(self.file, UploadedSheet):
            sheet = parse_sheet(self.file.content, self.file.name, sheet=self.sheet, hints=hints)
            return replace(as_it_was_sent(sheet), style=replace(sheet.style, is_foreign=True))
        if isinstance(self.file, str | PathLike):
            if Path(self.file).is_dir():
                raise InvalidInputError(
                    f"{self.file} is a folder, but a batch reads one sheet. For a row for each file, list their paths "
                    "in a column of a CSV file, and name that as the source column."
                )
            return read_sheet(self.file, sheet=self.sheet, hints=hints)
        return sheet_of(self.file)
