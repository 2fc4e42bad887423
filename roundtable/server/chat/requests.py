"""Reading a request for a chat completion."""

import base64
import binascii
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, Field, StrictBool

from roundtable.domain.errors import InvalidInputError
from roundtable.domain.text import excerpt
from roundtable.workflow.messages import Exchange

# How one model is to sample or be served. A table sets these for each of its models, and clients send them unasked.
_IGNORED = [
    "temperature",
    "top_p",
    "top_k",
    "min_p",
    "seed",
    "frequency_penalty",
    "presence_penalty",
    "repetition_penalty",
    "max_tokens",
    "max_completion_tokens",
    "reasoning_effort",
    "verbosity",
    "service_tier",
    "store",
    "parallel_tool_calls",
    "prompt_cache_key",
    "prompt_cache_retention",
    "prompt_cache_options",
    "user",
    "safety_identifier",
]
# Options that are refused, unless they have a value that asks for nothing.
_HARMLESS: dict[str, Sequence[Any]] = {
    "n": [1],
    "tool_choice": ["none", "auto"],
    "function_call": ["none", "auto"],
    "modalities": [["text"]],
}
_WITHOUT_WORDS = "Respond to what is attached."


class OptionError(InvalidInputError):
    """A refusal that names the request's field."""

    def __init__(self, param: str, message: str, code: str = "invalid_input") -> None:
        super().__init__(message, code=code)
        self.param = param


class FilePart(BaseModel):
    filename: str = "file"
    file_data: str | None = None
    file_id: str | None = Field(None, description="An id from POST /v1/sources.")


class ImageUrl(BaseModel):
    url: str


class ContentPart(BaseModel):
    type: str
    text: str = ""
    image_url: ImageUrl | None = None
    file: FilePart | None = None


class ChatMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[ContentPart] | None = None
    tool_calls: list[Any] | None = None

    @property
    def parts(self) -> list[ContentPart]:
        return [ContentPart(type="text", text=self.content)] if isinstance(self.content, str) else self.content or []

    @property
    def has_material(self) -> bool:
        return any(part.type != "text" for part in self.parts)

    @property
    def text(self) -> str:
        return "\n\n".join(part.text for part in self.parts if part.text)


class JsonSchema(BaseModel):
    output_schema: dict[str, Any] = Field(alias="schema")


class ResponseFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: JsonSchema | None = None


class StreamOptions(BaseModel):
    include_usage: StrictBool | None = None


class ChatRequest(BaseModel, extra="allow"):
    model: str = Field(description="A table's name.")
    messages: list[ChatMessage] = Field(min_length=1)
    stream: StrictBool | None = None
    stream_options: StreamOptions | None = None
    response_format: ResponseFormat | None = None
    stop: str | list[str] | None = Field(None, max_length=1000)
    metadata: dict[str, Any] | None = None

    def ignored_options(self) -> list[str]:
        """The options that have no effect. Refuses those whose loss would change what the client gets."""
        given = {name: value for name, value in (self.model_extra or {}).items() if value is not None}
        for name, value in given.items():
            if value and name not in _IGNORED and value not in _HARMLESS.get(name, ()):
                reason = (
                    "A table's seats have tools of their own." if name in ("tools", "functions") else "Leave it out."
                )
                raise OptionError(
                    name, f"A table cannot honour '{excerpt(name, 80)}'. {reason}", "unsupported_parameter"
                )
        return [name for name in given if name in _IGNORED]

    def output_schema(self, of_table: dict[str, Any] | None) -> dict[str, Any] | None:
        """The schema that the reply must fit, if it is to be JSON."""
        match self.response_format:
            case ResponseFormat(type="json_object"):
                return of_table or {"type": "object"}
            case ResponseFormat(type="json_schema", json_schema=given):
                if given is None:
                    raise OptionError(
                        "response_format", "A response_format of the type json_schema needs `json_schema`."
                    )
                return given.output_schema
        return None


@dataclass
class Conversation:
    """The messages as a run takes them. The task is the instructions and the user's last words."""

    task: str = ""
    history: list[Exchange] = field(default_factory=list)
    files: list[tuple[str, bytes]] = field(default_factory=list)
    images: list[tuple[str, bytes]] = field(default_factory=list)
    upload_ids: list[str] = field(default_factory=list)


def conversation_of(messages: Sequence[ChatMessage]) -> Conversation:
    conversation = Conversation()
    instructions = []
    unanswered: list[str] = []
    for message in messages:
        if message.role in ("tool", "function") or message.tool_calls:
            raise OptionError("messages", "A table cannot honour tool calls in 'messages'.", "unsupported_parameter")
        for part in message.parts:
            _add_material(conversation, part)
        if message.role == "assistant":
            conversation.history.append(Exchange("\n\n".join(unanswered), message.text))
            unanswered = []
        elif message.role == "user":
            unanswered.append(message.text)
        else:
            instructions.append(message.text)
    if conversation.history and not unanswered:
        raise OptionError("messages", "The last message must be the user's. A table cannot go on with a begun reply.")
    if not any(text.strip() for text in unanswered) and (conversation.images or conversation.files):
        unanswered = [_WITHOUT_WORDS]
    conversation.task = "\n\n".join(filter(None, [*instructions, *unanswered]))
    return conversation


def last_exchange(messages: Sequence[ChatMessage]) -> tuple[str, list[ChatMessage]]:
    """What the assistant said last, and the user's messages since then."""
    said = ""
    replies: list[ChatMessage] = []
    for message in messages:
        if message.role == "assistant":
            said = message.text
            replies.clear()
        elif message.role == "user":
            replies.append(message)
    return said, replies


def _add_material(conversation: Conversation, part: ContentPart) -> None:
    match part:
        case ContentPart(type="text" | "refusal"):
            pass
        case ContentPart(type="image_url", image_url=ImageUrl(url=url)):
            conversation.images.append((f"image {len(conversation.images) + 1}", _decoded(url)))
        case ContentPart(type="file", file=FilePart(file_id=str(upload_id))):
            conversation.upload_ids.append(upload_id)
        case ContentPart(type="file", file=FilePart(filename=name, file_data=str(data))):
            conversation.files.append((name, _decoded(data)))
        case _:
            message = f"A table cannot read this content part, of the type '{excerpt(part.type, 40)}'."
            raise OptionError("messages", message, "unsupported_parameter")


def _decoded(data: str) -> bytes:
    """The bytes of a data URL, or of bare base64."""
    try:
        return base64.b64decode("".join(data.rpartition(";base64,")[2].split()), validate=True)
    except (binascii.Error, ValueError):
        raise OptionError(
            "messages", "Send each image or file as base64, in a data URL. No address is fetched."
        ) from None
