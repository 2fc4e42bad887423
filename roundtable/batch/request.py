"""What a caller asks of a batch."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Literal

from roundtable.batch.sheets.reading import read_sheet, sheet_of
from roundtable.batch.sheets.sheet import Sheet
from roundtable.batch.sheets.tasks import template_columns
from roundtable.batch.sheets.writing import check_output
from roundtable.domain import inputs, limits
from roundtable.domain.access import Principal
from roundtable.domain.batches import BatchSummary
from roundtable.domain.errors import InvalidInputError
from roundtable.domain.keywords import Source
from roundtable.runtime.orders import TableSource
from roundtable.runtime.questions import NO_CAP
from roundtable.runtime.sources import SourceList

Rows = str | PathLike[str] | Iterable[str | Mapping[str, Any]]


@dataclass(frozen=True, slots=True)
class BatchRequest:
    """docs/batches.md says what each of these does."""

    file: Rows
    table: TableSource
    out: str | PathLike[str]
    name: str | None = None
    sheet: str | None = None
    task_column: str | None = None
    task_template: str | None = None
    sources: Source | Sequence[Source] | None = None
    source_column: str | None = None
    model: str | None = None
    max_cost_usd: float | None = None
    max_total_tokens: float | None = None
    concurrency: int = 8
    on_change: Literal["keep", "rerun"] | None = None
    retry_failed: bool = False
    limit: int | None = None
    dry_run: bool = False
    on_progress: Callable[[BatchSummary], None] | None = None
    # A server's: whose runs they are, and the sources that it has read already.
    owner: Principal | None = None
    shared: SourceList | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.out, str | PathLike):
            raise InvalidInputError("out must be the path of the file to write.")
        check_output(self.out_path)
        inputs.whole_number("concurrency", self.concurrency, 1, 10_000)
        inputs.cap("max_cost_usd", self.max_cost_usd, math.inf)
        if self.max_total_tokens not in (None, math.inf):
            inputs.whole_number("max_total_tokens", self.max_total_tokens, 1, NO_CAP)
        for name in ("sheet", "task_column", "task_template", "source_column"):
            if (value := getattr(self, name)) is not None:
                inputs.text(name, value, limits.TASK_CHARS)
        if not isinstance(self.file, str | PathLike | Iterable):
            raise InvalidInputError("The batch's input must be a file's path, or a list of tasks or of dicts.")
        if self.on_progress is not None and not callable(self.on_progress):
            raise InvalidInputError("on_progress must be a function.")
        if self.limit is not None:
            inputs.whole_number("limit", self.limit, 1, 10**9)
        if self.on_change not in (None, "keep", "rerun"):
            raise InvalidInputError("on_change must be 'keep' or 'rerun'.")
        if self.in_path and self.in_path.exists() and self.out_path.exists() and self.in_path.samefile(self.out_path):
            raise InvalidInputError(f"The output {fspath(self.out)} is the input. Choose another file for it.")

    @property
    def batch_name(self) -> str:
        return inputs.name("name", self.name) or inputs.text("output's name", self.out_path.stem, 255)

    @property
    def out_path(self) -> Path:
        return Path(self.out).absolute()

    @property
    def in_path(self) -> Path | None:
        return Path(self.file).absolute() if isinstance(self.file, str | PathLike) else None

    def read(self) -> Sheet:
        if not isinstance(self.file, str | PathLike):
            return sheet_of(self.file)
        hints = [*filter(None, [self.task_column, self.source_column]), *template_columns(self.task_template or "")]
        sheet = read_sheet(self.file, sheet=self.sheet, hints=hints)
        return replace(sheet, style=replace(sheet.style, is_foreign=self.owner is not None))
