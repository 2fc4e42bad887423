"""Whether the work at hand is traced. It is decided once for each stretch of a run, so a call pays one look-up."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from roundtable.telemetry.spans import RunTrace

T = TypeVar("T")

_current: ContextVar["RunTrace | None"] = ContextVar("roundtable_trace", default=None)
current_trace = _current.get


@contextmanager
def tracing(run_id: str, session_id: str, harmless: tuple[type[Exception], ...]) -> Iterator["RunTrace | None"]:
    """None unless there is a tracer provider. `harmless` exceptions end a span without failing it."""
    trace = None
    if "opentelemetry.trace" in sys.modules:  # Nobody can have set a provider without it.
        from roundtable.telemetry import spans

        trace = spans.trace_of(run_id, session_id, harmless)
    token = _current.set(trace)
    try:
        yield trace
    finally:
        _current.reset(token)


def unreported(outcome: T) -> T:
    """Stands in for a span's reporter when there is no span."""
    return outcome


def code_of(error: BaseException) -> str:
    """What can be said of an error without its message, which may quote a prompt or a reply."""
    code = getattr(error, "code", None)
    return code if isinstance(code, str) else type(error).__name__
