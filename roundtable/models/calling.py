"""One call to a model, with the one policy for retries, fallbacks, time and a prompt that is too long."""

import asyncio
import random
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from roundtable.domain.errors import RoundtableError
from roundtable.domain.runs import Usage
from roundtable.domain.text import clean_text, excerpt
from roundtable.models.in_flight import CallsInFlight
from roundtable.models.observing import chat_span
from roundtable.models.protocol import ModelError, ModelRequest, Reply, warnings_of
from roundtable.models.reasoning import without_reasoning
from roundtable.models.registry import Endpoint
from roundtable.models.usage import estimate_prompt, usage_of
from roundtable.telemetry.logs import logger

FIRST_BACKOFF_SECONDS = 0.5
MAX_BACKOFF_SECONDS = 30.0
MAX_RETRY_AFTER_SECONDS = 900.0

# The request, then ever shorter forms of it.
Requests = Callable[[], Iterator[ModelRequest]]


class CallObserver(Protocol):
    """Whoever may be watching a call."""

    def listen(self) -> Callable[[str], None] | None:
        """Begin an attempt. Returns where its text should go, or None if nobody is there."""

    def discard(self, reason: str) -> None:
        """The attempt failed."""

    def loading(self, model: str, step: str, done: int | None, total: int | None) -> None: ...


class Reservation(Protocol):
    """Where a call's cost is set aside. After a reply, whoever records it settles that."""

    async def reserve(self, endpoint: Endpoint, request: ModelRequest) -> ModelRequest:
        """Returns the request, bounded so that it cannot cost more."""
        ...

    def release(self, *, may_be_billed: bool) -> None: ...


class CompletedCall(NamedTuple):
    request: ModelRequest
    reply: Reply
    model: str
    usage: Usage
    # What the result must disclose: a fallback, or a shortened prompt.
    warnings: tuple[str, ...]


