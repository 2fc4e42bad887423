"""A run's sources: searching them, reading them and checking quotes against them."""

import asyncio
from collections import ChainMap
from collections.abc import Awaitable, Callable, Collection, Hashable, Mapping, MutableMapping
from copy import copy
from functools import partial
from typing import Generic, TypeVar

from cachetools import LRUCache

from roundtable.domain.runs import Citation
from roundtable.tools.line_numbers import is_code, without_numbers
from roundtable.tools.sources.documents import Document, SourceStore
from roundtable.tools.sources.index import Index, search
from roundtable.tools.sources.matching import QuoteMatcher
from roundtable.tools.sources.names import SourceNames
from roundtable.tools.sources.passages import Passage
from roundtable.tools.sources.quotes import PlacedQuote, place_quotes
from roundtable.tools.threads import in_thread

__all__ = ["Passage", "RunSources", "SourceCache"]

# What even an empty index costs, in characters of text.
_INDEX_OVERHEAD = 100_000
# For a quote that names no source.
_SOURCES_TRIED = 10

V = TypeVar("V")


class _Cache(Generic[V]):
    """Makes each value once, however many ask for it, and keeps the most recently used."""

    def __init__(self, capacity: int, weigh: Callable[[V], int]) -> None:
        # A value larger than the whole cache is kept too, with room beside it for the small ones that go with it.
        self._values = LRUCache[Hashable, V](capacity, lambda value: min(weigh(value), capacity * 3 // 4))
        self._making: dict[Hashable, asyncio.Task[V]] = {}

    async def get(self, key: Hashable, make: Callable[[], Awaitable[V]]) -> V:
        if key in self._values:
            return self._values[key]
        if key not in self._making or self._making[key].done():
            self._making[key] = task = asyncio.create_task(self._make(key, make))
            # Reading the error marks it as seen, for when every caller has gone.
            task.add_done_callback(lambda task: task.cancelled() or task.exception())
        # One caller's timeout must not end work that others wait for.
        return await asyncio.shield(self._making[key])

    def clear(self) -> None:
        for task in self._making.values():
            task.cancel()
        self._values.clear()

    async def _make(self, key: Hashable, make: Callable[[], Awaitable[V]]) -> V:
        try:
            self._values[key] = value = await make()
        finally:
            del self._making[key]
        return value


class SourceCache:
    """What the runs of a process share. Each of its caches holds about `capacity` characters of text."""

    def __init__(self, capacity: int = 100_000_000) -> None:
        self._documents = _Cache[Document](capacity, lambda document: len(document.text))
        self._matchers = _Cache[QuoteMatcher](capacity, lambda matcher: len(matcher.text))
        self._indexes = _Cache[Index](capacity, lambda index: index.chars + _INDEX_OVERHEAD)

    async def document(self, store: SourceStore, digest: str) -> Document:
        return await self._documents.get(digest, lambda: store.get(digest))

    async def matcher(self, document: Document) -> QuoteMatcher:
        make = partial(QuoteMatcher, document.text, document.margins)
        return await self._matchers.get(document.digest, lambda: in_thread(make))

    async def index(self, store: SourceStore, digests: Collection[str]) -> Index:
        async def build() -> Index:
            documents = [await self.document(store, digest) for digest in sorted(digests)]
            return await in_thread(lambda: Index(documents))

        return await self._indexes.get(frozenset(digests), build)

    def close(self) -> None:
        """Gives up the builds under way, and frees the memory."""
        for cache in (self._indexes, self._matchers, self._documents):
            cache.clear()


class RunSources:
    """The sources of one run. `documents` maps the ids of those that it began with to their digests.

    `own` are those of the digests that other runs lack, which are kept out of the index that they share.
    """

    def __init__(
        self, store: SourceStore, indexes: SourceCache, documents: Mapping[str, str], own: Collection[str] = ()
    ) -> None:
        self._store = store
        self._indexes = indexes
        self._given = frozenset(documents.values())
        self._own = self._given.intersection(own)
        # Newest first.
        self._versions: MutableMapping[str, list[str]] = {source: [digest] for source, digest in documents.items()}

    @property
    def ids(self) -> list[str]:
        return list(self._versions)

    def with_more(self, documents: Mapping[str, str]) -> "RunSources":
        """These sources and some that only the new object has. What is added to either later, both have."""
        more = copy(self)
        more._given = self._given.union(documents.values())
        more._own = self._own | (more._given - self._given)
        more._versions = ChainMap(self._versions, {source: [digest] for source, digest in documents.items()})
        return more

    def add(self, source_id: str, digest: str) -> None:
        """Take in a document that is already stored, as the newest version of this source."""
        older = self._versions.get(source_id, [])
        self._versions[source_id] = [digest, *(other for other in older if other != digest)]

    async def save(self, source_id: str, document: Document) -> None:
        await self._store.put(document)
        self.add(source_id, document.digest)

    async def document(self, source_id: str) -> Document:
        """The newest version of one of `ids`."""
        return await self._indexes.document(self._store, self._versions[source_id][0])

    async def search(self, query: str, limit: int) -> list[Passage]:
        """The best passages first. Any text will do as a query."""
        if limit < 1 or not self._versions:
            return []
        # Content that has several ids goes by the first in the alphabet.
        source_of = {digest: source for source in sorted(self.ids, reverse=True) for digest in self._versions[source]}
        # What was added gets an index of its own, so the large one stays as it is, and shared.
        added = ({digest} for digest in sorted(source_of.keys() - self._given))
        groups = [self._given - self._own, self._own, *added]
        indexes = [await self._indexes.index(self._store, group) for group in groups if group]
        passages: dict[tuple[str, str], Passage] = {}
        for hit in await in_thread(lambda: search(indexes, query, limit)):
            source = source_of[hit.document.digest]
            passages.setdefault(
                (source, hit.text), Passage(source, hit.document.locator(hit.start), hit.text, hit.start)
            )
            if len(passages) == limit:
                break
        return list(passages.values())

    async def citations(self, text: str) -> list[Citation]:
        """Each citation in a model's text, once, in order, and checked."""
        quotes = await in_thread(partial(quotes_by_id, text, self.ids))
        return [await self._check(source, quote) for source, quote in dict.fromkeys(one[:2] for one in quotes)]

    async def citation(self, name: str, quote: str) -> Citation:
        """One quote, checked. If `name` is no source's, the quote is looked for in those likeliest to have it."""
        if source := SourceNames(self.ids).resolve(name):
            return await self._check(source, quote)
        is_few = len(self.ids) <= _SOURCES_TRIED
        likely = self.ids if is_few else [passage.source for passage in await self.search(quote, _SOURCES_TRIED)]
        for source in dict.fromkeys(likely):
            if (checked := await self._check(source, quote)).verified:
                return checked
        return Citation(
            source=name or (self.ids[0] if len(self.ids) == 1 else "(no source named)"), quote=quote, verified=False
        )

    async def locate(self, source: str, quote: str) -> tuple[Document, int, int] | None:
        """The newest version of the source that has the quote, and where the quote starts and ends in it."""
        for digest in self._versions.get(source, []):
            document = await self._indexes.document(self._store, digest)
            matcher = await self._indexes.matcher(document)
            if span := await in_thread(partial(matcher.span, quote)):
                return document, *span
        bare = without_numbers(quote) if is_code(source) else quote
        return None if bare == quote else await self.locate(source, bare)

    async def _check(self, source: str, quote: str) -> Citation:
        if found := await self.locate(source, quote):
            document, start, end = found
            ocr = document.is_from_ocr(start, end)
            return Citation(source=source, locator=document.locator(start), quote=quote, verified=True, ocr=ocr)
        return Citation(source=source, quote=quote, verified=False)


def quotes_by_id(text: str, ids: Collection[str]) -> list[PlacedQuote]:
    """The text's quotes, each under the id of the source that it names, if one fits."""
    names = SourceNames(ids)
    return [one._replace(source=names.resolve(one.source) or one.source) for one in place_quotes(text, names.within)]
