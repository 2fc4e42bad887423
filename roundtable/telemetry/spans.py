"""A run's spans, in OpenTelemetry's terms. All the stretches of a run share a trace that follows from its id."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from copy import copy
from dataclasses import dataclass
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import SpanKind, TraceFlags

from roundtable.domain.text import clean_json, clean_text
from roundtable.telemetry.tracing import code_of

Attributes = Mapping[str, Any]

_CONTENT_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_CONTENT_WANTED = ("span_only", "span_and_event", "true")

# The command line's provider, while it exports. A global one wins.
providers: list[trace.TracerProvider] = []


@dataclass(frozen=True, slots=True)
class Span:
    """An open span. Content leaves only through `reveal` and `fail`, and only if it was asked for."""

    _span: trace.Span
    _with_content: bool

    def set(self, attributes: Attributes) -> None:
        self._span.set_attributes(_known(attributes))

    def reveal(self, name: str, content: Any) -> None:
        if self._with_content:
            self._span.set_attribute(name, _as_text(content))

    def fail(self, code: str, message: str) -> None:
        self._span.set_attribute("error.type", code)
        self._span.set_status(trace.StatusCode.ERROR, clean_text(message) if self._with_content else None)


class RunTrace:
    def __init__(
        self, tracer: trace.Tracer, run_id: str, session_id: str, harmless: tuple[type[Exception], ...]
    ) -> None:
        self._tracer = tracer
        self._ids = _Ids(run_id)
        self._harmless = harmless
        self._common = {"gen_ai.conversation.id": session_id, "roundtable.run.id": run_id}
        self._with_content = os.environ.get(_CONTENT_VARIABLE, "").strip().lower() in _CONTENT_WANTED

    def stretch(self, table: str, attributes: Attributes, *, first: bool) -> AbstractContextManager[Span]:
        """Open the span of one stretch of work. The first is the root, and links to the caller, which it outlives."""
        tracer = self._tracer
        parent = Context()
        caller = trace.get_current_span().get_span_context()
        if first and hasattr(tracer, "id_generator"):
            # The API has no way to choose a root's ids, but the SDK's tracer has.
            tracer = copy(tracer)
            vars(tracer)["id_generator"] = self._ids
        else:
            parent = trace.set_span_in_context(self._root(f"invoke_workflow {table}"), parent)
        links = [trace.Link(caller)] if caller.is_valid else []
        return self._open(tracer, "invoke_workflow", table, attributes, context=parent, links=links)

    def span(
        self, operation: str, subject: str, attributes: Attributes, *, remote: bool = False
    ) -> AbstractContextManager[Span]:
        kind = SpanKind.CLIENT if remote else SpanKind.INTERNAL
        return self._open(self._tracer, operation, subject, attributes, kind=kind)

    @contextmanager
    def _open(
        self, tracer: trace.Tracer, operation: str, subject: str, attributes: Attributes, **options: Any
    ) -> Iterator[Span]:
        attributes = _known({"gen_ai.operation.name": operation, **self._common, **attributes})
        # Left to itself, the SDK would record an exception's message.
        with tracer.start_as_current_span(
            f"{operation} {subject}",
            attributes=attributes,
            record_exception=False,
            set_status_on_exception=False,
            **options,
        ) as started:
            span = Span(started, self._with_content and started.is_recording())
            try:
                yield span
            except self._harmless:
                raise
            except Exception as error:
                span.fail(code_of(error), str(error))
                raise

    def _root(self, name: str) -> trace.Span:
        """The first stretch, wherever it ran. The sampler is asked again, so a run is kept or dropped whole."""
        ids = self._ids
        sampler = getattr(self._tracer, "sampler", None)
        sampled = sampler is None or sampler.should_sample(Context(), ids.trace_id, name).decision.is_sampled()
        flags = TraceFlags(TraceFlags.SAMPLED if sampled else TraceFlags.DEFAULT)
        return trace.NonRecordingSpan(trace.SpanContext(ids.trace_id, ids.span_id, is_remote=True, trace_flags=flags))


class _Ids:
    """The ids of a run's root span, in the shape of the SDK's `IdGenerator`."""

    def __init__(self, run_id: str) -> None:
        digest = hashlib.sha256(run_id.encode()).digest()
        self.trace_id = int.from_bytes(digest[:16])
        self.span_id = int.from_bytes(digest[16:24])

    def generate_trace_id(self) -> int:
        return self.trace_id

    def generate_span_id(self) -> int:
        return self.span_id

    def is_trace_id_random(self) -> bool:
        return False


def trace_of(run_id: str, session_id: str, harmless: tuple[type[Exception], ...]) -> RunTrace | None:
    provider = trace.get_tracer_provider()
    if isinstance(provider, trace.ProxyTracerProvider):
        if not providers:
            return None
        provider = providers[-1]
    tracer = provider.get_tracer("roundtable")
    return None if isinstance(tracer, trace.NoOpTracer) else RunTrace(tracer, run_id, session_id, harmless)


def _known(attributes: Attributes) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if value is not None}


def _as_text(content: Any) -> str:
    try:
        content = clean_json(content)
    except ValueError as error:
        return f"(unreadable: {error})"
    return content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
