"""Reading the usual chat completion in one step. pydantic-ai reads all others, and takes five times as long."""

from typing import Literal

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt, ValidationError
from pydantic_ai.messages import ModelResponse, TextPart
from pydantic_ai.usage import RequestUsage


class _Message(BaseModel, strict=True):
    role: Literal["assistant"]
    content: str = Field(min_length=1)
    tool_calls: tuple[()] | None = None
    refusal: None = None


class _Choice(BaseModel, strict=True):
    finish_reason: Literal["stop"]
    message: _Message


class _Details(BaseModel, strict=True):
    cached_tokens: NonNegativeInt | None = None
    cache_write_tokens: NonNegativeInt | None = None
    reasoning_tokens: NonNegativeInt | None = None


# A provider's own fields may hold a charge, or more tokens.
class _Usage(BaseModel, strict=True, extra="forbid"):
    prompt_tokens: PositiveInt
    completion_tokens: PositiveInt
    total_tokens: int
    prompt_tokens_details: _Details | None = None
    completion_tokens_details: _Details | None = None


class _Completion(BaseModel, strict=True):
    choices: tuple[_Choice]
    usage: _Usage
    system_fingerprint: str | None = None
    error: None = None


_NO_DETAILS = _Details()


def plain_response(body: bytes) -> ModelResponse | None:
    """The response, if it is one finished text whose usage adds up and has only OpenAI's own fields."""
    try:
        completion = _Completion.model_validate_json(body)
    except ValidationError:
        return None
    sent = completion.usage
    if sent.prompt_tokens + sent.completion_tokens != sent.total_tokens:
        return None
    read = sent.prompt_tokens_details or _NO_DETAILS
    usage = RequestUsage(
        input_tokens=sent.prompt_tokens,
        cache_read_tokens=read.cached_tokens or 0,
        cache_write_tokens=read.cache_write_tokens or 0,
        output_tokens=sent.completion_tokens,
        output_reasoning_tokens=(sent.completion_tokens_details or _NO_DETAILS).reasoning_tokens or 0,
    )
    return ModelResponse(
        [TextPart(completion.choices[0].message.content)],
        usage=usage,
        finish_reason="stop",
        provider_details={"finish_reason": "stop", "system_fingerprint": completion.system_fingerprint},
    )
