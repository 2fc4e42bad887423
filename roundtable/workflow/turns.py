"""What an executor asks of the world, and what it gets back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from roundtable.models.prose import Prose, read_prose


@dataclass(frozen=True, slots=True)
class Shown:
    """A recorded turn, put before an agent under a label."""

    label: str
    key: str


@dataclass(frozen=True, slots=True)
class Repair:
    """A reply to send back, with what was wrong with it."""

    key: str
    problems: Sequence[str]


@dataclass(frozen=True, slots=True, kw_only=True)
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
    drafts: Sequence[Shown] = ()
    repair: Repair | None = None
    schema: Mapping[str, Any] | None = None
    closing_lines: Sequence[str] = ()


@dataclass(frozen=True)
class Spoken:
    """A recorded turn. `notes` are what the result must disclose about it."""

    key: str
    text: str
    cut_off: bool = False
    notes: Sequence[str] = ()

    @cached_property
    def prose(self) -> Prose:
        return read_prose(self.text, cut_off=self.cut_off)


@dataclass(frozen=True, slots=True)
class Clarification:
    """A closed question. `answer` is None if the person declined or ran out of time."""

    question: str
    answer: str | None
    assumption: str | None


class StepFailedError(Exception):
    """A turn or a step failed for good. `keys` are the turns that a resume should make again."""

    def __init__(self, code: str, message: str, keys: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.code, self.message, self.keys = code, message, keys


class Adapter(Protocol):
    """An executor's only way to the world."""

    @property
    def output_schema(self) -> Mapping[str, Any] | None: ...

    async def run_seat_turn(self, turn: Turn) -> Spoken:
        """Make the turn, or return its record. Raises `StepFailedError` if its model failed."""
        ...

    def recall(self, key: str) -> Spoken | None:
        """The turn recorded under this key, if it succeeded."""

    def open_thread(self, agent_id: str) -> str:
        """The id of this agent's thread in the session, made if it has none."""
        ...

    def output_problems(self, data: Any) -> list[str]:
        """Why `data` does not fit the output schema."""
        ...


class Context(Protocol):
    """An executor's voice."""

    async def send_message(self, message: dict[str, Any]) -> None:
        """Say what comes next, once a step. `next` names the stage."""

    async def yield_output(self, output: dict[str, Any]) -> None:
        """Report an event: its `type`, `data` and perhaps `agent_id`. It is stored with the checkpoint."""
