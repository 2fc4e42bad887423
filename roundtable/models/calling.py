"""One call to a model, with the one policy for retries, fallbacks, time and a prompt that is too long."""

import asyncio
import math
import random
import time
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Protocol

from roundtable.domain.errors import RoundtableError
from roundtable.domain.runs import Usage
from roundtable.domain.table import states_retries
from roundtable.domain.text import clean_text, excerpt
from roundtable.models.in_flight import CallsInFlight
from roundtable.models.limiter import NotNowError, Ticket
from roundtable.models.observing import chat_span
from roundtable.models.protocol import (
    BilledError,
    ConnectError,
    LostError,
    ModelError,
    ModelRequest,
    Reply,
    warnings_of,
)
from roundtable.models.rate_headers import on_rate_limits
from roundtable.models.reasoning import without_reasoning
from roundtable.models.registry import Endpoint
from roundtable.models.usage import estimate_prompt, usage_of
from roundtable.models.vision import CANNOT_SEE, PictureReader, can_see, with_pictures_as_text
from roundtable.models.windows import MINUTE
from roundtable.telemetry.logs import logger

FIRST_BACKOFF_SECONDS = 0.5
# The wait doubles, up to this many times the first.
_LONGEST_BACKOFF = 30
MAX_RETRY_AFTER_SECONDS = 900.0
# With the backoff above, these take about a minute. They apply unless `max_retries` is given.
_USUAL_RETRIES = 8
# A timer that fires this much too late was held up with the whole process, as on a laptop that slept.
SLEPT_SECONDS = 1.0
# A deferred call that was refused with its pictures must not be taken for the one with their text.
_FIRST_FORM_AS_TEXT = 1000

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
        """Returns the request, bounded if need be so that it cannot cost more."""
        ...

    def should_repeat(self, outcome: Reply | ModelError) -> bool:
        """Whether that bound spoiled the call, so that it is to be made again with another."""
        ...

    def release(self, billed: Usage | None) -> None:
        """End it after a call that gave no reply to record. None stands for a cost that nobody knows."""


class Deferral(Protocol):
    """A call's way through a provider's batch API. `form` counts how often its request has been shortened."""

    def applies_to(self, endpoint: Endpoint, form: int) -> bool: ...

    async def reply(self, endpoint: Endpoint, request: ModelRequest, form: int) -> tuple[Reply, Usage]:
        """The result, if it has come. A `ModelError` is final, since the call has had its retries."""
        ...

    def forget(self) -> None:
        """Every model of the chain has failed."""


class _DeferredError(ModelError):
    """A deferred call failed for good, after all the waiting that it was worth."""


class _SleptError(ModelError):
    """A call ran out of time while the whole process stood still."""


class CompletedCall(NamedTuple):
    request: ModelRequest
    reply: Reply
    model: str
    usage: Usage
    # What the result must disclose: a fallback, or a shortened prompt.
    warnings: tuple[str, ...]


