"""The passages that a seat gets up front, so that a model without tool calls can still cite."""

import asyncio
from collections.abc import Sequence
from itertools import accumulate, chain, zip_longest

from roundtable.runtime.execution.context import RunContext
from roundtable.tools.sources.run_sources import Passage, RunSources

# Short sources go in whole, up to so much text, unless the run has many sources.
_WHOLE_CHARS = 24_000
_WHOLE_AMONG = 10
# So little fits any model, which then needs no passages to fall back on.
_TINY_CHARS = 3_000
_FOR_EACH_QUERY = 3
_FOUND_CHARS = 60_000


class VotePassages:
    """The passages for a table that votes, or whose sources are its subject. The seats of a round share one search."""

    def __init__(self, run: RunContext, subject: str | None) -> None:
        self._run = run
        self._subject = subject
        self._found: dict[tuple[str, ...], list[Passage]] = {}
        self._searching = asyncio.Lock()

    async def find(self, *queries: str) -> list[Passage]:
        async with self._searching:
            if queries not in self._found:
                self._found[queries] = await _search(self._run, self._subject, queries)
        return self._found[queries]


async def _search(run: RunContext, subject: str | None, queries: Sequence[str]) -> list[Passage]:
    """The best passages for each query and for the task, and then the short sources whole.

    A prompt that is too long loses them from the end, so a source that does not fit leaves its best passages.
    """
    given = run.launch_sources()
    whole = await _short_sources(given)
    if len(whole) == len(given.ids) and _chars(whole) <= _TINY_CHARS:
        return whole
    found = [await given.search(query, _FOR_EACH_QUERY) for query in queries]
    by_rank = list(dict.fromkeys(filter(None, chain(*zip_longest(*found, await run.passages(subject))))))
    sizes = accumulate(len(passage.text) for passage in by_rank)
    best = [passage for passage, size in zip(by_rank, sizes, strict=True) if size <= _FOUND_CHARS]
    return [*best, *whole]


async def _short_sources(given: RunSources) -> list[Passage]:
    if len(given.ids) > _WHOLE_AMONG:
        return []
    documents = {source: await given.document(source) for source in given.ids}
    whole: list[Passage] = []
    for source, document in sorted(documents.items(), key=lambda item: len(item[1].text)):
        if _chars(whole) + len(document.text) <= _WHOLE_CHARS:
            whole.append(Passage(source, document.locator(0), document.text, is_whole=True))
    return whole


def _chars(passages: Sequence[Passage]) -> int:
    return sum(len(passage.text) for passage in passages)
