"""One attempt at a model call, as a `chat` span of OpenTelemetry's GenAI conventions."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from roundtable.models.protocol import Message, ModelRequest, Reply
from roundtable.models.registry import Endpoint
from roundtable.models.usage import usage_of
from roundtable.telemetry.tracing import if_traced

if TYPE_CHECKING:
    from roundtable.telemetry.spans import RunTrace, Span

# Where the conventions' name for a provider is not Pydantic AI's.
_PROVIDERS = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "compatible": "openai",  # Some server that speaks OpenAI's protocol. Its address says which.
    "google": "gcp.gemini",
    "google-cloud": "gcp.vertex_ai",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}
_SETTINGS = ("max_tokens", "temperature", "top_p", "top_k", "seed", "frequency_penalty", "presence_penalty")


@if_traced
def chat_span(trace: "RunTrace", endpoint: Endpoint, request: ModelRequest) -> Iterator[Callable[[Reply], Reply]]:
    provider, model, address = _identity(endpoint)
    server = urlsplit(address)
    attributes = {
        "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
        "gen_ai.request.model": model,
        "gen_ai.agent.name": request.agent_id,
        "gen_ai.output.type": "json" if request.schema else None,
        "server.address": server.hostname,
        "server.port": server.port or {"http": 80, "https": 443}.get(server.scheme),
        **{f"gen_ai.request.{name}": request.settings.get(name) for name in _SETTINGS},
    }
    with trace.span("chat", model, attributes, remote=bool(address)) as span:
        span.reveal("gen_ai.input.messages", [as_convention(message) for message in request.messages])
        yield partial(_report, span, endpoint, request)


def as_convention(message: Message, **more: str) -> dict[str, Any]:
    parts: list[dict[str, Any]] = []
    if message.role == "tool":
        parts.append({"type": "tool_call_response", "id": message.tool_call_id, "response": message.content})
    elif message.content:
        parts.append({"type": "text", "content": message.content})
    parts += [{"type": "tool_call", "id": c.id, "name": c.name, "arguments": c.arguments} for c in message.tool_calls]
    return {"role": message.role, "parts": parts, **more}


def _identity(endpoint: Endpoint) -> tuple[str, str, str]:
    """The provider, its name for the model, and its address if it has one."""
    name = endpoint.config.model or endpoint.name
    provider = "local" if name.partition(":")[0] == "local" else "custom"
    return getattr(endpoint.model, "served_by", (provider, name, ""))


def _report(span: "Span", endpoint: Endpoint, request: ModelRequest, reply: Reply) -> Reply:
    usage = usage_of(request, reply, endpoint)
    reason = "length" if reply.cut_off else "tool_call" if reply.tool_calls else "stop"
    span.set(
        {
            "gen_ai.response.finish_reasons": [reason],
            "gen_ai.usage.input_tokens": usage.input_tokens,
            "gen_ai.usage.output_tokens": usage.output_tokens,
            "roundtable.usage.estimated": usage.estimated,
            "roundtable.usage.cost_usd": usage.cost_usd,
        }
    )
    said = Message("assistant", reply.text, reply.tool_calls)
    span.reveal("gen_ai.output.messages", [as_convention(said, finish_reason=reason)])
    return reply
