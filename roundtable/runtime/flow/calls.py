"""Running a flow's function and its calls: each key once, in branches, until it returns or must stop.

A call that cannot end now, as for a question, raises `Suspended` in the function. What stopped it is kept here, so the
run stops whatever the function makes of that. Each call has a task of its own, and finishes before the run does.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from inspect import isawaitable
from typing import Any, NamedTuple, NoReturn, TypeVar

from roundtable.domain import inputs
from roundtable.domain.errors import InvalidInputError, RoundtableError
from roundtable.runtime.flow.state import CallKey, FlowRun
from roundtable.workflow.executor import unless_paused
from roundtable.workflow.turns import PausedError

T = TypeVar("T")

FLOW_ERROR = "flow_error"
# How long a run that must stop waits for branches that make no call.
_IDLE_SECONDS = 1.0


class Suspended(BaseException):
    """The flow stops here for now, and will run again from its top. `except Exception` does not catch it."""


class CallFailedError(Exception):
    """A call raises `error` in the flow. Should that end the run, a resume makes the entries under `keys` again."""

    def __init__(self, name: str, error: Exception, keys: Sequence[str] = (), *, passing: bool = False) -> None:
        super().__init__()
        self.name = name
        self.error = error
        self.keys = keys
        self.passing = passing


class _MisuseError(InvalidInputError):
    """A wrong use of the context. It fails the run even if it is caught, or the flow would go on with wrong values."""


class Ending(NamedTuple):
    """How a function or a branch ended."""

    value: Any = None
    error: BaseException | None = None


@dataclass(slots=True)
class _Branch:
    # Once one of its calls has stopped, it makes no more: they might be given what it made up for that one's result.
    is_suspended: bool = False
    # The key of the call whose work this is.
    within: str | None = None


_branch = ContextVar[_Branch]("roundtable_flow_branch")


def misuse(message: str) -> InvalidInputError:
    return _MisuseError(message, code=FLOW_ERROR)


class FlowCalls:
    """`on_progress` is called once, when the first call of this claim has been recorded."""

    def __init__(self, state: FlowRun, on_progress: Callable[[], None]) -> None:
        # The keys of the calls that the function had not awaited when it ended.
        self.forgotten: list[str] = []
        self._state = state
        self._on_progress: Callable[[], None] | None = on_progress
        self._numbers: dict[str, int] = {}
        self._unawaited: dict[str, Coroutine[Any, Any, Any]] = {}
        self._running: set[asyncio.Task[Any]] = set()
        self._ended = 0
        self._stops: dict[int, Exception] = {}
        # By the id of the exception that the function got.
        self._failures: dict[int, list[CallFailedError]] = {}
        self._latest_failures: list[CallFailedError] = []
        self._mistakes: list[Exception] = []
        self._is_closed = False

    async def run(self, function: Callable[[], Awaitable[Any]]) -> Ending:
        """Run the function, and let its calls finish. Raises `PausedError`, or whatever else stopped a call."""
        main = asyncio.create_task(self._main(function))
        try:
            await self._until_ended_or_stuck(main)
            while self._running:
                await asyncio.wait(self._running)
        finally:
            await self._close(main)
        stops = [self._stops[number] for number in sorted(self._stops)]
        for stop in stops:
            if not isinstance(stop, PausedError):
                raise stop
        unless_paused([stop for stop in stops if isinstance(stop, PausedError)])
        if self._mistakes:
            return Ending(error=self._mistakes[0])
        return Ending(error=asyncio.CancelledError()) if main.cancelled() else main.result()

    def call(self, kind: str, key: str, make: Callable[[CallKey], Awaitable[T]]) -> Coroutine[Any, Any, T]:
        """Take the key now, and make the call once it is awaited. `kind` is the method of the context."""
        branch = self._live_branch()
        try:
            name = inputs.text("key of a call", key)
        except InvalidInputError as error:
            raise self._mistake(branch, misuse(f"{error.message} It was {key!r:.80}.")) from None
        call = self._state.key_for(name)
        if problem := self._problem_with(call, kind, branch):
            raise self._mistake(branch, misuse(problem))
        self._numbers[name] = len(self._numbers)
        self._unawaited[name] = self._awaited(call, make)
        return self._unawaited[name]

    async def gather(self, work: Sequence[Awaitable[Any]], *, return_exceptions: bool) -> list[Any]:
        """Each in a branch of its own. All go as far as they can before one's stop or exception is raised."""
        branch = self._live_branch()
        for item in work:
            if not isawaitable(item):
                raise misuse(
                    f"ctx.gather takes calls that are not yet awaited, not a value of type {type(item).__name__}. "
                    "Give each as an argument, as in ctx.gather(*calls)."
                )
        branches = [_Branch(within=branch.within) for _ in work]
        endings = await asyncio.gather(*map(_in_branch, branches, work))
        if any(one.is_suspended for one in branches):
            _suspend(branch)
        errors = [ending.error for ending in endings if ending.error is not None]
        if errors and not return_exceptions:
            self._failures[id(errors[0])] = [failure for error in errors for failure in self.failures_behind(error)]
            raise errors[0]
        return [ending.value if ending.error is None else ending.error for ending in endings]

    def failures_behind(self, error: BaseException) -> list[CallFailedError]:
        """The failed call whose exception this is, or else those that led to it."""
        found: list[CallFailedError] = []
        errors: list[BaseException] = [error]
        for one in errors:
            if failures := self._failures.get(id(one)):
                found += failures
                continue
            members = one.exceptions if isinstance(one, BaseExceptionGroup) else ()
            causes = (one.__cause__, one.__context__, *members)
            errors += [cause for cause in causes if cause is not None and cause not in errors]
        return found

    def keys_to_retry(self, error: BaseException) -> list[str]:
        """What a resume makes again: the failures behind the error, and those after which the flow began no call."""
        behind = [failure for one in (error, *self._mistakes) for failure in self.failures_behind(one)]
        failures = [*behind, *self._latest_failures]
        return list(dict.fromkeys(key for failure in failures for key in failure.keys))

    def _problem_with(self, call: CallKey, kind: str, branch: _Branch) -> str | None:
        name = call.name
        if branch.within:
            return f"The call '{name}' is made within the step '{branch.within}'. Make it in the flow itself."
        if name in self._numbers:
            return f"The key '{name}' is used twice. Give each call its own, as with f\"{name}-{{number}}\"."
        if (recorded := self._state.recorded_kind(call)) not in (None, kind):
            return f"The key '{name}' is on record for ctx.{recorded}. Give this ctx.{kind} another."
        return None

    def _mistake(self, branch: _Branch, error: Exception) -> Exception:
        """Note an error that fails the run. Its branch makes no more calls, so a loop that catches it ends too."""
        self._mistakes.append(error)
        branch.is_suspended = not branch.within
        return error

    async def _main(self, function: Callable[[], Awaitable[Any]]) -> Ending:
        ending = await _in_branch(_Branch(), function())
        self.forgotten = list(self._unawaited)
        return ending

    async def _until_ended_or_stuck(self, main: asyncio.Task[Ending]) -> None:
        """A branch may wait for one that has stopped, as at a queue, and would then keep the run from stopping."""
        while not main.done():
            ended = self._ended
            await asyncio.wait([main], timeout=_IDLE_SECONDS)
            if (self._stops or self._mistakes) and not self._running and self._ended == ended:
                return

    def _on_call_ended(self, task: asyncio.Task[Any]) -> None:
        self._running.discard(task)
        self._ended += 1

    async def _close(self, main: asyncio.Task[Ending]) -> None:
        self._is_closed = True
        if unfinished := [task for task in (main, *self._running) if task.cancel()]:
            await asyncio.wait(unfinished)
        for call in self._unawaited.values():
            call.close()

    def _live_branch(self) -> _Branch:
        branch = _branch.get(None) or _Branch()
        if branch.is_suspended or self._is_closed:
            _suspend(branch)
        return branch

    async def _awaited(self, call: CallKey, make: Callable[[CallKey], Awaitable[T]]) -> T:
        del self._unawaited[call.name]
        branch = _branch.get(None) or _Branch()
        if self._is_closed:
            _suspend(branch)
        self._latest_failures.clear()
        task = asyncio.create_task(self._make(call, make))
        self._running.add(task)
        task.add_done_callback(self._on_call_ended)
        try:
            ending = await asyncio.shield(task)
        except asyncio.CancelledError:
            # A task group cancels the other branches of one that is suspended. Their calls are paid for, so go on.
            if not (self._stops or self._is_closed):
                task.cancel()
            raise
        if ending is None:
            _suspend(branch)
        if isinstance(ending.error, _MisuseError):
            raise self._mistake(branch, ending.error)
        if ending.error is not None:
            raise ending.error
        value: T = ending.value
        return value

    async def _make(self, call: CallKey, make: Callable[[CallKey], Awaitable[Any]]) -> Ending | None:
        """None if the call cannot end in this claim."""
        _branch.set(_Branch(within=call.name))
        journal = self._state.run.journal
        was_recorded = call.key in journal
        try:
            value = await make(call)
        except CallFailedError as failure:
            return self._failed(failure)
        except RoundtableError as error:
            return self._failed(CallFailedError(call.name, error))
        except Exception as stop:
            self._stops[self._numbers[call.name]] = stop
            return None
        if self._on_progress and not was_recorded and call.key in journal:
            self._on_progress()
            self._on_progress = None
        return Ending(value)

    def _failed(self, failure: CallFailedError) -> Ending:
        self._failures.setdefault(id(failure.error), []).append(failure)
        self._latest_failures.append(failure)
        return Ending(error=failure.error)


async def _in_branch(branch: _Branch, work: Awaitable[Any]) -> Ending:
    _branch.set(branch)
    try:
        return Ending(await work)
    except Suspended as error:
        branch.is_suspended = True
        return Ending(error=error)
    except (Exception, BaseExceptionGroup, SystemExit) as error:  # The last would end the event loop.
        return Ending(error=error)


def _suspend(branch: _Branch) -> NoReturn:
    branch.is_suspended = True
    raise Suspended
