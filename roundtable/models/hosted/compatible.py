"""Chat completions as OpenAI-compatible servers really speak them."""

import json
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import httpx2
from openai.types import CompletionUsage
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.chat.chat_completion_chunk import (
    ChoiceDelta,
    ChoiceDeltaToolCall,
    ChoiceDeltaToolCallFunction,
)
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIChatModelSettings, OpenAIStreamedResponse
from pydantic_ai.profiles.openai import OpenAIModelProfile, openai_model_profile
from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider
from pydantic_ai.usage import RequestUsage

from roundtable.models.hosted.chat_client import ChatClient, client_that_calls

# pydantic-ai knows `top_k`, but drops it because OpenAI has none.
_STANDARD_SETTINGS = OpenAIChatModelSettings.__annotations__.keys() - {"top_k"}


def compatible_model(name: str, base_url: str, client: httpx2.AsyncClient) -> "CompatibleModel":
    profile = OpenAIModelProfile(
        supports_json_schema_output=True,  # Until the server says otherwise.
        json_schema_transformer=None,
        # Every server knows `max_tokens`. Only OpenAI's reasoning models insist on the newer name.
        openai_chat_supports_max_completion_tokens=bool(openai_model_profile(name).get("openai_supports_reasoning")),
    )
    provider = OpenAICompatibleProvider("compatible", base_url=base_url, http_client=client, profile=profile)
    provider.client.max_retries = 0
    return CompatibleModel(name, ChatClient(provider.client, client).create, provider=provider)


def compatible_settings(settings: Mapping[str, Any], reasoning_effort: str | None) -> dict[str, Any]:
    """Settings of the server's own, such as `min_p`, go into the request's body as they are."""
    standard = {name: value for name, value in settings.items() if name in _STANDARD_SETTINGS}
    if own := {name: value for name, value in settings.items() if name not in standard}:
        standard["extra_body"] = own | standard.get("extra_body", {})
    # The portable `thinking` setting is dropped for models that pydantic-ai does not know.
    return {"openai_reasoning_effort": reasoning_effort, **standard} if reasoning_effort else standard


class CompatibleModel(OpenAIChatModel):
    """pydantic-ai writes its requests and reads its responses, and `create` does what lies between."""

    def __init__(self, name: str, create: Callable[..., Awaitable[Any]], **options: Any) -> None:
        self._chat_client = client_that_calls(create)
        super().__init__(name, **options)

    @property
    def client(self) -> Any:
        return self._chat_client

    @cached_property
    def base_url(self) -> str:
        return self._provider.base_url

    def validate_completion(self, response: ChatCompletion) -> Any:
        for choice in response.choices or ():
            for call in getattr(choice.message, "tool_calls", None) or ():
                call.id = call.id or ""
                call.type = "function"
                call.function.arguments = _as_text(call.function.arguments)
        return super().validate_completion(response)

    @property
    def streamed_response_cls(self) -> type[OpenAIStreamedResponse]:
        return _CompatibleStream

    def _map_usage(self, response: ChatCompletion) -> RequestUsage:
        return _with_all_output(super()._map_usage(response), response.usage)

    def _process_provider_details(self, response: ChatCompletion) -> dict[str, Any]:
        return {**(super()._process_provider_details(response) or {}), **_server_of(response)}


class _CompatibleStream(OpenAIStreamedResponse):
    async def validate_chunks(self) -> AsyncIterator[ChatCompletionChunk]:
        calls: list[_Call] = []
        async for chunk in super().validate_chunks():
            for choice in chunk.choices or ():
                choice.delta = choice.delta or ChoiceDelta()  # Or its finish reason would be skipped.
                for piece in choice.delta.tool_calls or ():
                    _renumber(piece, calls)
            yield chunk

    def _map_usage(self, response: ChatCompletionChunk) -> RequestUsage:
        return _with_all_output(super()._map_usage(response), response.usage)

    def _map_provider_details(self, chunk: ChatCompletionChunk) -> dict[str, Any]:
        return {**(super()._map_provider_details(chunk) or {}), **_server_of(chunk)}


def _with_all_output(usage: RequestUsage, sent: CompletionUsage | None) -> RequestUsage:
    """Add the reasoning that some servers, such as xAI's and Google's, count only in the total."""
    missing = (sent.total_tokens or 0) - usage.total_tokens if sent else 0
    if missing > 0 and usage.input_tokens:
        usage.output_tokens += missing
        usage.output_reasoning_tokens = max(usage.output_reasoning_tokens, missing)
    return usage


def _server_of(response: ChatCompletion | ChatCompletionChunk) -> dict[str, str]:
    return {"system_fingerprint": response.system_fingerprint} if response.system_fingerprint else {}


@dataclass(slots=True)
class _Call:
    """A streamed tool call so far, with the index and id that the server gave it."""

    number: int
    index: int | None
    id: str | None
    name: str | None = None
    arguments: str = ""


def _renumber(piece: ChoiceDeltaToolCall, calls: list[_Call]) -> None:
    """Give a piece the index of its call, though the server's indexes and ids may be missing or equal."""
    function = piece.function = piece.function or ChoiceDeltaToolCallFunction()
    function.arguments = _as_text(function.arguments)
    candidates = [call for call in calls if piece.index in (call.index, None)]
    candidates = [call for call in candidates if piece.id and call.id == piece.id] or candidates
    if not candidates or _starts_another(candidates[-1], piece.id, function.name):
        call = _Call(len(calls), piece.index, piece.id)
        calls.append(call)
    else:
        call = candidates[-1]
    if call.name:
        function.name = None  # Some servers repeat it in every piece.
    call.name = call.name or function.name
    call.arguments += function.arguments
    piece.index = call.number


def _starts_another(call: _Call, call_id: str | None, name: str | None) -> bool:
    if not (name and call.name):
        return False
    return name != call.name or bool(call_id and call_id != call.id) or _is_whole(call.arguments)


def _is_whole(arguments: str) -> bool:
    try:
        json.loads(arguments)
    except ValueError:
        return False
    return True


def _as_text(arguments: object) -> str:
    if arguments is None:
        return ""
    return arguments if isinstance(arguments, str) else json.dumps(arguments)
