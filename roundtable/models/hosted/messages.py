"""Our messages as pydantic-ai's, and its responses as our replies."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any
from uuid import uuid4

from pydantic_ai import messages as ai
from pydantic_ai.models import Model
from pydantic_core import to_jsonable_python

from roundtable.domain.text import fingerprint
from roundtable.models.protocol import MarkedMessage, Message, Reply, ToolCall

# What a provider attaches to a part of its reply and wants back: item ids and signatures.
_MARKS = ("id", "provider_name", "provider_details")
_FORMAT = 1
# Mistral's word for a full context, and vLLM's for a loop that it ended. pydantic-ai's chat model knows neither.
_LIMITS = ("model_length", "repetition")
# Anthropic refuses an empty text.
_NO_OUTPUT = "[No output.]"


def to_history(messages: Sequence[Message], model: Model, *, with_marks: bool = False) -> list[ai.ModelMessage]:
    history: list[ai.ModelMessage] = []
    tool_names: dict[str | None, str] = {}
    for message in messages:
        if message.role == "assistant":
            tool_names |= {call.id: call.name for call in message.tool_calls}
            history.append(_response(message, model))
        elif history and isinstance(last := history[-1], ai.ModelRequest):
            last.parts = [*last.parts, _request_part(message, tool_names, with_marks=with_marks)]
        else:
            history.append(ai.ModelRequest([_request_part(message, tool_names, with_marks=with_marks)]))
    return history


def to_reply(response: ai.ModelResponse, model: Model) -> Reply:
    """The reply, without its cost."""
    calls = tuple(_tool_calls(response))
    usage = response.usage
    raw_reason = (response.provider_details or {}).get("finish_reason")
    return Reply(
        text="".join(part.content for part in response.parts if isinstance(part, ai.TextPart)),
        tool_calls=calls,
        cut_off=response.finish_reason == "length" or raw_reason in _LIMITS,
        # No prompt is empty, so no input tokens means that no usage came.
        input_tokens=usage.input_tokens or None,
        output_tokens=usage.output_tokens if usage.input_tokens or usage.output_tokens else None,
        provider_data=_provider_data(response, model) if calls else None,
        cached_tokens=usage.cache_read_tokens or None,
        cache_write_tokens=usage.cache_write_tokens or None,
        reasoning_tokens=usage.output_reasoning_tokens or usage.details.get("reasoning_tokens") or None,
    )


def _request_part(message: Message, tool_names: Mapping[str | None, str], *, with_marks: bool) -> ai.ModelRequestPart:
    if message.role == "system":
        return ai.SystemPromptPart(message.content)
    if message.role == "user":
        return ai.UserPromptPart(_user_content(message, with_marks=with_marks))
    return ai.ToolReturnPart(
        tool_name=tool_names.get(message.tool_call_id, ""),
        content=message.content if message.content.strip() else _NO_OUTPUT,
        tool_call_id=message.tool_call_id or "",
        outcome="failed" if message.is_error else "success",
    )


def _user_content(message: Message, *, with_marks: bool) -> str | list[ai.UserContent]:
    """The text, after any pictures, each under its name. Models do best in that order."""
    pictures: list[ai.UserContent] = []
    for picture in message.attachments:
        pictures += [f"Attachment: {picture.name}", ai.BinaryContent(picture.data, media_type=picture.media_type)]
    if with_marks and isinstance(message, MarkedMessage):
        return [*pictures, *_marked(message)]
    return [*pictures, message.content] if pictures else message.content


def _marked(message: MarkedMessage) -> list[ai.UserContent]:
    content: list[ai.UserContent] = []
    for start, end in pairwise([0, *message.marks]):
        content += [message.content[start:end], ai.CachePoint()]
    return [*content, message.content[message.marks[-1] :]]


def _tool_calls(response: ai.ModelResponse) -> Iterator[ToolCall]:
    taken = {""}
    for part in response.tool_calls:
        call_id = f"call_{uuid4().hex[:24]}" if part.tool_call_id in taken else part.tool_call_id
        taken.add(call_id)
        yield ToolCall(part.tool_name, _arguments(part.args), call_id)


def _arguments(given: str | dict[str, Any] | None) -> Mapping[str, Any] | str:
    if not isinstance(given, str):
        return given or {}
    try:
        parsed = json.loads(given.strip() or "null")
    except (ValueError, RecursionError):
        return given
    if parsed is None:
        return {}
    return parsed if isinstance(parsed, dict) else given


def _origin(model: Model) -> dict[str, Any]:
    # The address is hashed because a provider's own variable may have put a login in it.
    return {"format": _FORMAT, "provider": model.system, "address": fingerprint(model.base_url)}


def _provider_data(response: ai.ModelResponse, model: Model) -> dict[str, Any] | None:
    """The reply's parts in order: reasoning in full, but text and calls only by their marks."""
    parts = []
    for part in response.parts:
        if isinstance(part, ai.ThinkingPart | ai.TextPart | ai.ToolCallPart):
            names = (*_MARKS, "content", "signature") if isinstance(part, ai.ThinkingPart) else _MARKS
            kept = {name: value for name in names if (value := getattr(part, name)) is not None}
            parts.append({"kind": part.part_kind, "fields": to_jsonable_python(kept, bytes_mode="base64")})
    if not any(part["fields"] for part in parts):
        return None
    return {"origin": _origin(model), "model": response.model_name, "parts": parts}


def _response(message: Message, model: Model) -> ai.ModelResponse:
    texts = [ai.TextPart(message.content)] if message.content else []
    calls = [
        ai.ToolCallPart(call.name, call.arguments if isinstance(call.arguments, str) else dict(call.arguments), call.id)
        for call in message.tool_calls
    ]
    data = message.provider_data
    if not data or data.get("origin") != _origin(model):
        return ai.ModelResponse([*texts, *calls])
    parts: list[ai.ModelResponsePart] = []
    for saved in data["parts"]:
        if saved["kind"] == "thinking":
            parts.append(ai.ThinkingPart(**saved["fields"]))
        elif unplaced := texts if saved["kind"] == "text" else calls:
            parts.append(replace(unplaced.pop(0), **saved["fields"]))
    return ai.ModelResponse(
        [*parts, *texts, *calls],
        model_name=data["model"],
        provider_name=model.system,
        provider_url=model.base_url,
    )
