"""What a run executes, as the runtime sees it. A table is one kind of program, and a flow another."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from roundtable.domain.runs import Result
from roundtable.runtime.execution.context import Checkpoint, RunContext, RunLimits
from roundtable.runtime.questions import Question
from roundtable.runtime.requests import ForkRequest
from roundtable.runtime.snapshots import AnySnapshot
from roundtable.workflow.result import Pointers
from roundtable.workflow.turns import StepFailedError
from roundtable_store import ParticipantRow
from roundtable_store.journal import Entry
from roundtable_store.runs import RunRow

ORIGINAL_GONE = "The original run is gone, so this fork paid for everything."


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


class ForkPoint(NamedTuple):
    """What a fork keeps of its original: all that came before an event, and the calls that were at work beside it."""

    before: int
    beside: Sequence[str] = ()

    def keeps(self, key: str) -> bool:
        """Whether the key is within one of the calls beside it."""
        return key.partition("/")[0] in self.beside


class Program(Protocol):
    """One run's steps. It reaches the world only through its `RunContext`, and so survives whatever that does."""

    first_stage: str
    limits: RunLimits

    @property
    def snapshot(self) -> AnySnapshot: ...

    def session_fields(self) -> Mapping[str, Any]:
        """What a session that begins with this run records about it."""

    def participants(self) -> list[ParticipantRow]: ...

    async def prepare(self) -> None:
        """Find its models and tools in this process, or raise `SetupError`. A replay does without."""

    async def refuse_if_hopeless(self) -> None:
        """Raise `SetupError` if no worker could run it: a cap lacks a price, or a deferred model a batch API."""

    async def prepare_batch(self, *, drives: bool, has_cap: bool, defers: bool) -> bool:
        """Raise `SetupError` if a batch of such runs could not go. Returns whether any of its calls is deferred.

        Unless it `drives`, it is the workers that need the models. `defers` asks that all calls are deferred.
        """

    def check(self, row: RunRow, checkpoint: str, journal: Mapping[str, Entry] | None = None) -> None:
        """Raise if it could not go on from this checkpoint, or if that names entries which `journal` lacks."""

    async def run(self, context: RunContext) -> Waiting | Finished:
        """Take steps from the context's checkpoint on. Raises `StepFailedError` or `PostponedError`."""

    async def checkpoint_after(self, context: RunContext, failure: StepFailedError) -> Checkpoint:
        """Where a resume starts after this failure."""

    def checkpoint_for_absent(self, row: RunRow, checkpoint: str) -> Checkpoint:
        """Where a run that has succeeded starts, to ask those who were absent."""

    def attempts(self, row: RunRow, checkpoint: str) -> dict[str, int]:
        """The places that have failed, with the attempt that the run is at. A fork goes on from these."""

    async def fork_point(self, row: RunRow, request: ForkRequest) -> ForkPoint:
        """Where a fork starts that names no pause. Raises `InvalidInputError` for a place that the run has not."""
