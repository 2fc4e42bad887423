"""The options of `batch`: as the library takes them, and as words, to print the command again."""

import math
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Group, Parameter

from roundtable.cli.hints import option
from roundtable.cli.options import Model, Prose, TableName, repeatable
from roundtable.domain.errors import InvalidInputError

if TYPE_CHECKING:
    from roundtable.domain.keywords import BatchOptions

_ROWS = Parameter(group=Group("Reading the rows", sort_key=0))
_SPENDING = Parameter(group=Group("Spending", sort_key=0.5))
_COLUMN = Parameter(metavar="COLUMN")


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class BatchFlags:
    out: Annotated[str, Parameter(metavar="FILE")]
    """Where to write the results: a .csv, .tsv, .xlsx or .jsonl file."""

    table: TableName = None
    """A table's file, or a built-in table's name."""

    model: Model = None

    name: Annotated[str | None, Parameter(metavar="NAME")] = None
    """The batch's name, by default the output file's."""

    expected_column: Annotated[str | None, _COLUMN] = None
    """The column with the right answers. A report that scores the panel is written beside the output."""

    workers: bool = False
    """Leave the rows to workers. This command queues them, waits, and writes the output."""

    sheet: Annotated[str | None, Parameter(metavar="NAME"), _ROWS] = None
    """The worksheet of an xlsx file."""

    task_column: Annotated[str | None, _COLUMN, _ROWS] = None
    """By default the column called task, question or prompt, or the only one."""

    task_template: Annotated[str | None, Prose, Parameter(metavar="TEXT"), _ROWS] = None
    """Make each task from several columns, as in "Is {company} based in {country}?"."""

    source: Annotated[list[str] | None, repeatable("PATH"), _ROWS] = None
    """A file, folder or URL for every row to search and quote. It may be repeated."""

    source_column: Annotated[str | None, _COLUMN, _ROWS] = None
    """The column in which each row names its own sources."""

    max_cost: Annotated[float | None, Parameter(metavar="USD"), _SPENDING] = None
    """A cap on all that is ever spent under the batch's name. It is remembered, and inf lifts it."""

    max_tokens: Annotated[float | None, Parameter(metavar="N"), _SPENDING] = None
    """The same in tokens, for models with no known price."""

    concurrency: Annotated[int | None, Parameter(metavar="N"), _SPENDING] = None
    """How many rows to work on at once, by default 8."""

    on_change: Annotated[Literal["keep", "rerun"] | None, Parameter(metavar="CHOICE"), _SPENDING] = None
    """What to do with finished rows if the table, the model or the shared sources have changed."""

    retry_failed: Annotated[bool, _SPENDING] = False
    """Resume the rows that failed."""

    limit: Annotated[int | None, Parameter(metavar="N"), _SPENDING] = None
    """Run only the first N rows, and project the cost of all."""

    dry_run: Annotated[bool, _SPENDING] = False
    """Check everything and say what would be done, but run and write nothing."""

    def keywords(self) -> "BatchOptions":
        keywords: BatchOptions = {
            "name": self.name,
            "sheet": self.sheet,
            "task_column": self.task_column,
            "task_template": self.task_template,
            "sources": self.source,
            "source_column": self.source_column,
            "model": self.model,
            "max_cost_usd": self.max_cost,
            "max_total_tokens": _whole_tokens(self.max_tokens),
            "on_change": self.on_change,
            "retry_failed": self.retry_failed,
            "limit": self.limit,
            "dry_run": self.dry_run,
        }
        if self.concurrency is not None:
            keywords["concurrency"] = self.concurrency
        return keywords

    def words(self, **changes: object) -> list[str]:
        """These options as typed, with some changed. None or False leaves one out."""
        words = []
        for field in fields(self):
            flag = "--" + field.name.replace("_", "-")
            value = changes.get(field.name, getattr(self, field.name))
            if value is True:
                words.append(flag)
            elif isinstance(value, list):
                words += option(flag, *value)
            elif value is not None and value is not False:
                words += option(flag, f"{value:.15g}" if isinstance(value, float) else str(value))
        return words


def _whole_tokens(cap: float | None) -> float | None:
    if cap is None or cap == math.inf:
        return cap
    if not cap.is_integer():
        raise InvalidInputError("--max-tokens takes a whole number, or inf.")
    return int(cap)
