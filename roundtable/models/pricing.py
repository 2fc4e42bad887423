"""The most that a call can cost, which a cap must set aside before the call is made."""

import json
from dataclasses import replace

from roundtable.domain.errors import SetupError
from roundtable.models.protocol import ModelRequest
from roundtable.models.registry import Endpoint

# Without a limit on the reply there is no bound on its cost.
DEFAULT_MAX_TOKENS = 4096
_TOKENS_PER_MESSAGE = 16


def bounded(endpoint: Endpoint, request: ModelRequest) -> ModelRequest:
    default = getattr(endpoint.model, "default_max_tokens", None) or DEFAULT_MAX_TOKENS
    return replace(request, settings={"max_tokens": default, **request.settings})


def most_tokens(request: ModelRequest) -> tuple[int, int]:
    """In and out. Input counts two bytes a token, twice the usual, since only the provider knows for sure."""
    parts = [message.content for message in request.messages]
    parts += [json.dumps(call.arguments) for message in request.messages for call in message.tool_calls]
    parts += [f"{tool.name} {tool.description} {json.dumps(tool.parameters)}" for tool in request.tools]
    parts += [json.dumps(request.schema)] if request.schema else []
    read = sum(len(part.encode(errors="replace")) // 2 + _TOKENS_PER_MESSAGE for part in parts)
    return read, request.settings["max_tokens"]


def price_of(endpoint: Endpoint, read: int, written: int) -> float | None:
    if price := endpoint.config.price:
        return (read * price.input + written * price.output) / 1e6
    listed = getattr(endpoint.model, "price_of", None)
    return listed(read, written) if listed else None


def require_price(endpoint: Endpoint) -> None:
    if price_of(endpoint, 1, 1) is None:
        raise SetupError(
            f"A cap in dollars needs a price for the model '{endpoint.name}', and none is known. Give one in its "
            "[models] entry, as price = { input = 0.25, output = 2.0 } for a million tokens, or cap tokens instead.",
            code="unknown_price",
        )
