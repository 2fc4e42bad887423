"""`FlowContext`: all that a flow does durably, it does through this."""

from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any, TypeVar, overload

from roundtable.domain.runs import Result
from roundtable.domain.text import clean_json
from roundtable.domain.tooling import Risk
from roundtable.runtime.flow.calls import FlowCalls
from roundtable.runtime.flow.model_call import ModelCall, PromptRequest
from roundtable.runtime.flow.question import answer_to
from roundtable.runtime.flow.state import FlowRun
from roundtable.runtime.flow.step import Step, StepRequest
from roundtable.runtime.flow.table_call import TableCall, TableRequest
from roundtable.runtime.flow.table_sources import GivenSources
from roundtable.runtime.requests import TableSource
from roundtable.tools.function import FunctionTool

T = TypeVar("T")


class FlowContext:
    """A flow's first argument. The first argument of each call is its key, which the run may use only once.

    After a crash or an answer the flow runs again from its top, and the calls that had finished return at once.
    """

    # What the process was given, and what the launch was. Only `deps` is never stored.
    deps: Any
    context: Any
    metadata: dict[str, Any]
    run_id: str
    user_id: str

    def __init__(self, state: FlowRun, calls: FlowCalls) -> None:
        head, launch, _ = state.run.claim.row
        self.deps = state.run.services.deps
        self.context = clean_json(state.run.options.context)
        self.metadata = clean_json(launch.metadata)
        self.run_id = head.id
        self.user_id = launch.user_id
        self._state = state
        self._calls = calls

    @overload
    def step(
        self, key: str, fn: Callable[..., Awaitable[T]], /, *args: Any, **kwargs: Any
    ) -> Coroutine[Any, Any, T]: ...
    @overload
    def step(self, key: str, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Coroutine[Any, Any, T]: ...
    def step(
        self,
        key: str,
        fn: Callable[..., Any],
        /,
        *args: Any,
        risk: Risk | None = None,
        retries: int = 0,
        retry_delay: float = 0.5,
        timeout: float | None = None,
        **kwargs: Any,
    ) -> Coroutine[Any, Any, Any]:
        """Call `fn(*args, **kwargs)`, in a thread if it is not async, and record its result or its exception.

        The result must be JSON, or fit the function's return type hint. `risk` is as for a tool, and by default
        "read". After an exception it is tried up to `retries` more times, and each try has `timeout` seconds.
        """
        if risk is None:
            risk = fn.risk if isinstance(fn, FunctionTool) else "read"
        request = StepRequest(fn, args, kwargs, risk, retries, retry_delay, timeout)
        return self._calls.call("step", key, lambda call: Step(self._state, request, call).result())

    def table(
        self,
        key: str,
        table: TableSource,
        task: str,
        *,
        model: str | None = None,
        force_panel: bool = False,
        sources: GivenSources = None,
    ) -> Coroutine[Any, Any, Result]:
        """Put a task before a table: a Table, a file or a built-in name. Raises `RoundtableError` if that fails.

        It reads `sources` besides the run's. They are files, folders and URLs, or a dict of texts by name.
        """
        request = TableRequest(table, task, model, force_panel, sources)
        return self._calls.call("table", key, lambda call: TableCall(self._state, request, call).result())

    def model(
        self, key: str, model: str | None, prompt: str, *, instructions: str | None = None, timeout: float = 300
    ) -> Coroutine[Any, Any, str]:
        """One model's reply to the prompt. None is the run's own model. Raises `RoundtableError` if there is none."""
        request = PromptRequest(model, prompt, instructions, timeout)
        return self._calls.call("model", key, lambda call: ModelCall(self._state, request, call).text())

    def ask(
        self, key: str, question: str, *, options: Sequence[str] = (), assumption: str | None = None
    ) -> Coroutine[Any, Any, str]:
        """A person's answer. The run waits in the inbox meanwhile. Declining gives the `assumption`, or else ""."""
        return self._calls.call("ask", key, lambda call: answer_to(self._state, question, options, assumption, call))

    async def gather(self, *work: Awaitable[Any], return_exceptions: bool = False) -> list[Any]:
        """Await calls, or your own coroutines that make calls, at once. The results are in the order given.

        Each goes as far as it can, so their questions open together, and an exception stops none of the others.
        """
        return await self._calls.gather(work, return_exceptions=return_exceptions)
