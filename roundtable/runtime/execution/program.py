"""What a run executes, as the runtime sees it. A table is one kind of program."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from roundtable.domain.runs import Result
from roundtable.runtime.execution.context import Checkpoint, RunContext, RunLimits
from roundtable.runtime.questions import Question
from roundtable.runtime.snapshots import Snapshot
from roundtable.workflow.result import Pointers
from roundtable.workflow.turns import StepFailedError
from roundtable_store import ParticipantRow
from roundtable_store.journal import Entry
from roundtable_store.runs import RunRow


class Waiting(NamedTuple):
    """The run needs a person. Once all the questions have closed, it is queued at `stage`."""

    checkpoint: Checkpoint
    questions: Sequence[Question]
    stage: str


class Finished(NamedTuple):
    checkpoint: Checkpoint
    result: Result
    # Where the answer's text is in the journal.
    answer_key: str | None
    interjections_seen: int
    # And where its drafts and critiques are.
    pointers: Pointers


class Failed(NamedTuple):
    checkpoint: Checkpoint
    error: StepFailedError


class Postponed(NamedTuple):
    """The run waits in the queue for a model, and holds no worker meanwhile."""

    checkpoint: Checkpoint
    error: StepFailedError
    retry_after: float


class Deferred(NamedTuple):
    """The run waits in the queue for a provider's batch, until a collector wakes it."""

    checkpoint: Checkpoint
    why: StepFailedError


Outcome = Waiting | Finished | Failed | Postponed | Deferred


class Program(Protocol):
    """One run's steps. It reaches the world only through its `RunContext`, and so survives whatever that does."""

    snapshot: Snapshot
    first_stage: str
    limits: RunLimits

    def session_fields(self) -> Mapping[str, Any]:
        """What a session that begins with this run records about it."""

    def participants(self) -> list[ParticipantRow]: ...

    async def prepare(self) -> None:
        """Find its models and tools in this process, or raise `SetupError`. A replay does without."""

    async def refuse_if_hopeless(self) -> None:
        """Raise `SetupError` if no worker could run it: a cap lacks a price, or a deferred model a batch API."""

    def check(self, row: RunRow, checkpoint: str, journal: Mapping[str, Entry] | None = None) -> None:
        """Raise if it could not go on from this checkpoint, or if that names entries which `journal` lacks."""

    async def run(self, context: RunContext) -> Waiting | Finished:
        """Take steps from the context's checkpoint on. Raises `StepFailedError` or `PostponedError`."""

    async def checkpoint_after(self, context: RunContext, failure: StepFailedError) -> Checkpoint:
        """Where a resume starts after this failure."""

    def checkpoint_for_absent(self, row: RunRow, checkpoint: str) -> Checkpoint:
        """Where a run that has succeeded starts, to ask those who were absent."""
