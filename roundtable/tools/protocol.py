"""What a tool is, and what it gets when it is called."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from roundtable.domain.tooling import Risk, WebConfig
from roundtable.models.protocol import ToolSpec

if TYPE_CHECKING:
    from roundtable.tools.sources.run_sources import RunSources


@dataclass(frozen=True, slots=True)
class ToolContext:
    """Give a tool a parameter of this type to get it. The model neither sees it nor can set it.

    `call_id` is the same each time that this call is tried, so it can serve as an idempotency key.
    `context` is the launch's, and is stored with the run. `deps` is this process's, and is never stored.
    """

    context: Any
    run_id: str
    user_id: str
    call_id: str
    deps: Any = field(default=None, repr=False)


class ToolError(Exception):
    """The call did not work. The model reads the message, and goes on."""


class BadArgumentsError(ToolError):
    """The arguments do not fit the tool, so it was not started."""


class OutcomeUnknownError(ToolError):
    """The call was sent and no result came back, so it may have taken effect."""


@dataclass(frozen=True, slots=True)
class InputRequest:
    """Something that a tool needs from a person: data that fits `schema`, text, or a visit to `url`."""

    id: str
    message: str
    schema: Mapping[str, Any] | None = None
    url: str | None = None
    # Whether an accepted answer must have text, such as the address that a login ended at.
    needs_text: bool = False


@dataclass(frozen=True, slots=True)
class InputAnswer:
    accepted: bool
    text: str | None = None
    data: Any = None


@dataclass(frozen=True, slots=True)
class Answers:
    """The answers to an `InputNeededError`, by request id, with the `state` that it carried."""

    by_id: Mapping[str, InputAnswer]
    state: Any = None


class InputNeededError(Exception):
    """Pauses the run. Once every request is answered, the call is made again with the `Answers`.

    `state` is JSON. It is stored with the run, so it must hold no secret.
    """

    def __init__(self, requests: Sequence[InputRequest], state: Any = None) -> None:
        super().__init__("; ".join(request.message for request in requests))
        self.requests = requests
        self.state = state


@dataclass(slots=True)
class Invocation:
    """One call's surroundings. Built-in tools take it as a hidden parameter."""

    context: ToolContext
    sources: "RunSources"
    web: WebConfig = field(default_factory=WebConfig)
    workspace: Path | None = None
    answers: Answers | None = None
    # The caller cuts longer results, and cancels the call after this many seconds.
    max_chars: int = 20_000
    seconds: float = 120
    # Resolved files and folders that the file tools keep away from, such as the database.
    off_limits: Sequence[Path] = ()
    # Not for a seat that writes files, which might copy the numbers into one.
    numbers_lines: bool = False

    # The tool fills these in, and they are recorded with its result, even if that is an error.
    saved_sources: dict[str, str] = field(default_factory=dict)  # Source id to document digest.
    changed_files: set[str] = field(default_factory=set)  # POSIX paths below the workspace.


class Tool(Protocol):
    @property
    def spec(self) -> ToolSpec: ...

    @property
    def risk(self) -> Risk: ...

    async def check(self, arguments: Mapping[str, Any], call: Invocation) -> str | None:
        """Raise `ToolError` if the call cannot work, so that nobody is asked to approve it. Change nothing.

        Returns a unified diff of what the call would do, if it has one.
        """

    async def run(self, arguments: Mapping[str, Any], call: Invocation) -> str:
        """Make the call. Raises `ToolError` or `InputNeededError`."""
        ...
