"""What a call used and cost."""

from roundtable.domain.runs import Usage
from roundtable.domain.table import ModelConfig
from roundtable.models.protocol import ModelRequest, Reply


def estimate_tokens(text: str) -> int:
    """Four bytes a token. Counting bytes keeps it near the mark for Chinese and Arabic too."""
    return -(-(len(text) if text.isascii() else len(text.encode(errors="replace"))) // 4)


def estimate_prompt(request: ModelRequest) -> int:
    return sum(estimate_tokens(message.content) for message in request.messages)


def usage_of(request: ModelRequest, reply: Reply, config: ModelConfig) -> Usage:
    """The table's price wins over the provider's. With neither, the cost is unknown, not zero."""
    read = estimate_prompt(request) if reply.input_tokens is None else reply.input_tokens
    written = estimate_tokens(reply.text) if reply.output_tokens is None else reply.output_tokens
    price = config.price
    return Usage(
        model_calls=1,
        input_tokens=read,
        output_tokens=written,
        cost_usd=price.of(read, written) if price else reply.cost_usd,
        estimated=reply.input_tokens is None or reply.output_tokens is None,
    )
