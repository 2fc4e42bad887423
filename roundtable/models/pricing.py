"""The most that a call can cost, which a cap must set aside before the call is made."""

import json

from roundtable.domain.errors import SetupError
from roundtable.domain.table import Price
from roundtable.models.protocol import ModelRequest, withdrawn_tools
from roundtable.models.registry import Endpoint
from roundtable.models.vision import picture_limit, pictures_in

# What a reply is taken to be at most, where the model's own limit is unknown.
_ROOMY_REPLY_TOKENS = 32_768
_TOKENS_PER_MESSAGE = 16
HOW_TO_GIVE_A_PRICE = (
    "Give one in its [models] entry, as price = { input = 0.25, output = 2.0 } for a million tokens, "
    "or cap tokens instead."
)


def prompt_limit(endpoint: Endpoint, request: ModelRequest) -> int:
    """The most input tokens that the call can have, at two bytes a token, which is twice the usual count."""
    tools = request.tools or withdrawn_tools(request)
    parts = [message.content for message in request.messages]
    parts += [json.dumps(call.arguments) for message in request.messages for call in message.tool_calls]
    parts += [f"{tool.name} {tool.description} {json.dumps(tool.parameters)}" for tool in tools]
    parts += [json.dumps(request.schema)] if request.schema else []
    parts += [picture.name for picture in pictures_in(request)]
    text = sum(len(part.encode(errors="replace")) // 2 + _TOKENS_PER_MESSAGE for part in parts)
    return text + sum(picture_limit(endpoint, picture) for picture in pictures_in(request))


def reply_limit(endpoint: Endpoint, request: ModelRequest) -> int:
    """The most output tokens that the call can have, reasoning included, if we add no limit of our own."""
    given = request.settings.get("max_tokens") or endpoint.config.settings.get("max_tokens")
    return given or getattr(endpoint.model, "longest_reply", None) or _ROOMY_REPLY_TOKENS


def price_of(endpoint: Endpoint, read: int, written: int, *, cached: int = 0, cache_writes: int = 0) -> float | None:
    """What these tokens cost. `cached` and `cache_writes` are parts of `read`."""
    if price := endpoint.config.price:
        plain = max(0, read - cached - cache_writes)
        cached_rate, write_rate = _cache_rates(price)
        return (plain * price.input + cached * cached_rate + cache_writes * write_rate + written * price.output) / 1e6
    listed = getattr(endpoint.model, "price_of", None)
    return listed(read, written) if listed else None


def greatest_cost(endpoint: Endpoint, read: int, written: int) -> float | None:
    """What these tokens cost at the dearest rates that may apply, such as those for cache writes and for priority."""
    if price := endpoint.config.price:
        return (read * max(price.input, *_cache_rates(price)) + written * price.output) / 1e6
    listed = getattr(endpoint.model, "dearest_price_of", None)
    return listed(read, written, endpoint.config.settings) if listed else price_of(endpoint, read, written)


def require_price(endpoint: Endpoint) -> None:
    if price_of(endpoint, 1, 1) is None:
        raise unknown_price(endpoint.name)


def unknown_price(name: str) -> SetupError:
    return SetupError(
        f"A cap in dollars needs a price for the model '{name}', and none is known. {HOW_TO_GIVE_A_PRICE}",
        code="unknown_price",
    )


def _cache_rates(price: Price) -> tuple[float, float]:
    """The rates for reading and for writing the cache. Each is that of plain input, unless it is given."""
    return (
        price.input if price.cached_input is None else price.cached_input,
        price.input if price.cache_write is None else price.cache_write,
    )
