"""Using the caches that must be asked for. A write costs a quarter more than plain input, and a read a tenth."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

from cachetools import LRUCache, TTLCache
from pydantic_ai.models import Model

from roundtable.models.protocol import MarkedMessage, ModelRequest, Reply

_WRITE_SURCHARGE = 0.25
_READ_SAVING = 0.9
# So that a few turns can turn the verdict, however many came before.
_MOST_SAVINGS = 2.0
# No provider caches fewer than 512 tokens.
_SHORTEST_CACHED_CHARS = 2000
_CACHE_SECONDS = 300
LONGEST_WAIT_SECONDS = 5


def takes_marks(model: Model, settings: Mapping[str, Any]) -> bool:
    """Whether we say what to cache. Other providers cache unasked and at no charge, or not at all."""
    return bool(model.profile.get("supported_cache_retentions")) and settings.get("cache") is not False


class ToolLoops:
    """Learns which agents use their tools. Only then is a prompt sent again, and worth caching whole."""

    def __init__(self) -> None:
        self._savings = LRUCache[str, float](1024)

    def is_likely_to_go_on(self, request: ModelRequest) -> bool:
        return bool(request.tools) and (_has_begun(request) or self._savings.get(request.agent_id, 0) >= 0)

    def note(self, request: ModelRequest, reply: Reply) -> None:
        if request.tools and not _has_begun(request):
            saved = (_READ_SAVING if reply.tool_calls else 0) - _WRITE_SURCHARGE
            total = self._savings.get(request.agent_id, 0) + saved
            self._savings[request.agent_id] = max(-_MOST_SAVINGS, min(total, _MOST_SAVINGS))


class SharedStarts:
    """Lets one of the calls that start alike go first, since its text can be read only once its reply begins."""

    def __init__(self) -> None:
        self._written: TTLCache[int, asyncio.Event] = TTLCache(4096, _CACHE_SECONDS)

    @asynccontextmanager
    async def in_order(self, request: ModelRequest) -> AsyncIterator[asyncio.Event]:
        """Wait briefly for a call that is writing the same start. Set the event when the reply begins."""
        begun = asyncio.Event()
        start = _shared_start(request)
        if start is not None and (first := self._written.setdefault(start, begun)) is not begun:
            with suppress(TimeoutError):
                await asyncio.wait_for(first.wait(), LONGEST_WAIT_SECONDS)
        try:
            yield begun
        finally:
            if start is not None and not begun.is_set() and self._written.get(start) is begun:
                self._written.pop(start, None)  # It was refused, so a retry must go first again.
            begun.set()


def _has_begun(request: ModelRequest) -> bool:
    return request.messages[-1].role == "tool"


def _shared_start(request: ModelRequest) -> int | None:
    """A hash of all that comes before the last mark, if that is enough to be cached."""
    texts = [f"{tool.name} {tool.description} {tool.parameters}" for tool in request.tools]
    for message in request.messages:
        texts += [picture.digest for picture in message.attachments]
        if isinstance(message, MarkedMessage):
            texts.append(message.content[: message.marks[-1]])
            is_long = message.attachments or sum(map(len, texts)) >= _SHORTEST_CACHED_CHARS
            return hash(tuple(texts)) if is_long else None
        texts.append(message.content)
    return None
