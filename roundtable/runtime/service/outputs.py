"""Handing out what a run only names: the files and pictures that it had and made, and its quotes' passages."""

import hashlib
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

from roundtable.domain.access import Principal
from roundtable.domain.errors import ConflictError, NotFoundError
from roundtable.domain.events import Event
from roundtable.domain.runs import Citation, CitedPassage, Given, Run
from roundtable.domain.text import excerpt
from roundtable.models.protocol import Attachment
from roundtable.runtime import access, entries
from roundtable.runtime.attachments import AttachedFile
from roundtable.runtime.engine import Engine
from roundtable.runtime.execution.context import add_fetched_sources
from roundtable.runtime.pauses import is_inherited
from roundtable.runtime.services import Services
from roundtable.runtime.sources import SourceList
from roundtable.runtime.views import asking_run_of, pause_view
from roundtable.tools.protocol import ToolError
from roundtable.tools.sources.passages import last_break
from roundtable.tools.sources.run_sources import RunSources
from roundtable.tools.threads import in_thread
from roundtable.tools.workspace.paths import locate, open_regular
from roundtable_store.runs import RunRow

_IN_MEMORY_BYTES = 1 << 20
_CONTEXT_CHARS = 600


async def open_artifact(services: Services, who: Principal, run_id: str, path: str) -> IO[bytes]:
    """A copy of the file, for the caller to close. It is refused if a later run has changed the file."""
    row = await access.visible_run(services.store, who, run_id)
    listed = {artifact["path"]: artifact["sha256"] for artifact in (row.head.result or {}).get("artifacts", ())}
    if path not in listed:
        raise NotFoundError(f"The run has no artifact '{excerpt(path, 200)}'.")

    def copy() -> IO[bytes] | None:
        kept = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        root = Path(row.launch.options["workspace"]).resolve()
        with suppress(ToolError, OSError), open_regular(locate(root, path, services.own_files)) as file:
            shutil.copyfileobj(file, kept)
            kept.seek(0)
            if hashlib.file_digest(kept, "sha256").hexdigest() == listed[path]:
                kept.seek(0)
                return kept
        kept.close()
        return None

    if not (kept := await in_thread(copy)):
        raise ConflictError(f"'{path}' has been changed or removed since this run.", code="artifact_changed")
    return kept


async def cited_passage(services: Services, who: Principal, run_id: str, index: int) -> CitedPassage:
    row = await access.visible_run(services.store, who, run_id)
    citations = (row.head.result or {}).get("citations", ())
    if not 0 <= index < len(citations):
        raise NotFoundError(f"The run's result has no citation {index}. They are counted from 0.")
    if not (passage := await passage_of(await sources_of(services, row), Citation(**citations[index]), _CONTEXT_CHARS)):
        raise NotFoundError("This quote was not found in its source, so it has no passage.")
    return passage


async def passage_of(sources: RunSources, citation: Citation, most: int) -> CitedPassage | None:
    """A verified quote in its source, with at most so many characters on either side."""
    if not (found := citation.verified and await sources.locate(citation.source, citation.quote)):
        return None
    document, start, end = found
    text = document.text
    half = most // 2
    first = last_break(text, start - most, start - half, by_line=False) if start > most else 0
    last = last_break(text, end + half, end + most, by_line=False) if end + most < len(text) else len(text)
    return CitedPassage(
        source=citation.source,
        locator=document.locator(start),
        before=text[first:start].lstrip(),
        quote=text[start:end],
        after=text[end:last].rstrip(),
    )


async def checked_quotes(
    services: Services, who: Principal | None, run_id: str, texts: Iterable[str]
) -> list[Citation]:
    """The citations in these texts, checked against the run's sources."""
    row = await access.visible_run(services.store, who, run_id)
    return await quotes_in(texts, row, await sources_of(services, row))


async def quotes_in(texts: Iterable[str], row: RunRow, sources: RunSources) -> list[Citation]:
    """The same for a caller who has the run and its sources."""
    checked = {(one.source, one.quote): one for text in texts for one in await sources.citations(text)}
    # A flow's tables may have had sources of their own, so a quote that is not found here may yet be true.
    return [one for one in checked.values() if one.verified or row.launch.options.get("flow_version") is None]


async def for_report(
    engine: Engine, who: Principal | None, run_id: str
) -> tuple[Run, list[Event], list[Citation], Given]:
    """All that a run's report shows: the run, its events, the checked quotes of its turns, and what it began with."""
    run, events = await engine.get_with_events(run_id, who)
    texts = (event.data["text"] for event in events if event.type == "turn.completed")
    quotes = await checked_quotes(engine.services, who, run.id, texts)
    return run, events, quotes, await given_to(engine.services, who, run.id, events)


async def given_to(services: Services, who: Principal | None, run_id: str, events: Iterable[Event]) -> Given:
    store = services.store
    row = await access.visible_run(store, who, run_id)
    sources = await services.sources.load_list(row.launch.options.get("sources"))
    files = list(sources.documents)
    if "fork" not in row.launch.options:
        return Given(files, [], [])
    copied = [pause for pause in await store.pauses.of_runs([row.head.pk]) if is_inherited(pause)]
    added = {event.data["text"] for event in events if event.type == "run.interjected"}
    notes = [entry.text for entry in await store.journal.of_kind(row.head.pk, entries.INTERJECTION)]
    answers = [pause_view(pause, asking_run_of(row)) for pause in copied]
    return Given(files, answers, [text for text in notes if text and text not in added])


async def attached_picture(services: Services, who: Principal, run_id: str, number: int) -> Attachment:
    pictures = await pictures_of(services, await access.visible_run(services.store, who, run_id))
    if not 0 <= number < len(pictures):
        raise NotFoundError(f"The run has no picture {number}. They are counted from 0.")
    return pictures[number]


async def pictures_of(services: Services, row: RunRow) -> tuple[Attachment, ...]:
    """The images and pages that the run's models were shown."""
    files = [AttachedFile(*file) for file in row.launch.options.get("attachments", ())]
    return await services.attachments.pictures(files)


async def sources_of(services: Services, row: RunRow) -> RunSources:
    """The sources that the run or its tables were given, and those that its tools fetched."""
    given = await services.sources.load_list(row.launch.options.get("sources"))
    sources = RunSources(services.sources, services.source_cache, given.documents)
    for pin in await services.store.journal.of_kind(row.head.pk, entries.PIN):
        own = SourceList(pin.data.get("documents", {}))
        for source, digest in given.with_more(own).documents.items():
            sources.add(source, digest)
    for result in await services.store.journal.of_kind(row.head.pk, entries.RESULT):
        add_fetched_sources(sources, result)
    return sources
