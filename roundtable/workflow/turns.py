"""What an executor asks of the world, and what it gets back."""

import asyncio
from collections.abc import Coroutine, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeVar

from roundtable.domain.calibration import Calibration
from roundtable.domain.runs import Artifact, Citation
from roundtable.models.prose import Prose, read_prose
from roundtable.workflow.fields.display import as_markdown

T = TypeVar("T")

# The prompt of a seat that fills in fields. Its reply is JSON.
FIELDS = "fields"


class LabelledDraft(NamedTuple):
    """A recorded turn, put before an agent under a label."""

    label: str
    key: str


class LabelledCritique(NamedTuple):
    """A recorded ranking, put before the chair. `labels` gives the chair's label for each of its author's."""

    labels: Mapping[str, str]
    key: str


@dataclass(frozen=True, slots=True)
class Repair:
    """A reply to send back, with what was wrong with it."""

    key: str
    problems: Sequence[str]


# Not frozen, which makes a class several times slower to build.
@dataclass(slots=True, kw_only=True)
class Turn:
    """One agent's contribution, not yet made. It names earlier text by key, and the adapter looks it up."""

    key: str
    agent_id: str
    stage: str
    round: int
    task: str
    prompt: str
    facts: Mapping[str, Any] = field(default_factory=dict)
    own_draft: str | None = None
    drafts: Sequence[LabelledDraft] = ()
    critiques: Sequence[LabelledCritique] = ()
    repair: Repair | None = None
    schema: Mapping[str, Any] | None = None
    closing_lines: Sequence[str] = ()
    # What to search the sources for, besides the task.
    queries: Sequence[str] = ()


@dataclass
class RecordedTurn:
    """A recorded turn. `notes` are the warnings that the result must carry about it."""

    key: str
    text: str
    cut_off: bool = False
    notes: Sequence[str] = ()
    assumptions: Sequence[str] = ()
    has_fields: bool = False
    # Its position once that has been read, by the version of the rules.
    positions: dict[int, str | None] = field(default_factory=dict, compare=False)

    @cached_property
    def prose(self) -> Prose:
        if self.has_fields:
            return Prose(as_markdown(self.text))
        return read_prose(self.text, cut_off=self.cut_off)


@dataclass(frozen=True, slots=True)
class Clarification:
    """A closed question. `answer` is None if the person declined or ran out of time."""

    question: str
    answer: str | None
    assumption: str | None


class StepFailedError(Exception):
    """A turn or a step failed for good. `keys` are the turns that a resume should make again.

    A `passing` failure, such as an outage, may be over by a later attempt at the run.
    """

    def __init__(
        self, code: str, message: str, keys: Sequence[str] = (), warnings: Sequence[str] = (), *, passing: bool = False
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.keys = keys
        self.warnings = warnings
        self.passing = passing


class PausedError(Exception):
    """A turn cannot go on without a person. Once they have answered, it is made again from its record."""

    def __init__(self, questions: Sequence[dict[str, Any]]) -> None:
        super().__init__()
        self.questions = questions


class PostponedError(PausedError):
    """A batch's turn cannot be made now, and its row is not to go on without it. Nothing of it is recorded.

    With a `retry_after` the run waits that long in the queue. Without one it fails, and a resume makes the turn.
    """

    def __init__(self, failure: StepFailedError, retry_after: float | None) -> None:
        super().__init__([])
        self.failure = failure
        self.retry_after = retry_after


async def together(work: Sequence[Coroutine[Any, Any, T]]) -> list[T]:
    """Results in the order given, so that nothing depends on who finished first. An error stops the rest."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(item) for item in work]
    except BaseExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [task.result() for task in tasks]


class Adapter(Protocol):
    """An executor's only way to the world."""

    @property
    def output_schema(self) -> Mapping[str, Any] | None: ...

    @property
    def calibration(self) -> Calibration | None: ...

    @property
    def closed(self) -> Mapping[str, Clarification]:
        """The run's closed questions, by key."""
        ...

    async def run_seat_turn(self, turn: Turn) -> RecordedTurn:
        """Make the turn, or return its record. Raises `StepFailedError` or `PausedError`."""
        ...

    def recall(self, key: str) -> RecordedTurn | None:
        """The turn recorded under this key, if it succeeded."""

    def has_model(self, agent_id: str) -> bool:
        """Whether a model takes this agent's turns, and not a table."""
        ...

    def open_thread(self, agent_id: str) -> str:
        """The id of this agent's thread in the session, made if it has none."""
        ...

    def output_problems(self, data: Any) -> list[str]:
        """Why `data` does not fit the output schema."""
        ...

    async def citations(self, key: str) -> list[Citation]:
        """The quotes in a recorded turn, each looked up in its source."""
        ...

    @property
    def has_sources(self) -> bool: ...

    async def check_quote(self, source: str, quote: str) -> Citation:
        """Look up one quote: in the source that is named, or in any if that names none."""
        ...

    async def record_answer(self, key: str, text: str) -> None:
        """Record an answer that code has written, as if the chair had."""

    async def unmet_files(self) -> list[str]:
        """What is wrong with each expected file."""
        ...

    async def artifacts(self) -> list[Artifact]: ...


class Context(Protocol):
    """Where an executor reports what it did."""

    async def send_message(self, message: dict[str, Any]) -> None:
        """Say what comes next, once a step. `next` names the stage."""

    async def yield_output(self, output: dict[str, Any]) -> None:
        """Report an event: its `type`, `data` and perhaps `agent_id`. It is stored with the checkpoint."""
