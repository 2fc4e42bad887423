"""A provider's response as a reply with its cost, or as a failure that was paid for."""

from dataclasses import fields, replace

from pydantic_ai import messages as ai
from pydantic_ai.exceptions import ContentFilterError, UnexpectedModelBehavior
from pydantic_ai.models import Model
from pydantic_ai.models.openai import OpenAIChatModel

from roundtable.models.hosted.costs import cost_of
from roundtable.models.hosted.endpoints import Endpoint
from roundtable.models.hosted.messages import to_reply
from roundtable.models.hosted.ollama import is_ollama, ollama_warnings
from roundtable.models.protocol import ModelRequest, Reply, WarnedReply

# Reasons for an unfinished reply that pydantic-ai lets pass: a gateway's, vLLM's, DeepSeek's and Google's.
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource", "OTHER")


def check_finish(response: ai.ModelResponse) -> None:
    """Raise if the provider says that it filtered the reply, or broke it off, or if there is no sign of one."""
    details = response.provider_details or {}
    reason = details.get("refusal") or details.get("block_reason") or details.get("finish_reason")
    if response.finish_reason == "content_filter":
        raise ContentFilterError(f"its content filter stopped the reply: {reason}")
    if response.finish_reason == "error" or reason in _BROKEN_OFF:
        raise UnexpectedModelBehavior(f"the reply ended with the reason '{reason}'")
    # Google's library makes a response of any body.
    if not (response.parts or response.finish_reason or reason or response.usage.input_tokens):
        raise UnexpectedModelBehavior("the response held no reply")


def priced_reply(request: ModelRequest, response: ai.ModelResponse, endpoint: Endpoint) -> Reply:
    """The reply of a whole response."""
    reply = replace(to_reply(response, endpoint.model), cost_usd=cost_of(response, endpoint))
    if is_ollama(endpoint, response) and (warnings := ollama_warnings(request, response, endpoint.name)):
        return WarnedReply(**{field.name: getattr(reply, field.name) for field in fields(reply)}, warnings=warnings)
    return reply


def billed_reply(response: ai.ModelResponse, endpoint: Endpoint) -> Reply:
    """What a failed response used. Its text is all that the model wrote, from which missing counts are estimated."""
    reply = replace(to_reply(response, endpoint.model), text=_all_written(response), tool_calls=(), provider_data=None)
    # Until a reply ends, its count of output is only that of its first event.
    if reply.output_tokens is None or not has_ended(response, endpoint.model):
        return replace(reply, output_tokens=None, reasoning_tokens=None)
    return replace(reply, cost_usd=cost_of(response, endpoint))


def has_ended(response: ai.ModelResponse, model: Model) -> bool:
    """Whether the provider said that the reply has ended."""
    if "finish_reason" in (response.provider_details or {}):
        return True
    # For chat completions, pydantic-ai fills in "stop" when the server gave no reason.
    made_up = isinstance(model, OpenAIChatModel) and response.finish_reason == "stop"
    return response.finish_reason is not None and not made_up


def _all_written(response: ai.ModelResponse) -> str:
    texts = [part.content for part in response.parts if isinstance(part, ai.TextPart | ai.ThinkingPart)]
    return "".join([*texts, *(str(call.args or "") for call in response.tool_calls)])
