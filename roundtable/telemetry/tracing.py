"""Whether the work at hand is traced. It is decided once for each stretch of a run, so a call pays one look-up."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

if TYPE_CHECKING:
    from roundtable.telemetry.spans import RunTrace

P = ParamSpec("P")
T = TypeVar("T")

_current: ContextVar["RunTrace | None"] = ContextVar("roundtable_trace", default=None)
NO_SPAN: AbstractContextManager[Any] = nullcontext(lambda outcome: outcome)


@contextmanager
def tracing(run_id: str, session_id: str, harmless: tuple[type[Exception], ...]) -> Iterator["RunTrace | None"]:
    """Trace a run, if there is a tracer provider. `harmless` exceptions end a span without failing it."""
    trace = None
    if "opentelemetry.trace" in sys.modules:  # Nobody can have set a provider without it.
        from roundtable.telemetry import spans

        trace = spans.trace_of(run_id, session_id, harmless)
    token = _current.set(trace)
    try:
        yield trace
    finally:
        _current.reset(token)


def if_traced(
    span: Callable[Concatenate["RunTrace", P], Iterator[Callable[[T], T]]],
) -> Callable[P, AbstractContextManager[Callable[[T], T]]]:
    """Like `contextmanager`, for a span that takes the trace and yields a function to pass its outcome through."""
    opened = contextmanager(span)

    def enter(*args: P.args, **kwargs: P.kwargs) -> AbstractContextManager[Callable[[T], T]]:
        trace = _current.get()
        return opened(trace, *args, **kwargs) if trace else NO_SPAN

    return enter


def code_of(error: BaseException) -> str:
    """What can be said of an error without its message, which may quote a prompt or a reply."""
    code = getattr(error, "code", None)
    return code if isinstance(code, str) else type(error).__name__
