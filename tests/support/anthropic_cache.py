"""A script for `OpenAIServer` that speaks Anthropic's protocol, and keeps a prompt cache by Anthropic's rules.

Only what ends at a breakpoint is written, from 1,024 tokens on. It can be read once the reply has begun.
A token is four bytes.
"""

import json
import time
from itertools import accumulate
from typing import NamedTuple

from tests.support.openai_server import Body, Events

SHORTEST_CACHED_TOKENS = 1024
_BLOCKS_LOOKED_BACK = 20


class Bill(NamedTuple):
    plain: int
    written: int
    read: int

    @property
    def relative_cost(self):
        """The cost of the input, where 1 is its cost with no cache."""
        return (self.plain + 1.25 * self.written + 0.1 * self.read) / sum(self)


class AnthropicCache:
    """`answer` turns a request's body into a text, or into a tool's name and arguments."""

    def __init__(self, answer, seconds_to_begin=0.05):
        self.bills = []
        self._answer = answer
        self._seconds_to_begin = seconds_to_begin
        self._cached = set()

    @property
    def total(self):
        return Bill(*map(sum, zip(*self.bills, strict=True)))

    def __call__(self, request):
        blocks = blocks_of(request.body)
        starts = list(accumulate(map(text_of, blocks)))
        points = [at for at, block in enumerate(blocks) if "cache_control" in block]
        points += [len(blocks) - 1] if "cache_control" in request.body else []
        assert len(points) <= 4
        points = [at for at in points if tokens_in(starts[at]) >= SHORTEST_CACHED_TOKENS]
        seen = (start for at in points for start in starts[: at + 1][-_BLOCKS_LOOKED_BACK:])
        read = max((tokens_in(start) for start in seen if hash(start) in self._cached), default=0)
        marked = max((tokens_in(starts[at]) for at in points), default=0)
        bill = Bill(tokens_in(starts[-1]) - marked, marked - read, read)
        self.bills.append(bill)
        time.sleep(self._seconds_to_begin)
        self._cached.update(hash(starts[at]) for at in points)
        return _reply(request, self._answer(request.body), bill)


def blocks_of(body):
    """A request's parts, in the order that they are cached in."""
    contents = [body.get("tools", []), body.get("system", []), *(message["content"] for message in body["messages"])]
    return [block for part in contents for block in ([{"text": part}] if isinstance(part, str) else part)]


def text_of(block):
    return block.get("text") or json.dumps({name: value for name, value in block.items() if name != "cache_control"})


def tokens_in(text):
    return len(text.encode()) // 4


def _reply(request, answer, bill):
    if isinstance(answer, str):
        block = {"type": "text", "text": answer}
        end = {"stop_reason": "end_turn"}
    else:
        block = {"type": "tool_use", "id": f"c{len(request.body['messages'])}", "name": answer[0], "input": answer[1]}
        end = {"stop_reason": "tool_use"}
    usage = {
        "input_tokens": bill.plain,
        "cache_creation_input_tokens": bill.written,
        "cache_read_input_tokens": bill.read,
        "output_tokens": 5,
    }
    message = {"id": "m1", "type": "message", "role": "assistant", "model": request.body["model"], "usage": usage}
    if not request.streamed:
        return Body(message | {"content": [block], **end})
    return Events(
        [
            {"type": "message_start", "message": message | {"content": []}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": end, "usage": {"output_tokens": 5}},
            {"type": "message_stop"},
        ]
    )
