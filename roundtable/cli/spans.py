"""Sending a command's spans to the collector that the standard OTEL variables name."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from typing import TYPE_CHECKING

from roundtable.cli.logs import diverted
from roundtable.domain.errors import InvalidInputError, missing_extra
from roundtable.telemetry.logs import logger

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider


@contextmanager
def exporting() -> Iterator[None]:
    """Export spans meanwhile. The provider is not made global, since other libraries' spans may hold content."""
    if not (variable := _endpoint_variable()):
        yield
        return
    with ExitStack() as stack:
        stack.enter_context(diverted(logging.getLogger("opentelemetry"), _SdkWarnings(logging.WARNING)))
        provider = _provider(variable)
        stack.callback(provider.shutdown)  # Sends what is left.
        from roundtable.telemetry.spans import providers

        providers.append(provider)
        stack.callback(providers.remove, provider)
        yield


class _SdkWarnings(logging.Handler):
    """Logs the SDK's warnings as ours. It would quote a header that it cannot read, key and all, and every retry."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == "opentelemetry.util.re":
            logger.warning("Left out an OTLP header that is not name=value. See OTEL_EXPORTER_OTLP_HEADERS.")
        elif record.levelno >= logging.ERROR or not record.name.startswith("opentelemetry.exporter"):
            logger.warning("OpenTelemetry: %s", record.getMessage())


def _endpoint_variable() -> str | None:
    """The variable that names the collector, if spans should go there."""
    variable = _otlp_variable("ENDPOINT")
    if not _setting(variable) or _setting("OTEL_SDK_DISABLED") == "true" or _setting("OTEL_TRACES_EXPORTER") == "none":
        return None
    if _setting(protocol := _otlp_variable("PROTOCOL")) == "grpc":
        logger.warning("No spans are sent: %s is grpc, and Roundtable sends http/protobuf.", protocol)
        return None
    if not re.match(r"https?://[^/\s]", _setting(variable)):
        raise InvalidInputError(f"{variable} must be an http or https address, such as http://localhost:4318.")
    return variable


def _provider(variable: str) -> "TracerProvider":
    try:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import OTELResourceDetector, Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:
        raise missing_extra("otel", f"Sending spans to {variable}") from None
    ours = Resource.create({"service.name": "roundtable", "service.version": version("roundtable-orchestrator")})
    try:
        provider = TracerProvider(resource=ours.merge(OTELResourceDetector().detect()), shutdown_on_exit=False)
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    except ValueError as error:
        raise InvalidInputError(f"An OTEL variable cannot be used: {error}") from None
    return provider


def _otlp_variable(suffix: str) -> str:
    for_traces = f"OTEL_EXPORTER_OTLP_TRACES_{suffix}"
    return for_traces if _setting(for_traces) else f"OTEL_EXPORTER_OTLP_{suffix}"


def _setting(variable: str) -> str:
    return os.environ.get(variable, "").strip().lower()