@dataclass(slots=True)
class ModelCaller:
    """Makes one turn's calls. Each model of the chain has `seconds` for them, and only time inside it counts."""

    chain: Sequence[Endpoint]
    seconds: float
    observer: CallObserver
    reservation: Reservation | None = None
    in_flight: CallsInFlight = field(default_factory=CallsInFlight)
    # A batch's run waits out an outage in the queue, so its calls give up soon, and say when to come back.
    can_come_back: bool = False
    # The models that have answered in an earlier process, so that their addresses are not mistyped.
    known_to_work: Container[str] = ()
    read_picture: PictureReader | None = None
    _seconds_used: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    _has_slept: bool = False

    async def call(self, requests: Requests, deferral: Deferral | None = None) -> CompletedCall:
        """The first reply that a model of the chain gives. Raises `ModelError` once they have all failed."""
        failures: list[ModelError] = []
        for endpoint in self.chain:
            try:
                call = await self._seeing_or_reading(endpoint, requests, deferral)
            except ModelError as error:
                failures.append(self._final(endpoint, error))
                continue
            if failures:
                agent = call.request.agent_id
                fell_back = f"{agent} fell back to {endpoint.name}. {cause_for(agent, failures[0])}"
                return call._replace(warnings=(*call.warnings, fell_back))
            return call
        if deferral:
            deferral.forget()
        raise ModelError(
            " Then ".join(error.message for error in failures),
            code=failures[0].code,
            retryable=any(error.retryable for error in failures),
            retry_after=min((error.retry_after for error in failures if error.retry_after is not None), default=None),
        )

    def _final(self, endpoint: Endpoint, error: ModelError) -> ModelError:
        """A model's last error. It has a `retry_after` if it is worth waiting for."""
        passing = error.retryable or error.code == "timeout"
        wait = None
        if self._is_worth_waiting_for(endpoint, error):
            wait = error.retry_after or endpoint.limiter.seconds_until_next_try()
        return ModelError(f"{endpoint.name}: {error.message}", code=error.code, retryable=passing, retry_after=wait)

    def _is_worth_waiting_for(self, endpoint: Endpoint, error: ModelError) -> bool:
        if isinstance(error, _DeferredError):
            return False
        if isinstance(error, ConnectError):  # An address that has never answered is more likely mistyped than down.
            return endpoint.limiter.has_answered or endpoint.name in self.known_to_work
        return error.retryable or error.code == "timeout"

    async def _seeing_or_reading(
        self, endpoint: Endpoint, requests: Requests, deferral: Deferral | None
    ) -> CompletedCall:
        """Call the model with the pictures, or with their text if it is known or turns out to be unable to see."""
        if self.read_picture is None:
            return await self._fitting(endpoint, requests(), deferral)
        if can_see(endpoint):
            try:
                return await self._fitting(endpoint, requests(), deferral)
            except ModelError as error:
                if error.code != CANNOT_SEE:
                    raise
        call = await self._fitting(endpoint, requests(), deferral, self.read_picture)
        warning = f"{endpoint.name} cannot see pictures, so it got only the attachments' text, by OCR where needed."
        return call._replace(warnings=(*call.warnings, warning))

    async def _fitting(
        self,
        endpoint: Endpoint,
        requests: Iterator[ModelRequest],
        deferral: Deferral | None,
        read_picture: PictureReader | None = None,
    ) -> CompletedCall:
        config = endpoint.config
        warnings = tuple[str, ...]()
        room = config.context_tokens and config.context_tokens - config.settings.get("max_tokens", 0)
        cause = f"context_tokens is {config.context_tokens}."
        for form, asked in enumerate(requests, _FIRST_FORM_AS_TEXT if read_picture else 0):
            request = await with_pictures_as_text(asked, read_picture) if read_picture else asked
            if room is None or estimate_prompt(request) <= room:
                try:
                    if deferral and deferral.applies_to(endpoint, form):
                        reply, usage = await _deferred(deferral, endpoint, request, form)
                    else:
                        reply, usage = await self._retrying(endpoint, request)
                    return CompletedCall(asked, reply, endpoint.name, usage, warnings + warnings_of(reply))
                except ModelError as error:
                    if error.code != "context_overflow":
                        raise
                    cause = error.message
            warnings = (f"Earlier material was shortened to fit the context of {request.agent_id}.",)
        raise ModelError(f"The prompt is too long for this model, even shortened. {cause}", code="context_overflow")

    async def _retrying(self, endpoint: Endpoint, request: ModelRequest) -> tuple[Reply, Usage]:
        most = endpoint.config.max_retries if states_retries(endpoint.config) else _USUAL_RETRIES
        retries = 0
        began = time.monotonic()
        while True:
            try:
                if outcome := await self._attempt(endpoint, request):
                    return outcome
                self.observer.discard("The call is made again.")
            except NotNowError:
                raise
            except ModelError as error:
                self.observer.discard(error.message)
                may_pass = error.retryable and self._is_worth_waiting_for(endpoint, error)
                is_spent = retries >= most and not self._may_outlast_a_window(endpoint, error, began)
                if not may_pass or is_spent or _too_long_a_wait(error):
                    raise
                logger.info("Retrying %s for %s (%s).", endpoint.name, request.agent_id, error.code)
                logger.debug("%s said: %s", endpoint.name, error.message)
                retries += 1
                # Otherwise the limiter does the waiting, for all callers.
                if error.retry_after is None and error.code != "rate_limited":
                    await asyncio.sleep(_backoff(retries))

    def _may_outlast_a_window(self, endpoint: Endpoint, error: ModelError, began: float) -> bool:
        """Whether to go on for a whole minute, since the limiter's probes may use up the usual retries in seconds."""
        is_probing = error.code == "rate_limited" and error.retry_after is None and not self.can_come_back
        return is_probing and not states_retries(endpoint.config) and time.monotonic() - began < MINUTE

    async def _attempt(self, endpoint: Endpoint, request: ModelRequest) -> tuple[Reply, Usage] | None:
        """Send the request once. None if it is to be sent again, through no fault of the model."""
        config = endpoint.config
        limiter = endpoint.limiter
        await self._prepare(endpoint)
        concurrency = config.max_concurrency or getattr(endpoint.model, "max_concurrency", None)
        ticket = await limiter.enter(config, concurrency, estimate_prompt(request), can_come_back=self.can_come_back)
        hearing = on_rate_limits.set(partial(limiter.stated, ticket))
        try:
            async with self.in_flight:
                on_text = self.observer.listen()
                if on_text or config.settings:
                    request = replace(request, settings=config.settings, on_text=on_text)
                if self.reservation:
                    request = await self.reservation.reserve(endpoint, request)
                return await self._send(endpoint, request, ticket)
        finally:
            on_rate_limits.reset(hearing)
            limiter.leave(ticket)

    async def _send(self, endpoint: Endpoint, request: ModelRequest, ticket: Ticket) -> tuple[Reply, Usage] | None:
        reservation = self.reservation
        try:
            with chat_span(endpoint, request) as report:
                reply = report(await self._timed(endpoint, request))
        except ModelError as error:
            repeat = isinstance(error, _SleptError) or (reservation and reservation.should_repeat(error))
            if not repeat and self._is_worth_waiting_for(endpoint, error) and not _too_long_a_wait(error):
                endpoint.limiter.failed(ticket, error, _backoff)
            if reservation:
                reservation.release(_billed(endpoint, request, error))
            if repeat:
                return None
            raise
        usage = usage_of(request, reply, endpoint)
        endpoint.limiter.succeeded(ticket, usage.input_tokens + usage.output_tokens)
        if reservation and reservation.should_repeat(reply):
            reservation.release(usage)
            return None
        return reply, usage

    async def _prepare(self, endpoint: Endpoint) -> None:
        if prepare := getattr(endpoint.model, "prepare", None):
            try:
                await prepare(
                    lambda step, done=None, total=None: self.observer.loading(endpoint.name, step, done, total)
                )
            except Exception as error:
                raise _as_model_error(endpoint, error) from error

    async def _timed(self, endpoint: Endpoint, request: ModelRequest) -> Reply:
        """Call the model within the turn's time, and within the time for which a call may be silent."""
        clock = asyncio.get_running_loop().time
        began = clock()
        deadline = began + self.seconds - self._seconds_used[endpoint.name]
        silence = endpoint.config.request_timeout_seconds or math.inf
        timer = asyncio.timeout_at(min(deadline, began + silence))
        if request.on_text and silence < math.inf:
            request = replace(request, on_text=partial(_restart_timer, timer, silence, deadline, request.on_text))

        def has_slept() -> bool:
            return clock() - (timer.when() or deadline) > SLEPT_SECONDS and not self._has_slept

        try:
            async with timer:
                if deadline <= began:
                    await asyncio.sleep(1)  # Lets the timer fire before a request goes out.
                return cleaned(await endpoint.model.complete(request))
        except Exception as error:
            if not (isinstance(error, TimeoutError) and timer.expired()):
                raise _as_model_error(endpoint, error) from error
            if has_slept():
                raise _SleptError("The process was asleep.", code="timeout") from None
            raise _timed_out(self.seconds, None if timer.when() == deadline else silence) from None
        except asyncio.CancelledError:
            # A model that leaks the cancellation of its own task must not pass for a stop of ours.
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise ModelError("The model cancelled its own call.") from None
        finally:
            if has_slept():
                self._has_slept = True
            else:
                self._seconds_used[endpoint.name] += clock() - began


