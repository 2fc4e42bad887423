"""One attempt at one call."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import httpx2
from pydantic_ai import messages as ai
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.exceptions import UnexpectedModelBehavior
from pydantic_ai.models import Model
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.profiles import DEFAULT_THINKING_TAGS
from pydantic_ai.usage import RequestUsage

from roundtable.domain.text import fingerprint
from roundtable.models.hosted import failures
from roundtable.models.hosted.batches import HttpBatches, batch_api_for
from roundtable.models.hosted.caching import SharedStarts, ToolLoops, takes_marks
from roundtable.models.hosted.costs import dearest_list_price, list_price, longest_reply
from roundtable.models.hosted.endpoints import Endpoint
from roundtable.models.hosted.ollama import is_ollama
from roundtable.models.hosted.replies import billed_reply, check_finish, has_ended, priced_reply
from roundtable.models.hosted.requests import can_enforce_schema, prepare_request
from roundtable.models.hosted.transport import hearing_responses
from roundtable.models.protocol import LastRequest, LostError, ModelError, ModelRequest, Reply, withdrawn_tools
from roundtable.models.vision import CANNOT_SEE

# Anthropic allows a longer reply only in a stream.
_LONGEST_UNSTREAMED_TOKENS = 21_333
# A call that is cut off sooner than this has probably not reached the model.
_AT_WORK_SECONDS = 10.0


@dataclass(slots=True)
class _Received:
    """What the latest request has got back so far."""

    sent_at: float = 0
    http: httpx2.Response | None = None
    response: ai.ModelResponse | None = None

    @property
    def status(self) -> int | None:
        return self.http.status_code if self.http else None


class HostedModel:
    def __init__(self, endpoint: Endpoint, *, heeds_tool_choice: bool = True) -> None:
        self._endpoint = endpoint
        self._model = endpoint.model
        _leave_reasoning_tags_in_text(endpoint.model)
        self.served_by = (endpoint.model.system, endpoint.model.model_name, endpoint.address)
        self.longest_reply = longest_reply(endpoint.model)
        self._tool_loops = ToolLoops()
        self._shared_starts = SharedStarts()
        # The rest is learnt from the server. Schemas one by one, since it may well take a simpler one.
        self._refused_schemas: set[str] = set()
        self._heeds_tool_choice = heeds_tool_choice
        self._model_for_tools = endpoint.model
        self.vision = True

    async def complete(self, request: ModelRequest) -> Reply:
        if isinstance(request, LastRequest) and not self._heeds_tool_choice:
            request = replace(request, withdrawn_tools=())
        received = _Received()
        try:
            response = await self._respond(request, received)
            check_finish(response)
            self._check_tool_choice(request, response)
            reply = priced_reply(request, response, self._endpoint)
        except Exception as error:  # A malformed body can make an SDK raise anything.
            failure = self._failure(error, received)
        else:
            self._tool_loops.note(request, reply)
            return reply
        if failure.code == CANNOT_SEE:
            self.vision = False
        raise failure  # Out here it is not chained to the original, which may quote the key.

    def price_of(self, read: int, written: int) -> float | None:
        return list_price(self._endpoint, RequestUsage(input_tokens=read, output_tokens=written))

    def dearest_price_of(self, read: int, written: int, settings: Mapping[str, Any]) -> float | None:
        return dearest_list_price(self._endpoint, read, written, settings)

    @cached_property
    def batch_api(self) -> HttpBatches | None:
        return batch_api_for(self._endpoint)

    async def aclose(self) -> None:
        if batch_api := vars(self).get("batch_api"):
            await batch_api.aclose()
        await self._endpoint.aclose()

    async def _respond(self, request: ModelRequest, received: _Received) -> ai.ModelResponse:
        """Send the request. If its protocol or its schema is refused, send it another way, and remember that."""
        model = self._model_for_tools if request.tools or withdrawn_tools(request) else self._model
        was_refused = bool(self._refused_schemas) and fingerprint(request.schema) in self._refused_schemas
        with_schema = can_enforce_schema(request, model) and not was_refused
        try:
            return await self._send(request, model, received, with_schema=with_schema)
        except Exception as error:
            if isinstance(model, OpenAIChatModel) and failures.asks_for_responses_api(error):
                return await self._respond_by_responses_api(request, received, error)
            if not (with_schema and failures.may_be_about_schema(error, received.status)):
                raise
        response = await self._send(request, model, received, with_schema=False)
        self._refused_schemas.add(fingerprint(request.schema))  # Only now is it known to be the cause.
        return response

    async def _respond_by_responses_api(
        self, request: ModelRequest, received: _Received, refusal: Exception
    ) -> ai.ModelResponse:
        model = self._endpoint.responses_model()
        try:
            response = await self._send(request, model, received, with_schema=False)
        except Exception:
            if received.status in (404, 405):
                raise refusal from None
            raise
        self._model_for_tools = model
        return response

    async def _send(
        self, request: ModelRequest, model: Model, received: _Received, *, with_schema: bool
    ) -> ai.ModelResponse:
        received.sent_at = time.monotonic()
        received.http = None
        received.response = None
        is_marked = takes_marks(model, request.settings)
        async with self._shared_starts.in_order(request) if is_marked else nullcontext(asyncio.Event()) as begun:

            def hear(response: httpx2.Response) -> None:
                received.http = response
                if response.status_code == 200:
                    begun.set()

            with hearing_responses(hear):
                return await self._exchange(request, model, received, with_schema=with_schema)

    async def _exchange(
        self, request: ModelRequest, model: Model, received: _Received, *, with_schema: bool
    ) -> ai.ModelResponse:
        cache_whole = self._tool_loops.is_likely_to_go_on(request)
        history, settings, parameters = prepare_request(
            request, model, with_schema=with_schema, cache_whole=cache_whole
        )
        if self._is_streamed(request):
            async with model_request_stream(
                model, history, model_settings=settings, model_request_parameters=parameters
            ) as stream:
                try:
                    async for event in stream:
                        _show_text(event, request.on_text)
                finally:
                    received.response = stream.get()
        else:
            received.response = await model_request(
                model, history, model_settings=settings, model_request_parameters=parameters
            )
        # With Anthropic, pydantic-ai may stream unasked.
        if (request.on_text is not None or model.system == "anthropic") and not has_ended(received.response, model):
            raise UnexpectedModelBehavior("the stream ended before the reply did")
        return received.response

    def _is_streamed(self, request: ModelRequest) -> bool:
        # pydantic-ai would stream a long reply of Anthropic's by itself, but lose what came before a break.
        limit = request.settings.get("max_tokens") or self.longest_reply or 0
        return request.on_text is not None or (self._model.system == "anthropic" and limit > _LONGEST_UNSTREAMED_TOKENS)

    def _check_tool_choice(self, request: ModelRequest, response: ai.ModelResponse) -> None:
        """Find the servers that call tools when told not to. From then on, their last call gets none."""
        disobeyed = withdrawn_tools(request) and response.tool_calls
        if disobeyed or is_ollama(self._endpoint, response):
            self._heeds_tool_choice = False
        if disobeyed:
            raise UnexpectedModelBehavior("it called a tool when it was told not to")

    def _failure(self, error: Exception, received: _Received) -> ModelError:
        """The failure in our words, of a kind that says whether the provider charges for the call."""
        response = received.response
        if response and (response.parts or response.usage.input_tokens or response.finish_reason == "content_filter"):
            return failures.explain(error, self._endpoint, billed_reply(response, self._endpoint))
        failure = failures.explain(failures.as_the_body_says(error, received.http), self._endpoint)
        was_at_work = received.status == 200 or time.monotonic() - received.sent_at > _AT_WORK_SECONDS
        if failures.timed_out(error) or (was_at_work and failures.was_cut_off(error)):
            return LostError(failure.message, code=failure.code, retryable=True, retry_after=failure.retry_after)
        return failure


def _show_text(event: ai.ModelResponseStreamEvent, on_text: Callable[[str], None] | None) -> None:
    match event:
        case ai.PartStartEvent(part=ai.TextPart(content=text)) if text and on_text:
            on_text(text)
        case ai.PartDeltaEvent(delta=ai.TextPartDelta(content_delta=text)) if text and on_text:
            on_text(text)


def _leave_reasoning_tags_in_text(model: Model) -> None:
    """Have pydantic-ai look for tags that no model writes, so that `without_reasoning` sees the real ones.

    It would drop a `<think>` that is never closed, and pass the reasoning after it off as the reply.
    """
    if model.profile.get("thinking_tags") == DEFAULT_THINKING_TAGS:
        model.profile["thinking_tags"] = ("<think >", "</think >")
