"""One attempt at one call."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, cast

from pydantic_ai import messages as ai
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.exceptions import ContentFilterError, UnexpectedModelBehavior
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.usage import RequestUsage

from roundtable.domain.text import fingerprint
from roundtable.models.hosted.compatible import CompatibleModel, compatible_settings
from roundtable.models.hosted.endpoints import Endpoint
from roundtable.models.hosted.failures import explain, may_be_about_schema
from roundtable.models.hosted.messages import to_history, to_reply
from roundtable.models.protocol import ModelRequest, Reply

# Reasons for an unfinished reply that pydantic-ai lets pass: a gateway's, vLLM's, DeepSeek's and Google's.
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource", "OTHER")


class HostedModel:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._model = endpoint.model
        self.served_by = (endpoint.model.system, endpoint.model.model_name, endpoint.address)
        # By schema, since a server that cannot take one may well take a simpler one.
        self._refused_schemas: set[str] = set()

    async def complete(self, request: ModelRequest) -> Reply:
        try:
            response = await self._respond(request)
            self._check_whole(request, response)
            _check_finish(response)
            reply = to_reply(response, self._model)
        except Exception as error:  # A malformed body can make an SDK raise anything.
            failure = explain(error, self._endpoint)
        else:
            return replace(reply, cost_usd=self._cost(response))
        raise failure  # Out here it is not chained to the original, which may quote the key.

    def price_of(self, read: int, written: int) -> float | None:
        model = self._model
        usage = RequestUsage(input_tokens=read, output_tokens=written)
        return self._cost(
            ai.ModelResponse(
                [],
                usage=usage,
                model_name=model.model_name,
                provider_name=model.system,
                provider_url=model.base_url,
            )
        )

    async def aclose(self) -> None:
        await self._endpoint.aclose()

    async def _respond(self, request: ModelRequest) -> ai.ModelResponse:
        if not self._can_enforce_schema(request):
            return await self._send(request, None)
        try:
            return await self._send(request, request.schema)
        except Exception as error:
            if not may_be_about_schema(error):
                raise
        response = await self._send(request, None)
        self._refused_schemas.add(fingerprint(request.schema))  # Only now is it known to be the cause.
        return response

    def _can_enforce_schema(self, request: ModelRequest) -> bool:
        return (
            request.schema is not None
            and not request.tools  # On many servers, a schema leaves the model no way to call one.
            and self._model.profile.get("supports_json_schema_output", False)
            and fingerprint(request.schema) not in self._refused_schemas
        )

    async def _send(self, request: ModelRequest, schema: Mapping[str, Any] | None) -> ai.ModelResponse:
        history = to_history(request.messages, self._model)
        settings = self._settings_for(request)
        parameters = ModelRequestParameters(
            function_tools=[
                ToolDefinition(
                    name=tool.name, description=tool.description, parameters_json_schema=dict(tool.parameters)
                )
                for tool in request.tools
            ],
            output_mode="text" if schema is None else "native",
            output_object=None if schema is None else OutputObjectDefinition(dict(schema), name="reply"),
        )
        if request.on_text is None:
            return await model_request(
                self._model, history, model_settings=settings, model_request_parameters=parameters
            )
        async with model_request_stream(
            self._model, history, model_settings=settings, model_request_parameters=parameters
        ) as stream:
            async for event in stream:
                _show_text(event, request.on_text)
            return stream.get()

    def _settings_for(self, request: ModelRequest) -> ModelSettings:
        settings = {**request.settings, "max_retries": 0}
        effort = request.reasoning_effort
        if isinstance(self._model, CompatibleModel):
            settings = compatible_settings(settings, effort)
        elif effort is not None:
            settings.setdefault("thinking", False if effort == "none" else effort)
        return cast(ModelSettings, settings)

    def _check_whole(self, request: ModelRequest, response: ai.ModelResponse) -> None:
        # Anthropic allows a high token limit only in a stream, so pydantic-ai may stream unasked.
        streamed = request.on_text is not None or self._model.system == "anthropic"
        if not streamed or "finish_reason" in (response.provider_details or {}):
            return
        # For chat completions, pydantic-ai fills in "stop" when the server gave no reason.
        made_up = isinstance(self._model, OpenAIChatModel) and response.finish_reason == "stop"
        if response.finish_reason is None or made_up:
            raise UnexpectedModelBehavior("the stream ended before the reply did")

    def _cost(self, response: ai.ModelResponse) -> float | None:
        # What a custom address charges has nothing to do with the maker's price list.
        if self._endpoint.client is not None or not response.usage.input_tokens:
            return None
        try:
            return float(response.cost().total_price)
        except (LookupError, ValueError):
            return None


def _show_text(event: ai.ModelResponseStreamEvent, on_text: Callable[[str], None]) -> None:
    match event:
        case ai.PartStartEvent(part=ai.TextPart(content=text)) if text:
            on_text(text)
        case ai.PartDeltaEvent(delta=ai.TextPartDelta(content_delta=text)) if text:
            on_text(text)


def _check_finish(response: ai.ModelResponse) -> None:
    details = response.provider_details or {}
    reason = details.get("refusal") or details.get("block_reason") or details.get("finish_reason")
    if response.finish_reason == "content_filter":
        raise ContentFilterError(f"its content filter stopped the reply: {reason}")
    if response.finish_reason == "error" or reason in _BROKEN_OFF:
        raise UnexpectedModelBehavior(f"the reply ended with the reason '{reason}'")
