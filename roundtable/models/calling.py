"""One call to a model, with the one policy for retries, fallbacks, time and a prompt that is too long."""

import asyncio
import logging
import random
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Protocol

from roundtable.domain.errors import RoundtableError
from roundtable.domain.runs import Usage
from roundtable.domain.text import clean_text, excerpt
from roundtable.models.observing import chat_span
from roundtable.models.prose import without_thinking
from roundtable.models.protocol import ModelError, ModelRequest, Reply
from roundtable.models.roster import Endpoint
from roundtable.models.traffic import Traffic
from roundtable.models.usage import estimate_prompt, usage_of

FIRST_BACKOFF_SECONDS = 0.5
MAX_BACKOFF_SECONDS = 30.0
MAX_RETRY_AFTER_SECONDS = 900.0

logger = logging.getLogger("roundtable")

# The request, then ever shorter forms of it.
Requests = Callable[[], Iterator[ModelRequest]]


class Audience(Protocol):
    """Whoever may be watching a call."""

    def listen(self) -> Callable[[str], None] | None:
        """Begin an attempt. Returns where its text should go, or None if nobody is there."""

    def discard(self, reason: str) -> None:
        """The attempt failed."""

    def loading(self, model: str, step: str, done: int | None, total: int | None) -> None: ...


class Purse(Protocol):
    """Where a call's cost is set aside. After a reply, whoever records it settles that."""

    async def reserve(self, endpoint: Endpoint, request: ModelRequest) -> ModelRequest:
        """Returns the request, bounded so that it cannot cost more."""
        ...

    def release(self, *, may_be_billed: bool) -> None: ...


@dataclass(frozen=True, slots=True)
class Answered:
    request: ModelRequest
    reply: Reply
    model: str
    usage: Usage
    # What the result must disclose: a fallback, or a shortened prompt.
    notes: tuple[str, ...]


class Caller:
    """Makes one turn's calls. Each model of the chain has `seconds` for them, and only time inside it counts."""

    def __init__(
        self,
        chain: Sequence[Endpoint],
        seconds: float,
        audience: Audience,
        purse: Purse | None = None,
        traffic: Traffic | None = None,
    ) -> None:
        self._chain = chain
        self._seconds = seconds
        self._seconds_left = {endpoint.name: seconds for endpoint in chain}
        self._audience, self._purse, self._traffic = audience, purse, traffic or Traffic()

    async def call(self, requests: Requests) -> Answered:
        """Raises `ModelError` once every model in the chain has failed."""
        failures: list[ModelError] = []
        for endpoint in self._chain:
            try:
                request, reply, notes = await self._fitting(endpoint, requests())
            except ModelError as error:
                passing = error.retryable or error.code == "timeout"
                failures.append(ModelError(f"{endpoint.name}: {error.message}", code=error.code, retryable=passing))
                continue
            if failures:
                notes += (f"{request.agent_id} fell back to {endpoint.name}. {failures[0].message}",)
            return Answered(request, reply, endpoint.name, usage_of(request, reply, endpoint), notes)
        message = " Then ".join(error.message for error in failures)
        raise ModelError(message, code=failures[0].code, retryable=any(error.retryable for error in failures))

    async def _fitting(
        self, endpoint: Endpoint, requests: Iterator[ModelRequest]
    ) -> tuple[ModelRequest, Reply, tuple[str, ...]]:
        config, notes = endpoint.config, tuple[str, ...]()
        room = config.context_tokens and config.context_tokens - config.settings.get("max_tokens", 0)
        cause = f"context_tokens is {config.context_tokens}."
        for request in requests:
            if room is None or estimate_prompt(request) <= room:
                try:
                    return request, await self._retrying(endpoint, request), notes
                except ModelError as error:
                    if error.code != "context_overflow":
                        raise
                    cause = error.message
            notes = (f"Earlier material was shortened to fit the context of {request.agent_id}.",)
        raise ModelError(f"The prompt is too long for this model, even shortened. {cause}", code="context_overflow")

    async def _retrying(self, endpoint: Endpoint, request: ModelRequest) -> Reply:
        retries = 0
        while True:
            try:
                return await self._attempt(endpoint, request)
            except ModelError as error:
                self._audience.discard(error.message)
                if not error.retryable or retries == endpoint.config.max_retries or _too_long_a_wait(error):
                    raise
                logger.info("Retrying %s for %s (%s).", endpoint.name, request.agent_id, error.code)
                logger.debug("%s said: %s", endpoint.name, error.message)
                if error.retry_after is None:
                    backoff = min(MAX_BACKOFF_SECONDS, FIRST_BACKOFF_SECONDS * 2**retries)
                    await asyncio.sleep(backoff * random.uniform(0.5, 1))
                retries += 1

    async def _attempt(self, endpoint: Endpoint, request: ModelRequest) -> Reply:
        model, config = endpoint.model, endpoint.config
        concurrency = config.max_concurrency or getattr(model, "max_concurrency", None)
        if prepare := getattr(model, "prepare", None):
            show = self._audience.loading
            with _model_errors(endpoint):
                await prepare(lambda step, done=None, total=None: show(endpoint.name, step, done, total))
        async with endpoint.limiter.slot(concurrency, config.requests_per_minute), self._traffic:
            on_text = self._audience.listen()
            if on_text or config.settings:
                request = replace(request, settings=config.settings, on_text=on_text)
            if self._purse:
                request = await self._purse.reserve(endpoint, request)
            try:
                with chat_span(endpoint, request) as report, _model_errors(endpoint):
                    reply = await self._timed(endpoint, request)
                    text = without_thinking(clean_text(reply.text))
                    return report(reply if text is reply.text else replace(reply, text=text))
            except ModelError as error:
                if self._purse:
                    self._purse.release(may_be_billed=error.code == "timeout")
                raise

    async def _timed(self, endpoint: Endpoint, request: ModelRequest) -> Reply:
        began, timer = time.monotonic(), asyncio.timeout(self._seconds_left[endpoint.name])
        try:
            async with timer:
                if self._seconds_left[endpoint.name] <= 0:
                    await asyncio.sleep(1)  # Lets the timer fire before a request goes out.
                return await endpoint.model.complete(request)
        except TimeoutError:
            if not timer.expired():
                raise
            message = f"It timed out after {self._seconds:g} seconds (seat_timeout_seconds)."
            raise ModelError(message, code="timeout") from None
        except asyncio.CancelledError:
            # A model that leaks the cancellation of its own task must not pass for a stop of ours.
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise ModelError("The model cancelled its own call.") from None
        finally:
            self._seconds_left[endpoint.name] -= time.monotonic() - began


@contextmanager
def _model_errors(endpoint: Endpoint) -> Iterator[None]:
    """Whatever a model raises becomes a `ModelError` whose message is safe to store."""
    try:
        yield
    except ModelError as error:
        if error.retry_after and not _too_long_a_wait(error):
            endpoint.limiter.hold(error.retry_after)
        error.message = excerpt(clean_text(error.message), 600)
        raise
    except RoundtableError as error:
        raise ModelError(error.message, code=error.code) from error
    except Exception as error:
        logger.debug("%s raised", endpoint.name, exc_info=True)
        message = excerpt(clean_text(f"{type(error).__name__}: {error}"), 600)
        raise ModelError(message, retryable=isinstance(error, ConnectionError | TimeoutError)) from error


def _too_long_a_wait(error: ModelError) -> bool:
    return (error.retry_after or 0) > MAX_RETRY_AFTER_SECONDS
