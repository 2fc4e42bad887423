"""What callers see of batches."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from roundtable.domain import inputs, notebook
from roundtable.domain.errors import InvalidInputError
from roundtable.domain.runs import Run, RunError, Usage
from roundtable.domain.table import Vote

# How the `blocked_reason` of a run or a batch begins while its calls are deferred.
WAITING_FOR_BATCH = "Waiting for the provider's batch"
OUTPUT_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".parquet")
ON_CHANGE_ADVICE = "Choose --on-change keep or --on-change rerun (in Python, on_change)."
BAD_BATCH_INPUT = "The batch's input must be a file's path, a list of tasks or dicts, or a data frame that is not lazy."


def batch_name(name: object, out: Path | None) -> str:
    if name is not None:
        return inputs.text("name", name)
    if out is None:
        raise InvalidInputError("Give the batch a name, or a file to write (out), so that it can be found again.")
    return inputs.text("output's name", out.stem, 255)


class Spending(BaseModel):
    """All that was ever spent under a batch's name, and the parts of it that its rows' usage lacks."""

    spent_usd: float = 0
    # Calls whose outcome a crash, a stop or a timeout hid, and what they are counted as against the cap.
    lost_calls: int = 0
    lost_cost_usd: float = 0
    # Runs of rows that have since been run again, changed or removed.
    replaced_cost_usd: float = 0
    # Set aside for deferred calls whose results are still to come.
    reserved_cost_usd: float = 0


class Batch(Spending):
    """A batch as the database knows it. `runs` counts those that its rows have now."""

    name: str
    out: str
    runs: dict[str, int]
    spent_usd: float
    spent_tokens: int
    max_cost_usd: float | None
    max_total_tokens: int | None
    updated_at: datetime


class BatchSummary(Spending):
    """Where a sheet stands, along the way and at the end. Each row is in exactly one of the five counts."""

    name: str
    out: str
    rows: int
    succeeded: int = 0
    waiting: int = 0
    failed: int = 0
    running: int = 0
    pending: int = 0
    # How many rows this invocation set out to work on, and how many of those it is through with.
    to_do: int = 0
    done_now: int = 0
    # Of the runs that the rows have now.
    usage: Usage = Usage()
    # For the whole sheet, from the mean of the rows that succeeded.
    projected_cost_usd: float | None = None
    projected_tokens: int | None = None
    seconds_left: float | None = None
    # Why it started no more rows: the code "budget", or a fault that would fail every row.
    stopped: RunError | None = None
    warnings: list[str] = []
    # The rows that succeeded although a seat was absent.
    short: int = 0
    # What rows are waiting for just now, such as a model that is down.
    blocked_reason: str | None = None
    # With a calibration: the rows that it accepted, and those that still need a review.
    accepted: int = 0
    to_review: int = 0
    # The rows that nobody has reviewed in which a field is disputed, or has no quote to support it.
    doubtful: int = 0
    # The failed rows that cannot run as they are, such as one with a blank task. A retry does not mend them.
    unusable: int = 0
    # Whether what the rows wait for comes without this process: a provider or a server has the work.
    _can_be_left: bool = False

    def _repr_html_(self) -> str:
        return notebook.summary_html(self)


@dataclass(frozen=True, slots=True)
class BatchRow:
    """A row of a batch, for its report. One with no run is pending, or failed with `error` before it had one."""

    number: int
    task: str
    run: Run | None
    error: str | None = None
    expected: str | None = None
    # What is expected of each field, spelled as in a tally. None cannot be read.
    labels: dict[str, str | None] = field(default_factory=dict)
    # From its task and its own sources, if it has a run.
    identity: str | None = None
    # What each seat's turn in the first round used.
    opening: dict[str, Usage] = field(default_factory=dict)
    # All that the row holds, by column.
    cells: dict[str, Any] = field(default_factory=dict)
    # What the calls that it took from an earlier run had used there.
    reused: Usage = field(default_factory=Usage)

    @property
    def full_usage(self) -> Usage:
        """What the row would have used with nothing to reuse, which is the figure to compare tables by."""
        return (self.run.usage if self.run else Usage()) + self.reused


class BatchRows(NamedTuple):
    """What a batch's report is made from."""

    name: str
    rows: list[BatchRow]
    vote: Vote
    spending: Spending = Spending()
    output_schema: dict[str, Any] | None = None
    # Sentences on what a calibration accepted, and what it promises.
    about_calibration: Sequence[str] = ()
    replaced_usage: Usage = Usage()


class ServedBatch(BaseModel):
    """A sheet that a server works through. Its `id` is the `batch` of its runs."""

    id: str
    name: str
    user_id: str
    table: str
    model: str
    # `waiting` is for people's answers. `stopped` starts no more rows until it is resumed, and `summary` says why.
    status: Literal["working", "waiting", "stopped", "done"]
    summary: BatchSummary
    spent_usd: float
    spent_tokens: int
    max_cost_usd: float | None
    max_total_tokens: int | None
    created_at: datetime
    # Set while only so many rows from the top may run.
    limit: int | None = None
    # Of the summary's running rows, those that wait for a worker, a model or a provider.
    queued: int = 0
    # In a dry run, the files that the `attach_column` names.
    attachment_names: list[str] = []
    # The command line or Python ran it on the server's database. Its runs have its `name`, and no server steers it.
    is_local: bool = False
    # What was used by runs that no row has now. It is part of what is spent, but not of the summary's usage.
    replaced_usage: Usage = Usage()


class ReviewQueue(BaseModel):
    """The next rows for one reviewer. The counts are of all the batch's rows that have a result."""

    runs: list[Run]
    # The verdicts that the table allows, if it lists them.
    choices: list[str]
    reviewed: int
    left: int
