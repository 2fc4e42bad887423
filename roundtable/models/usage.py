"""What a call used and cost."""

from roundtable.domain.runs import Usage
from roundtable.models.pricing import price_of
from roundtable.models.protocol import ModelRequest, Reply
from roundtable.models.registry import Endpoint
from roundtable.models.vision import estimate_picture


def estimate_tokens(text: str) -> int:
    """Four bytes a token. Counting bytes keeps it near the mark for Chinese and Arabic too."""
    return -(-(len(text) if text.isascii() else len(text.encode(errors="replace"))) // 4)


def estimate_prompt(request: ModelRequest) -> int:
    tokens = 0
    for message in request.messages:
        tokens += estimate_tokens(message.content)
        for picture in message.attachments:
            tokens += estimate_picture(picture)
    return tokens


def usage_of(request: ModelRequest, reply: Reply, endpoint: Endpoint) -> Usage:
    """The table's price wins over the reply's cost, and that over a price list. With none, it is unknown, not zero."""
    read = estimate_prompt(request) if reply.input_tokens is None else reply.input_tokens
    written = estimate_tokens(reply.text) if reply.output_tokens is None else reply.output_tokens
    cached = reply.cached_tokens or 0
    cost = reply.cost_usd
    if cost is None or endpoint.config.price:
        cost = price_of(endpoint, read, written, cached=cached, cache_writes=reply.cache_write_tokens or 0)
    return Usage(
        model_calls=1,
        input_tokens=read,
        output_tokens=written,
        cost_usd=cost,
        estimated=reply.input_tokens is None or reply.output_tokens is None,
        cached_tokens=cached,
        reasoning_tokens=reply.reasoning_tokens or 0,
    )
