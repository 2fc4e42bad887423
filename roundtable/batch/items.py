"""A row of the sheet, with what identifies it and the run that it has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from roundtable.batch.cells import UNUSED, DataColumn, cells_of, question_text, shown_pause, tints_of
from roundtable.batch.corrections import Correction, reviewed_cells
from roundtable.batch.sheets.sheet import NO_TINTS, Row, Tint
from roundtable.domain.runs import ENDED, Pause, Review, Run, RunError, Usage
from roundtable.domain.source_files import is_url
from roundtable.domain.text import fingerprint
from roundtable.files.cells import Cell
from roundtable.runtime.amounts import Amount
from roundtable.runtime.attachments import AttachedFile, attached_hashes
from roundtable.runtime.labels import Label
from roundtable.runtime.requests import RowMark
from roundtable.runtime.sources import SourceList


class RowUsage(NamedTuple):
    """A `Usage` in a tenth of the memory."""

    model_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = 0.0
    estimated: bool = False
    cached_tokens: int = 0
    reasoning_tokens: int = 0

    @classmethod
    def of(cls, usage: Usage) -> "RowUsage":
        return cls(*(getattr(usage, name) for name in cls._fields))

    @property
    def amount(self) -> Amount:
        return Amount(self.cost_usd or 0, self.input_tokens + self.output_tokens)


def total_of(usages: Sequence[RowUsage]) -> Usage:
    # Adding ten thousand models one by one is too slow for a progress bar.
    costs = [usage.cost_usd for usage in usages]
    return Usage(
        model_calls=sum(usage.model_calls for usage in usages),
        input_tokens=sum(usage.input_tokens for usage in usages),
        output_tokens=sum(usage.output_tokens for usage in usages),
        cached_tokens=sum(usage.cached_tokens for usage in usages),
        reasoning_tokens=sum(usage.reasoning_tokens for usage in usages),
        cost_usd=None if None in costs else round(sum(filter(None, costs)), 12),
        estimated=any(usage.estimated for usage in usages),
    )


@dataclass(slots=True)
class RunSummary:
    """As much of a run as a batch keeps in memory."""

    id: str
    mark: RowMark
    status: str
    error: RunError | None
    usage: RowUsage
    pauses: Sequence[Pause]
    cells: dict[str, Cell]
    tints: Mapping[str, Tint]
    is_short: bool
    data: Mapping[str, DataColumn]
    # The panel's verdict and data, if it has a result.
    label: Label | None
    review: Review | None
    # A provider may have its calls, and bill them.
    is_deferred: bool

    @classmethod
    def of(cls, run: Run, mark: RowMark, data: Mapping[str, DataColumn]) -> "RunSummary":
        is_short = bool(run.result and run.result.absent)
        cells = cells_of(run, data)
        usage = RowUsage.of(run.usage)
        tints = tints_of(run, data) or NO_TINTS
        pauses = tuple(run.pauses)
        label = Label.of(run.result) if run.result else None
        outcome = (run.status, run.error, usage, pauses, cells, tints, is_short)
        return cls(run.id, mark, *outcome, data, label, run.review, run.is_deferred)

    @property
    def lacks_quorum(self) -> bool:
        return self.error is not None and self.error.code == "no_quorum"

    @property
    def has_work(self) -> bool:
        """Whether anything would be lost with it. A rerun may have reused every one of its calls."""
        return bool(self.usage.model_calls or self.usage.input_tokens) or self.is_deferred or self.status == "succeeded"

    def reviewed_cells(self) -> dict[str, Cell]:
        return reviewed_cells(self.review, self.label or Label(None, None), self.data) if self.review else {}


def task_hash_in(identity: str) -> str:
    return identity.partition(".")[0]


@dataclass(slots=True, eq=False)
class BatchItem:
    row: Row
    task: str
    # From the task, the names of the row's own files, and how many equal rows come before it.
    identity: str
    sources: SourceList | None = None
    attachments: Sequence[AttachedFile] = ()
    # Why the row cannot run in this invocation.
    error: RunError | None = None
    # An error that does not matter while the row keeps its run, such as a file that has gone since.
    source_error: RunError | None = None
    run: RunSummary | None = None
    # Every run that it has had, those under other rules too.
    run_ids: list[str] = field(default_factory=list)
    # Those of them that have not ended.
    open_run_ids: tuple[str, ...] = ()
    # What the first of them to succeed used, unless that is the only one.
    first_usage: RowUsage | None = None
    is_running: bool = False
    # What the user typed into the output: their own cells, and a reply with the question that it is for.
    added: dict[str, Cell] = field(default_factory=dict)
    reply: str = ""
    replied_to: str = ""
    correction: Correction | None = None

    def add_earlier(self, run: Run) -> None:
        """Take in a stored run of the row. They come newest first."""
        if self.run_ids and run.status == "succeeded":
            self.first_usage = RowUsage.of(run.usage)
        self.run_ids.append(run.id)
        if run.status not in ENDED:
            self.open_run_ids += (run.id,)

    @property
    def full_usage(self) -> RowUsage:
        """What such a row takes. A rerun's own usage lacks the calls that it reused."""
        assert self.run
        return max(self.run.usage, self.first_usage or RowUsage(), key=lambda usage: usage.model_calls)

    @property
    def task_hash(self) -> str:
        return task_hash_in(self.identity)

    def content(self, *, with_scans: bool) -> str:
        """A hash of the row's own files."""
        own = self.sources.files(with_scans=with_scans) if self.sources else {}
        # A page may differ at each visit, so a URL counts by its name alone.
        files = {name: digest for name, digest in own.items() if not is_url(name)}
        files |= attached_hashes(self.attachments)
        return fingerprint(files)[:16] if files else ""

    def swap_runs(self, other: "BatchItem") -> None:
        for name in ("identity", "run", "run_ids", "open_run_ids", "error", "source_error"):
            mine = getattr(self, name)
            setattr(self, name, getattr(other, name))
            setattr(other, name, mine)

    @property
    def status(self) -> str:
        if self.is_running:
            return "running"
        return "failed" if self.error else self.run.status if self.run else "pending"

    @property
    def has_reply(self) -> bool:
        """A reply belongs to the question that stood beside it, so it can never fill a later one."""
        if not (self.reply and self.run and self.run.pauses) or self.reply.startswith(UNUSED):
            return False
        pause = shown_pause(self.run.pauses)
        return pause.kind == "clarification" and self.replied_to.split() == question_text(pause).split()

    @property
    def has_stray_reply(self) -> bool:
        return bool(self.reply) and not self.has_reply and not self.reply.startswith(UNUSED)

    def cells(self, rules: str) -> dict[str, Cell]:
        reviewed = self.run.reviewed_cells() if self.run else {}
        corrected = reviewed.pop("rt_warnings", None)
        ours: dict[str, Cell] = {
            **(self.run.cells if self.run else {}),
            **reviewed,
            "rt_status": self.status,
            "rt_reply": f"{UNUSED} {self.reply}" if self.has_stray_reply else self.reply,
        }
        if self.error:
            ours["rt_error"] = f"{self.error.code}: {self.error.message}"
        if self.correction:
            ours["rt_correction"] = self.correction.text
        caveats = [
            self.correction and self.correction.problem and f"The correction was not used. {self.correction.problem}",
            corrected,
            self.run and self.run.mark.rules != rules and "Made with an earlier table, model or shared sources.",
            self.source_error and f"Made with sources that cannot be read now. {self.source_error.message}",
        ]
        if warnings := [str(text) for text in (*caveats, ours.get("rt_warnings")) if text]:
            ours["rt_warnings"] = "\n".join(warnings)
        return self.row.cells | ours | self.added