async def _deferred(deferral: Deferral, endpoint: Endpoint, request: ModelRequest, form: int) -> tuple[Reply, Usage]:
    try:
        return await deferral.reply(endpoint, request, form)
    except ModelError as error:
        raise _DeferredError(_storable(error.message), code=error.code, retryable=error.retryable) from None


def _timed_out(turn_seconds: float, silence: float | None) -> ModelError:
    """The error of a call that was silent for too long, or else of one whose turn ran out of time."""
    if silence is None:
        return ModelError(f"It timed out after {turn_seconds:g} seconds (seat_timeout_seconds).", code="timeout")
    message = f"It was silent for {silence:g} seconds (request_timeout_seconds)."
    return ModelError(message, code="timeout", retryable=True)


def _restart_timer(
    timer: asyncio.Timeout, silence: float, deadline: float, on_text: Callable[[str], None], text: str
) -> None:
    if not timer.expired():
        timer.reschedule(min(deadline, asyncio.get_running_loop().time() + silence))
    on_text(text)


def _backoff(failures: int) -> float:
    return FIRST_BACKOFF_SECONDS * min(2.0 ** min(failures - 1, 10), _LONGEST_BACKOFF) * random.uniform(0.8, 1.2)


def _billed(endpoint: Endpoint, request: ModelRequest, error: ModelError) -> Usage | None:
    """What a failed call cost, or None if it was given up and may still be charged."""
    if isinstance(error, BilledError):
        return usage_of(request, error.reply, endpoint)
    return None if isinstance(error, LostError) or error.code == "timeout" else Usage()


