"""What a door does for its caller: launch a run, answer its question, and wait for it."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from roundtable.api import DEFAULT_DB
from roundtable.domain import inputs, limits
from roundtable.domain.access import Principal
from roundtable.domain.flow import Flow
from roundtable.domain.runs import WORKING, Pause, Run
from roundtable.domain.table import Table, with_keys
from roundtable.domain.text import fingerprint
from roundtable.domain.urls import sqlite_file
from roundtable.doors.repeats import Repeats
from roundtable.doors.replies import progress_text
from roundtable.runtime.answer_forms import Decisions, Reply
from roundtable.runtime.engine import Engine
from roundtable.runtime.requests import LaunchRequest
from roundtable.runtime.service import uploads
from roundtable.runtime.service.catalog import Catalog
from roundtable.runtime.sources import SourceList
from roundtable.workflow.messages import Exchange

_PROGRESS_SECONDS = 0.25


@dataclass(frozen=True, kw_only=True)
class DoorRequest:
    """A task as a door has read it. `door` is the protocol's name, which the run has in its metadata."""

    door: str
    table: str
    task: str
    # The sources: texts and files by name and content, ids of uploads, and paths that the door has found to be allowed.
    texts: Sequence[tuple[str, str]] = ()
    files: Sequence[tuple[str, bytes]] = ()
    upload_ids: Sequence[str] = ()
    paths: Sequence[str] = ()
    # Pictures for the models to see, by name and content.
    images: Sequence[tuple[str, bytes]] = ()
    history: Sequence[Exchange] = ()
    session_id: str | None = None
    output_schema: dict[str, Any] | None = None
    may_ask: bool = True
    metadata: dict[str, Any] = field(default_factory=dict)
    # Without an id, a retry is known by its content, by `variant`, and by whether the client says that it is one.
    request_id: str | None = None
    variant: Any = None
    is_retry: bool | None = None


@dataclass(kw_only=True)
class Doors:
    engine: Engine
    catalog: Catalog
    quota_bytes: int
    # Whether this process works on runs, so that one which it could not drive is refused and not waited for.
    has_worker: bool
    # Whether a caller's wait drives the run. On a server, that is the worker's job.
    drives: bool
    repeats: Repeats = field(default_factory=Repeats)

    async def launch(self, who: Principal, asked: DoorRequest) -> Run:
        """Store a run, or find the one that an earlier try of this request stored."""
        async with self.engine.open():
            request = await self._launch_request(who, asked)

        async def start(request_id: str) -> Run:
            return await self.engine.start(replace(request, request_id=request_id), will_drive=self.has_worker)

        if asked.request_id is not None:
            return await start(asked.request_id)
        table = self.catalog.table(asked.table)
        rules = [table.name, table.version] if isinstance(table, Flow) else table.model_dump_json()
        content = [
            rules,
            request.task,
            request.sources_key,
            request.attached,
            request.history,
            asked.output_schema,
            asked.session_id,
        ]
        key = fingerprint([who.tenant_id, who.user_id, content, asked.variant])
        return await self.repeats.run_for(
            f"{asked.door}-{key[:32]}", partial(self.engine.by_request_id, who), start, asked.is_retry
        )

    async def answer(self, who: Principal, pause: Pause, given: Reply | Decisions, key: str | None = None) -> Run:
        """Store the answer, and return the run as it stood just then. The same answer may come again."""
        return (await self.engine.answer(pause.id, given, who, key=key or fingerprint(list(given)))).run

    async def wait(self, run: Run, seconds: float | None = None) -> Run:
        """A run that the caller may see, once it waits or ends, or as it stands when the time is up."""
        deliveries = self.repeats.deliveries
        deliveries[run.id] = "awaited"
        try:
            run = await self.engine.wait(run.id, seconds, drive=self.drives)
        except BaseException:
            deliveries[run.id] = "missed"
            raise
        deliveries[run.id] = "missed" if run.status in WORKING else "delivered"
        return run

    async def follow(self, run: Run, seconds: float | None = None) -> AsyncGenerator[str | Run]:
        """Like `wait`, but first yields a line for each step. It reads only stored events, so no model streams."""
        # No task group, which must not stay open across a yield.
        waiting = asyncio.create_task(self.wait(run, seconds))
        after = run.last_seq
        try:
            while not waiting.done():
                await asyncio.wait([waiting], timeout=_PROGRESS_SECONDS)
                for event in [event async for event in self.engine.events(run.id, after)]:
                    after = event.seq or after
                    if line := progress_text(event):
                        yield line
            yield waiting.result()
        finally:
            waiting.cancel()

    async def _launch_request(self, who: Principal, asked: DoorRequest) -> LaunchRequest:
        services = self.engine.services
        task = inputs.text("task", asked.task, limits.TASK_CHARS)
        table = self.catalog.table(asked.table)
        sent = [await uploads.upload(services, who, *file, None, self.quota_bytes) for file in asked.files]
        shown = [await uploads.upload_attachment(services, who, *image, self.quota_bytes) for image in asked.images]
        fields = {
            "task": task,
            "table": asked.table,
            "sources": [*(upload.id for upload in sent), *asked.upload_ids] or None,
            "attachments": [upload.id for upload in shown] or None,
            "session_id": asked.session_id,
            "output_schema": asked.output_schema,
            "metadata": {**asked.metadata, "door": asked.door},
            "kind": "general",
            **dict.fromkeys(("request_id", "model", "workspace", "expected_files")),
        }
        request = await self.catalog.launch_request(who, fields)
        if asked.paths or asked.texts:
            sources = await services.sources.read(asked.paths, table.web) if asked.paths else SourceList()
            for name, text in asked.texts:
                checked = inputs.text("source's name", name), inputs.text("source's text", text, limits.SOURCE_BYTES)
                sources = sources.with_more(await services.sources.keep_text(*checked))
            sources = sources.with_more(request.source_list or SourceList())
            request = replace(request, source_list=sources, sources_key=sources.digest)
        if not asked.may_ask and isinstance(request.table, Table):
            request = replace(request, table=with_keys(request.table, clarify=False))
        history = {"exchanges": [asdict(exchange) for exchange in asked.history]} if asked.history else None
        return replace(request, history=history, whole_sources=request.source_list is not None)


def files_folder(db: str | PathLike[str], given: str | PathLike[str] | None) -> Path:
    """Where users' workspaces are. By default beside an SQLite file, so that two databases never share one."""
    if given is None:
        file = sqlite_file(str(db))
        given = f"{file}-files" if file else Path(DEFAULT_DB).with_name("files")
    return Path(given).expanduser().resolve()
