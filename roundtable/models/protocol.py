"""What Roundtable asks of a model, and what comes back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from roundtable.domain.errors import RoundtableError


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """A tool as a model sees it. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A model's wish to call a tool. `arguments` is text only if the model wrote no JSON object."""

    name: str
    arguments: Mapping[str, Any] | str = field(default_factory=dict)
    id: str = ""


@dataclass(frozen=True, slots=True)
class Attachment:
    """A picture for the model to look at: an image, or a page of a PDF. `data` is a PNG, JPEG or WebP file."""

    name: str
    media_type: str
    data: bytes = field(repr=False)
    width: int
    height: int
    # It starts with the SHA-256 of the file that was attached.
    digest: str


@dataclass(frozen=True, slots=True)
class Message:
    """One message of a conversation: at most one `system`, then `user` and `assistant` in turn.

    After an `assistant` message with `tool_calls`, one `tool` message for each call takes the user's turn.
    """

    role: Literal["system", "user", "assistant", "tool"]
    content: str
    tool_calls: Sequence[ToolCall] = ()
    tool_call_id: str | None = None
    is_error: bool = False
    provider_data: Mapping[str, Any] | None = None
    # Only the first `user` message has any.
    attachments: Sequence[Attachment] = field(default=(), kw_only=True)


@dataclass(frozen=True, slots=True, kw_only=True)
class MarkedMessage(Message):
    """A message that starts as other calls' do. `marks` are the offsets in `content` where the shared parts end."""

    marks: Sequence[int]


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelRequest:
    """One call. `agent_id`, `stage` and `round` say who is speaking, and when."""

    agent_id: str
    stage: str
    round: int
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = ()
    # The JSON Schema that the reply should fit. The prompt asks for it too, so a model may ignore this.
    schema: Mapping[str, Any] | None = None
    # Labels of the lines that the prompt asks the reply to end with, such as "ANSWER".
    closing_lines: Sequence[str] = ()
    reasoning_effort: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    # Set only while someone watches. Call it with each new piece of the reply's text.
    on_text: Callable[[str], None] | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class LastRequest(ModelRequest):
    """The call after the last tool call allowed. It has no `tools`, but a provider may need to know what they were."""

    withdrawn_tools: Sequence[ToolSpec]


def withdrawn_tools(request: ModelRequest) -> Sequence[ToolSpec]:
    return request.withdrawn_tools if isinstance(request, LastRequest) else ()


@dataclass(frozen=True, slots=True)
class Reply:
    """A whole reply. Token counts left as None are estimated, and a cost left as None is unknown."""

    text: str = ""
    tool_calls: Sequence[ToolCall] = ()
    # True if the model stopped at its token limit.
    cut_off: bool = False
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    # JSON that the provider wants back with this message, such as signed reasoning. No other agent sees it.
    provider_data: Mapping[str, Any] | None = None
    # The parts of `input_tokens` that were read from the provider's cache, and written to it.
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    # The part of `output_tokens` that was reasoning.
    reasoning_tokens: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class WarnedReply(Reply):
    """A reply with something that the run's result must disclose."""

    warnings: tuple[str, ...]


def warnings_of(reply: Reply) -> tuple[str, ...]:
    return reply.warnings if isinstance(reply, WarnedReply) else ()


class Model(Protocol):
    """Anything that can answer a request. Retries, limits and fallbacks are not its job."""

    async def complete(self, request: ModelRequest) -> Reply:
        """Make one attempt. Raise `ModelError` to say how it failed."""
        ...


class ModelError(RoundtableError):
    """A failed model call. With the code `context_overflow`, the prompt is shortened and sent again."""

    code = "model_error"

    def __init__(
        self,
        message: str,
        *,
        code: str | None = None,
        retryable: bool = False,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message, code=code)
        self.retryable = retryable or retry_after is not None
        self.retry_after = retry_after


class BilledError(ModelError):
    """A failed call that the provider charges for. `reply` is no answer, but tells `usage_of` what was used."""

    def __init__(
        self,
        message: str,
        reply: Reply,
        *,
        code: str | None = None,
        retryable: bool = False,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(message, code=code, retryable=retryable, retry_after=retry_after)
        self.reply = reply


class LostError(ModelError):
    """A call that the model may have answered, though no reply came. Nobody knows what it cost."""


class ConnectError(ModelError):
    """Nobody is at the address, or only a proxy with a page of its own. The server is down, or the address mistyped."""

    code = "model_unreachable"


class Progress(Protocol):
    """Reports slow set-up. `step` is "download", "convert" or "load"; the counts are bytes, if known."""

    def __call__(self, step: str, done: int | None = None, total: int | None = None) -> None: ...


class OwnedModel(Model, Protocol):
    """A model that Roundtable made, and so must close."""

    async def aclose(self) -> None: ...
