"""Looking up the passage that a result's citation quotes."""

from roundtable.domain.errors import NotFoundError
from roundtable.domain.runs import Citation, CitedPassage
from roundtable.runtime import entries
from roundtable.runtime.services import Services
from roundtable.tools.sources.library import Library
from roundtable.tools.sources.passages import last_break
from roundtable_store.runs import RunRow

_CONTEXT_CHARS = 600


async def cited_passage(services: Services, row: RunRow, index: int) -> CitedPassage:
    citations = (row.head.result or {}).get("citations", ())
    if not 0 <= index < len(citations):
        raise NotFoundError(f"The run's result has no citation {index}. They are counted from 0.")
    citation, library = Citation(**citations[index]), await _library_of(services, row)
    if not (found := citation.verified and await library.locate(citation.source, citation.quote)):
        raise NotFoundError("This quote was not found in its source, so it has no passage.")
    document, start, end = found
    text, reach, half = document.text, _CONTEXT_CHARS, _CONTEXT_CHARS // 2
    first = last_break(text, start - reach, start - half, by_line=False) if start > reach else 0
    last = last_break(text, end + half, end + reach, by_line=False) if end + reach < len(text) else len(text)
    return CitedPassage(
        source=citation.source,
        locator=document.locator(start),
        before=text[first:start].lstrip(),
        quote=text[start:end],
        after=text[end:last].rstrip(),
    )


async def _library_of(services: Services, row: RunRow) -> Library:
    """The sources that the run was given, and those that its tools fetched."""
    given = await services.shelf.source_list(row.launch.options.get("sources"))
    library = Library(services.shelf, services.indexes, given.documents)
    for result in await services.store.journal.of_kind(row.head.pk, entries.RESULT):
        for source, digest in result.data.get("sources", {}).items():
            library.add(source, digest)
    return library
