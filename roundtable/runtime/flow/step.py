"""A step: one call of the user's function. One that changes something is gated, and never starts twice unasked."""

import asyncio
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count
from typing import Any, get_args

from roundtable.domain import inputs
from roundtable.domain.errors import InvalidInputError, RoundtableError
from roundtable.domain.hints import innermost
from roundtable.domain.text import clean_text, excerpt, fingerprint
from roundtable.domain.tooling import Risk, WritePolicy
from roundtable.runtime import entries, questions
from roundtable.runtime.execution.journal import InterruptedCallError, Journal, Reuse, Start
from roundtable.runtime.execution.tracing import step_span
from roundtable.runtime.flow import exceptions, values
from roundtable.runtime.flow.calls import FLOW_ERROR, CallFailedError, misuse
from roundtable.runtime.flow.state import CallKey, FlowRun, let_gathered_calls_begin, step_ended, step_event
from roundtable.telemetry.logs import logger
from roundtable.tools.function import FunctionTool
from roundtable.tools.policy import gate
from roundtable.tools.protocol import ToolContext
from roundtable.tools.threads import call_function
from roundtable.workflow.turns import PausedError
from roundtable_store.journal import Entry

_DEFAULT_POLICY: WritePolicy = "confirm_high_risk"
_MAX_RETRIES = 100
# The wait between tries doubles, up to this many times the first.
_LONGEST_DELAY = 64


class _LateError(Exception):
    """The function ran out of time, and may still be at work."""


@dataclass(frozen=True, slots=True)
class StepRequest:
    """What the user gave to `ctx.step`."""

    fn: Callable[..., Any]
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    risk: Risk
    retries: int
    retry_delay: float
    timeout: float | None

    def check(self, name: str) -> None:
        try:
            if not callable(self.fn):
                if inspect.iscoroutine(self.fn):
                    self.fn.close()
                raise InvalidInputError("Give the function itself, and then its arguments.")
            if self.risk not in get_args(Risk):
                raise InvalidInputError("risk must be 'read', 'write' or 'high'.")
            inputs.whole_number("retries", self.retries, 0, _MAX_RETRIES)
            inputs.seconds("retry_delay", self.retry_delay)
            inputs.cap("timeout", self.timeout, 1e9)
        except InvalidInputError as error:
            raise misuse(f"The step '{name}' cannot be made. {error.message}") from None


