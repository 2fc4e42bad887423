"""The tools with which a seat searches and reads the run's sources."""

from difflib import get_close_matches

from roundtable.domain.text import excerpt
from roundtable.tools.function import tool
from roundtable.tools.line_numbers import fitting_chars, is_code, numbered_if_code
from roundtable.tools.protocol import Invocation, Tool, ToolError
from roundtable.tools.sources.names import SourceNames
from roundtable.tools.sources.passages import last_break

_MOST_PASSAGES = 20
_IDS_SHOWN = 10
# Room for the lines around a source's text, apart from its id.
_FRAME_CHARS = 200


@tool(risk="read")
async def search_sources(query: str, limit: int = 5, *, call: Invocation) -> str:
    """Search the sources for the passages that best match `query`, up to `limit` of them.

    Use words that the passage itself would use, in its language. Cite what you use as
    [source id: "exact quote"], copying the words exactly, because every quote is checked.
    """
    ids = _ids(call)
    if not query.strip():
        raise ToolError("The query is empty. Give the words to look for.")
    passages = await call.sources.search(query, min(max(limit, 1), _MOST_PASSAGES))
    if not passages:
        return f"No passage matches. Try other words, or read a source. The sources are: {_listed(ids)}."
    shown: list[str] = []
    room = call.max_chars
    for passage in passages:
        text = numbered_if_code(passage.source, passage.locator, passage.text)
        block = f"Source: {passage.source} ({passage.locator}; start={passage.start})\n{text}"
        if shown and len(block) > room:
            break
        shown.append(block)
        room -= len(block) + 2
    return "\n\n".join(shown)


@tool(risk="read")
async def read_source(source: str, start: int = 0, *, call: Invocation) -> str:
    """Read the text of the source with this id. A long source comes in parts.

    `start` is the character to begin at: 0, or a number that search_sources or the previous part gave you.
    Cite what you use as [source id: "exact quote"], copying the words exactly, because every quote is checked.
    """
    ids = _ids(call)
    if (source_id := SourceNames(ids).resolve(source[:2100])) is None:
        raise ToolError(f"No single source has the id '{excerpt(source, 200)}'. Nearest: {_nearest(source, ids)}.")
    document = await call.sources.document(source_id)
    text = document.text
    if not 0 <= start < len(text):
        raise ToolError(f"start must be from 0 to {len(text) - 1} for this source.")
    room = max(call.max_chars - len(source_id) - _FRAME_CHARS, call.max_chars // 4, 1)
    if is_code(source_id):
        room = fitting_chars(text[start : start + room], room)
    end = len(text)
    ending = "(End of the source.)"
    if end - start > room:
        end = last_break(
            text, start + room * 3 // 4, start + room, by_line=document.unit == "row" or is_code(source_id)
        )
        ending = f"({len(text) - end} more characters. To go on, call read_source with start={end}.)"
    part = text[start:end].rstrip()
    place = " to ".join(dict.fromkeys(map(document.locator, (start, start + max(len(part) - 1, 0)))))
    return f"Source: {source_id} ({place})\n{numbered_if_code(source_id, document.locator(start), part)}\n\n{ending}"


SOURCE_TOOLS: list[Tool] = [search_sources, read_source]


def _ids(call: Invocation) -> list[str]:
    if not (ids := call.sources.ids):
        raise ToolError("This run has no sources so far.")
    return ids


def _nearest(written: str, ids: list[str]) -> str:
    name = written[:200].lower()
    containing = [source for source in ids if name in source.lower()]
    return _listed(containing or get_close_matches(name, ids, n=5, cutoff=0.5) or ids)


def _listed(ids: list[str]) -> str:
    more = f" and {len(ids) - _IDS_SHOWN} more" if len(ids) > _IDS_SHOWN else ""
    return ", ".join(ids[:_IDS_SHOWN]) + more