class ModelCaller:
    """Makes one turn's calls. Each model of the chain has `seconds` for them, and only time inside it counts."""

    def __init__(
        self,
        chain: Sequence[Endpoint],
        seconds: float,
        observer: CallObserver,
        reservation: Reservation | None = None,
        in_flight: CallsInFlight | None = None,
    ) -> None:
        self._chain = chain
        self._seconds = seconds
        self._seconds_left = {endpoint.name: seconds for endpoint in chain}
        self._observer = observer
        self._reservation = reservation
        self._in_flight = in_flight or CallsInFlight()

    async def call(self, requests: Requests) -> CompletedCall:
        """Raises `ModelError` once every model in the chain has failed."""
        failures: list[ModelError] = []
        for endpoint in self._chain:
            try:
                request, reply, warnings = await self._fitting(endpoint, requests())
            except ModelError as error:
                passing = error.retryable or error.code == "timeout"
                failures.append(ModelError(f"{endpoint.name}: {error.message}", code=error.code, retryable=passing))
                continue
            warnings += warnings_of(reply)
            if failures:
                warnings += (f"{request.agent_id} fell back to {endpoint.name}. {failures[0].message}",)
            return CompletedCall(request, reply, endpoint.name, usage_of(request, reply, endpoint), warnings)
        message = " Then ".join(error.message for error in failures)
        raise ModelError(message, code=failures[0].code, retryable=any(error.retryable for error in failures))

    async def _fitting(
        self, endpoint: Endpoint, requests: Iterator[ModelRequest]
    ) -> tuple[ModelRequest, Reply, tuple[str, ...]]:
        config = endpoint.config
        warnings = tuple[str, ...]()
        room = config.context_tokens and config.context_tokens - config.settings.get("max_tokens", 0)
        cause = f"context_tokens is {config.context_tokens}."
        for request in requests:
            if room is None or estimate_prompt(request) <= room:
                try:
                    return request, await self._retrying(endpoint, request), warnings
                except ModelError as error:
                    if error.code != "context_overflow":
                        raise
                    cause = error.message
            warnings = (f"Earlier material was shortened to fit the context of {request.agent_id}.",)
        raise ModelError(f"The prompt is too long for this model, even shortened. {cause}", code="context_overflow")

    async def _retrying(self, endpoint: Endpoint, request: ModelRequest) -> Reply:
        retries = 0
        while True:
            try:
                return await self._attempt(endpoint, request)
            except ModelError as error:
                self._observer.discard(error.message)
                if not error.retryable or retries == endpoint.config.max_retries or _too_long_a_wait(error):
                    raise
                logger.info("Retrying %s for %s (%s).", endpoint.name, request.agent_id, error.code)
                logger.debug("%s said: %s", endpoint.name, error.message)
                if error.retry_after is None:
                    backoff = min(MAX_BACKOFF_SECONDS, FIRST_BACKOFF_SECONDS * 2**retries)
                    await asyncio.sleep(backoff * random.uniform(0.5, 1))
                retries += 1

    async def _attempt(self, endpoint: Endpoint, request: ModelRequest) -> Reply:
        model = endpoint.model
        config = endpoint.config
        concurrency = config.max_concurrency or getattr(model, "max_concurrency", None)
        if prepare := getattr(model, "prepare", None):
            show = self._observer.loading
            try:
                await prepare(lambda step, done=None, total=None: show(endpoint.name, step, done, total))
            except Exception as error:
                raise _as_model_error(endpoint, error) from error
        async with endpoint.limiter.slot(concurrency, config.requests_per_minute), self._in_flight:
            on_text = self._observer.listen()
            if on_text or config.settings:
                request = replace(request, settings=config.settings, on_text=on_text)
            if self._reservation:
                request = await self._reservation.reserve(endpoint, request)
            try:
                with chat_span(endpoint, request) as report:
                    return report(await self._timed(endpoint, request))
            except ModelError as error:
                if self._reservation:
                    self._reservation.release(may_be_billed=error.code == "timeout")
                raise

    async def _timed(self, endpoint: Endpoint, request: ModelRequest) -> Reply:
        began = time.monotonic()
        timer = asyncio.timeout(self._seconds_left[endpoint.name])
        try:
            async with timer:
                if self._seconds_left[endpoint.name] <= 0:
                    await asyncio.sleep(1)  # Lets the timer fire before a request goes out.
                return _cleaned(await endpoint.model.complete(request))
        except Exception as error:
            if isinstance(error, TimeoutError) and timer.expired():
                message = f"It timed out after {self._seconds:g} seconds (seat_timeout_seconds)."
                raise ModelError(message, code="timeout") from None
            raise _as_model_error(endpoint, error) from error
        except asyncio.CancelledError:
            # A model that leaks the cancellation of its own task must not pass for a stop of ours.
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise ModelError("The model cancelled its own call.") from None
        finally:
            self._seconds_left[endpoint.name] -= time.monotonic() - began


def _cleaned(reply: Reply) -> Reply:
    text = without_reasoning(clean_text(reply.text), cut_off=reply.cut_off)
    return reply if text is reply.text else replace(reply, text=text)


def _as_model_error(endpoint: Endpoint, error: Exception) -> ModelError:
    """Whatever a model raised, with a message that is safe to store."""
    if isinstance(error, ModelError):
        if error.retry_after and not _too_long_a_wait(error):
            endpoint.limiter.hold(error.retry_after)
        return ModelError(
            _storable(error.message), code=error.code, retryable=error.retryable, retry_after=error.retry_after
        )
    if isinstance(error, RoundtableError):
        return ModelError(error.message, code=error.code)
    logger.debug("%s raised", endpoint.name, exc_info=error)
    message = _storable(f"{type(error).__name__}: {error}")
    return ModelError(message, retryable=isinstance(error, ConnectionError | TimeoutError))


def _storable(message: str) -> str:
    return excerpt(clean_text(message), 600)


def _too_long_a_wait(error: ModelError) -> bool:
    return (error.retry_after or 0) > MAX_RETRY_AFTER_SECONDS