def cleaned(reply: Reply) -> Reply:
    text = without_reasoning(clean_text(reply.text), cut_off=reply.cut_off)
    return reply if text is reply.text else replace(reply, text=text)


def _as_model_error(endpoint: Endpoint, error: Exception) -> ModelError:
    """Whatever a model raised, with a message that is safe to store."""
    if isinstance(error, ModelError):
        about: dict[str, Any] = {"code": error.code, "retryable": error.retryable, "retry_after": error.retry_after}
        if isinstance(error, BilledError):
            return BilledError(_storable(error.message), error.reply, **about)
        kind = type(error) if isinstance(error, ConnectError | LostError) else ModelError
        return kind(_storable(error.message), **about)
    if isinstance(error, RoundtableError):
        return ModelError(error.message, code=error.code)
    logger.debug("%s raised", endpoint.name, exc_info=error)
    message = _storable(f"{type(error).__name__}: {error}")
    return ModelError(message, retryable=isinstance(error, ConnectionError | TimeoutError))


def _storable(message: str) -> str:
    return excerpt(clean_text(message), 600)


def _too_long_a_wait(error: ModelError) -> bool:
    return (error.retry_after or 0) > MAX_RETRY_AFTER_SECONDS


def cause_for(agent_id: str, error: ModelError) -> str:
    """A caller's error as told after the agent's name. It begins with the model's, unless that is the same."""
    return error.message.removeprefix(f"{agent_id}: ")