class Step:
    """Below its key are its starts, `start/N`, if it changes something."""

    def __init__(self, state: FlowRun, request: StepRequest, call: CallKey) -> None:
        self._state = state
        self._run = state.run
        self._request = request
        self._call = call
        self._function = innermost(request.fn)
        name = getattr(self._function, "__name__", type(self._function).__name__)
        self._about = {
            "kind": "function",
            "name": request.fn.spec.name if isinstance(request.fn, FunctionTool) else name,
        }
        # The exception itself, if it was raised in this claim.
        self._raised: Exception | None = None

    async def result(self) -> Any:
        """The result as it is recorded, so that the flow gets the same each time. Raises `CallFailedError`."""
        call = self._call
        self._request.check(call.name)
        entry = self._run.journal.get(call.key) or await self._record()
        self._state.warnings.update(entries.warnings_of(entry))
        if entry.kind == entries.STEP_FAILURE:
            raise CallFailedError(call.name, self._raised or _error_in(entry), [call.key])
        try:
            return values.read(values.Written(entry.text, "typed" in entry.data), self._request.fn)
        except (ValueError, TypeError) as error:
            cause = excerpt(str(error), 300)
            raise misuse(f"The record of the step '{call.name}' no longer fits its type hint: {cause}") from None

    async def _record(self) -> Entry:
        key = self._call.key
        journal = self._run.journal
        original = self._state.original
        hashes = [self._request_hash]
        # A change that came before a fork's starting point has been made, whatever its arguments would be now.
        if self._request.risk != "read" and original and not self._run.claim.is_replay:
            hashes += [earlier.data["request"] for earlier in [original.recorded.get(key)] if earlier]
        ended = partial(step_ended, self._call, self._about)
        reuse = Reuse(key, lambda: hashes) if original else None
        async with self._run.services.in_flight:
            return await journal.once(key, self._outcome, event=ended, reuse=reuse)

    async def _outcome(self) -> Entry:
        call = self._call
        journal = self._run.journal
        started = step_event("step.started", call, self._about)
        first_start = f"{call.key}/start/1"
        if first_start not in journal:
            if self._request.risk == "read":
                self._run.events.post(started)
                await let_gathered_calls_begin()
                return await self._with_retries()
            if self._is_doubtful_in_original():
                # As a start of its own, so that a fork of this fork knows too.
                await journal.put(Entry(first_start, entries.START, "", {}))
            elif self._left_doubt(journal):
                if not self._may_run_again(0):
                    return self._skipped()
            elif refusal := self._refusal():
                return refusal
        for number in count(1):
            try:
                start = Start(f"{call.key}/start/{number}", started)
                return await journal.once(f"{call.key}/try/{number}", self._with_retries, start=start)
            except InterruptedCallError:
                if not self._may_run_again(number):
                    break
        return self._skipped()

    def _is_doubtful_in_original(self) -> bool:
        """Whether the run that this one is a fork of may have made the change, before the fork's starting point."""
        original = self._state.original
        if original is None:
            return self._state.lacks_original and self._call.attempt == 1
        return f"{self._call.key}/start/1" in original.recorded or self._left_doubt(original.recorded)

    def _left_doubt(self, recorded: Journal | Mapping[str, Entry]) -> bool:
        """Whether the attempt before this one failed with its outcome unknown."""
        before = recorded.get(self._call._replace(attempt=self._call.attempt - 1).key)
        return before is not None and "doubtful" in before.data

    def _refusal(self) -> Entry | None:
        """The step's failure, if it may not run. Raises `PausedError` if a person must say."""
        call = self._call
        flow = self._state.flow
        needed = gate(flow.write_policy or _DEFAULT_POLICY, self._request.risk)
        # An approval holds for the arguments that the person saw, and for one attempt.
        call_id = self._call_id(call.key, self._request_hash)
        if decision := self._run.closed.approvals.get(call_id):
            said = f"The step '{call.name}' was rejected. {decision.reason}".strip()
            return None if decision.approved else self._failure("rejected", said)
        if needed == "run":
            return None
        if needed == "refuse":
            return self._failure("refused", f"The step '{call.name}' was not run: this flow may change nothing.")
        if not self._run.services.approvals:
            return self._failure("refused", f"The step '{call.name}' needs approval, and approvals are switched off.")
        asked = questions.approval(f"{call.key}/approval", flow.name, [self._shown(call_id)])
        raise PausedError([asked | {"step": call.name}])

    def _may_run_again(self, start: int) -> bool:
        """What a person said of a start whose outcome is unknown. Raises `PausedError` until they have."""
        call = self._call
        key = f"{call.key}/unknown/{start}"
        if decision := self._run.closed.reruns.get(key):
            return decision.approved
        asked = questions.unknown_outcome(key, self._state.flow.name, self._shown(self._call_id(call.place)))
        raise PausedError([asked | {"step": call.name}])

    async def _with_retries(self) -> Entry:
        request = self._request
        name = self._call.name
        changes = request.risk != "read"
        for tried in count():
            try:
                with step_span(name, self._about["name"]) as report:
                    return report(self._success(await self._within_time()))
            except _LateError:
                raised: Exception = TimeoutError(f"The step '{name}' took longer than {request.timeout:g} seconds.")
                is_doubtful = changes
            except Exception as error:
                raised = error
                is_doubtful = False
            if is_doubtful or tried == request.retries:
                break
            logger.info("Retrying the step %s (%s).", name, type(raised).__name__)
            await asyncio.sleep(request.retry_delay * min(2**tried, _LONGEST_DELAY))
        self._raised = raised
        message = exceptions.message_of(raised)
        notes = [f"The step '{name}' may or may not have taken effect."] if is_doubtful else []
        return self._failure(
            FLOW_ERROR, message, exception=exceptions.written(raised), doubtful=is_doubtful, notes=notes
        )

    async def _within_time(self) -> Any:
        timer = asyncio.timeout(self._request.timeout)
        try:
            async with timer:
                return await call_function(self._bound())
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise RuntimeError("The step cancelled its own call.") from None
        except TimeoutError:
            if timer.expired():
                raise _LateError from None
            raise

    def _bound(self) -> partial[Any]:
        """The function with its arguments, and with a `ToolContext` if it has a parameter for one."""
        request = self._request
        hints = getattr(self._function, "__annotations__", {})
        name = next((name for name, hint in hints.items() if _is_tool_context(hint)), None)
        if name is None:
            return partial(request.fn, *request.args, **request.kwargs)
        context = self._run.tool_context(self._call_id(self._call.place))
        place = list(inspect.signature(request.fn).parameters).index(name)
        if place < len(request.args):
            return partial(request.fn, *request.args[:place], context, *request.args[place:], **request.kwargs)
        return partial(request.fn, *request.args, **{name: context, **request.kwargs})

    def _success(self, value: Any) -> Entry:
        try:
            text, is_typed = values.write(value, self._request.fn)
        except ValueError as error:
            message = clean_text(f"The result of the step '{self._call.name}' cannot be recorded: {error}.")
            return self._failure(FLOW_ERROR, message, doubtful=self._request.risk != "read")
        return self._entry(entries.STEP, text, typed=is_typed)

    def _skipped(self) -> Entry:
        warning = f"The step '{self._call.name}' may or may not have taken effect, and was not repeated."
        return self._entry(entries.STEP, "null", notes=[warning])

    def _failure(self, code: str, message: str, **more: Any) -> Entry:
        return self._entry(entries.STEP_FAILURE, message, code=code, **more)

    def _entry(self, kind: str, text: str, **more: Any) -> Entry:
        data = {"request": self._request_hash} | {name: value for name, value in more.items() if value}
        return Entry(self._call.key, kind, text, data)

    def _shown(self, call_id: str) -> dict[str, Any]:
        bound = self._bound()
        arguments = self._state.hidden.by_name(bound.func, bound.args, bound.keywords)
        return {"call_id": call_id, "tool": self._about["name"], "arguments": arguments}

    def _call_id(self, *parts: str) -> str:
        return f"call_{fingerprint([self._run.claim.row.head.id, *parts])[:16]}"

    @cached_property
    def _request_hash(self) -> str:
        return self._state.hidden.hash_of(self._request.args, self._request.kwargs)


def _is_tool_context(hint: Any) -> bool:
    return hint is ToolContext or (isinstance(hint, str) and hint.rpartition(".")[2] == ToolContext.__name__)


def _error_in(failure: Entry) -> Exception:
    if "exception" in failure.data:
        return exceptions.restored(failure.data["exception"])
    code = failure.data["code"]
    return misuse(failure.text) if code == FLOW_ERROR else RoundtableError(failure.text, code=code)
