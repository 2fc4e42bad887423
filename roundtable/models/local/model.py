"""The `local:` model. It starts on first use, and is then called like any compatible server."""

import asyncio
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import TYPE_CHECKING

from roundtable.domain.errors import missing_extra
from roundtable.models.local import PARALLEL_REQUESTS
from roundtable.models.local.closing_lines import add_closing_lines
from roundtable.models.local.weights import fetch, find_source
from roundtable.models.protocol import ModelRequest, OwnedModel, Progress, Reply

if TYPE_CHECKING:
    from roundtable.models.local.server import Server

_LIBRARIES = ("gguf", "huggingface_hub", "numpy", "platformdirs", "xllamacpp")
_SMALL_SETTINGS = {
    "max_tokens": 256,
    "temperature": 0.3,
    # DRY sampling penalises repeated phrases, but not the single words and numbers that a sum must repeat.
    "dry_multiplier": 0.8,
    "dry_allowed_length": 10,
    "dry_penalty_last_n": 256,
    "dry_sequence_breakers": ["<|im_end|>"],  # The usual ones hide a loop of short lines.
    # Or they make the same call until the tokens run out.
    "stop_sequences": ["</tool_call>"],
}


@dataclass(frozen=True, slots=True)
class _Loaded:
    server: "Server"
    client: OwnedModel


class LocalModel:
    max_concurrency = PARALLEL_REQUESTS
    vision = False

    def __init__(self, source: str, context_tokens: int | None, *, small: bool) -> None:
        if not all(find_spec(library) for library in _LIBRARIES):
            raise missing_extra("local", f"The model 'local:{source}'")
        self._name = source
        self._source = find_source(source)
        self._small = small
        self._context_tokens = context_tokens or (4096 if small else 8192)
        self.longest_reply = _SMALL_SETTINGS["max_tokens"] if small else self._context_tokens
        self._watchers: list[Progress] = []
        self._start: asyncio.Task[_Loaded] | None = None

    async def prepare(self, progress: Progress) -> None:
        await self._ready(progress)

    async def complete(self, request: ModelRequest) -> Reply:
        client = (await self._ready(lambda step, done=None, total=None: None)).client
        if self._small:
            request = replace(request, settings={**_SMALL_SETTINGS, **request.settings})
        reply = await add_closing_lines(client, request, await client.complete(request))
        return replace(reply, cost_usd=0.0)

    def price_of(self, read: int, written: int) -> float:
        return 0.0

    async def aclose(self) -> None:
        start = self._start
        self._start = None
        if start is None:
            return
        start.cancel()
        (loaded,) = await asyncio.gather(start, return_exceptions=True)
        if isinstance(loaded, _Loaded):
            await loaded.client.aclose()
            await asyncio.to_thread(loaded.server.close)

    async def _ready(self, progress: Progress) -> _Loaded:
        """Join the start that is under way. It goes on for as long as anyone waits for it."""
        start = self._start
        if start is None or (start.done() and (start.cancelled() or start.exception())):
            start = self._start = asyncio.create_task(self._fetch_and_load())
        self._watchers.append(progress)
        try:
            return await asyncio.shield(start)
        finally:
            self._watchers.remove(progress)
            if not self._watchers and not start.done():
                await self.aclose()

    async def _fetch_and_load(self) -> _Loaded:
        if self._source.repository and not self._source.path.exists():
            await fetch(self._name, self._report)
        self._report("load")
        return await asyncio.to_thread(self._load)

    def _load(self) -> _Loaded:
        # Imported here, off the event loop, because they take a second or two.
        from roundtable.models.hosted.endpoints import custom_endpoint
        from roundtable.models.hosted.model import HostedModel
        from roundtable.models.local.server import Server

        server = Server(self._source.path, self._context_tokens, small=self._small)
        endpoint = replace(custom_endpoint("local", server.url, server.key), name=f"local:{self._name}")
        return _Loaded(server, HostedModel(endpoint, heeds_tool_choice=False))

    def _report(self, step: str, done: int | None = None, total: int | None = None) -> None:
        for progress in list(self._watchers):
            progress(step, done, total)
