"""A whole run as one JSON document, to move it to another database."""

import json
from bisect import bisect_right
from dataclasses import asdict, replace
from typing import Any

from pydantic import TypeAdapter

from roundtable.domain.errors import ConflictError, InvalidInputError, StorageError
from roundtable.domain.runs import Review
from roundtable.domain.text import clean_json, excerpt, fingerprint
from roundtable.runtime import deferred_calls, entries
from roundtable.runtime.attachments import attached_digests, stored_file
from roundtable.runtime.launch import add_session
from roundtable.runtime.programs import program_of
from roundtable.runtime.queries import subject_of_run
from roundtable.runtime.services import Services
from roundtable.runtime.snapshots import AnySnapshot, build_snapshot
from roundtable.runtime.sources import SourceList, protect_from_prune
from roundtable.runtime.table.history import History, load_history
from roundtable.runtime.transitions import block, enter_session
from roundtable.runtime.views import run_view
from roundtable.tools.sources.documents import Document
from roundtable_store import SessionRow, Store
from roundtable_store.archive import check_columns
from roundtable_store.ids import new_pk
from roundtable_store.journal import Entry
from roundtable_store.pauses import PauseRow
from roundtable_store.reviews import ReviewRow
from roundtable_store.runs import Launch, RunRow
from roundtable_store.transaction import RunHead, Transaction

FORMAT = "roundtable.run"
VERSION = 1

# Row numbers mean nothing in another database.
_LOCAL = ("pk", "run_pk", "session_pk")


async def export_run(services: Services, row: RunRow) -> dict[str, Any]:
    store = services.store
    launch = row.launch

    async def read(tx: Transaction, run: RunHead) -> dict[str, Any]:
        rows = await store.archive.rows_of(tx, run.pk, run.session_pk)
        parts = {name: [_portable(item) for item in items] for name, items in rows.items()}
        return {"run": _portable(asdict(run)), "checkpoint": await store.runs.checkpoint(run.pk, tx), **parts}

    # In the writer's turn, so that a run at work is caught between two of its writes.
    parts = await store.writer.write_run(row.head.pk, read)
    if (history := await load_history(store, row)).exchanges:
        launch = launch._replace(options=launch.options | {"history": asdict(replace(history, threads={}))})
    listed = launch.options.get("sources")
    sources = await services.sources.load_list(listed)
    digests = _digests(sources, parts["journal"]) | attached_digests(launch.options)
    tables = [json.loads(await store.snapshots.get(digest)) for digest in sorted(_pinned(parts["journal"]))]
    return {
        "format": FORMAT,
        "version": VERSION,
        "launch": launch._asdict(),
        **parts,
        "review": (await store.reviews.of_subjects([subject := subject_of_run(row)])).get(subject),
        "participants": await store.participants.list_participants(launch.session_id),
        "snapshot": json.loads(await store.snapshots.get(launch.snapshot)),
        **({"tables": tables} if tables else {}),
        "sources": asdict(sources) if listed else None,
        "documents": [asdict(await services.sources.get(digest)) for digest in sorted(digests)],
    }


async def import_run(services: Services, document: Any) -> RunRow:
    """Store the run under its own id. One that was at work is queued."""
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InvalidInputError("This is not an exported Roundtable run.")
    if document.get("version") != VERSION:
        message = f"This release cannot read an export of version {document.get('version')}. Upgrade Roundtable."
        raise ConflictError(message, code="unsupported_version")
    try:
        export = _CheckedExport(services, document)
    except (KeyError, TypeError, ValueError, AttributeError, StorageError) as error:
        raise InvalidInputError(f"This export is damaged: {type(error).__name__}: {excerpt(str(error), 200)}") from None
    store = services.store
    if await store.runs.by_id(export.head.id):
        raise ConflictError(f"This database has the run {export.head.id} already.", code="already_exists")
    for text in export.documents:
        await services.sources.put(text)
    if export.sources:
        await services.sources.save_list(export.sources)
    session = await store.sessions.by_id(export.launch.session_id)
    return await store.runs.get(await store.writer.write(lambda tx: export.store(store, tx, session)))


class _CheckedExport:
    """An export, checked as far as can be before anything is stored."""

    def __init__(self, services: Services, document: dict[str, Any]) -> None:
        self._parts = parts = {
            name: [clean_json(row) for row in document[name]]
            for name in ("journal", "pauses", "events", "participants")
        }
        self.head = TypeAdapter(RunHead).validate_python(clean_json(document["run"]) | {"pk": 0, "session_pk": 0})
        # What it spent was spent in the other database's batch.
        self.launch = TypeAdapter(Launch).validate_python(clean_json(document["launch"]) | {"batch": None})
        self._checkpoint: str | None = clean_json(document["checkpoint"])
        self._review = Review.model_validate(clean_json(document["review"])) if document.get("review") else None
        snapshot = _snapshot_of(document["snapshot"])
        # Those that a flow has called.
        self._tables = [_snapshot_of(content) for content in document.get("tables", ())]
        if _pinned(parts["journal"]) != {table.digest for table in self._tables}:
            raise ValueError("a table of its flow is missing, or does not match its hash")
        self.sources = TypeAdapter(SourceList).validate_python(document["sources"]) if document["sources"] else None
        self.documents = TypeAdapter(list[Document]).validate_python(clean_json(document["documents"]))
        self._program = program_of(services, snapshot, self.launch)
        listed = self.sources.digest if self.sources else None
        if snapshot.digest != self.launch.snapshot or listed != self.launch.options.get("sources"):
            raise ValueError("its table or its list of sources does not match its hash")
        if _digests(self.sources or SourceList(), parts["journal"]) - {text.digest for text in self.documents}:
            raise ValueError("the text of a source is missing")
        layouts = {text.digest: text.layout for text in self.documents}
        for digest in attached_digests(self.launch.options):
            if digest not in layouts or not stored_file(digest, layouts[digest]).pictures:
                raise ValueError("the pictures of an attachment are missing")
        self._check_that_it_opens()

    def _check_that_it_opens(self) -> None:
        journal = {row["key"]: Entry(*(row[name] for name in Entry._fields)) for row in self._parts["journal"]}
        row = RunRow(self.head, self.launch, journal[self.head.answer_key] if self.head.answer_key else None)
        pauses = [
            TypeAdapter(PauseRow).validate_python(pause | {"pk": 0, "run_pk": 0}) for pause in self._parts["pauses"]
        ]
        run_view(row, pauses)
        if self._checkpoint is not None:
            self._program.check(row, self._checkpoint, journal)
        check_columns(self._parts)
        TypeAdapter(History).validate_python(self.launch.options.get("history", {}))
        self._numbers = sorted(int(event["seq"]) for event in self._parts["events"])

    async def store(self, store: Store, tx: Transaction, session: SessionRow | None) -> int:
        launch = self.launch
        if launch.request_id and await store.runs.by_request(tx, launch.request_id, launch.user_id, launch.tenant_id):
            message = f"Another run in this database has the request id '{launch.request_id}'."
            raise ConflictError(message, code="idempotency_conflict")
        base = await enter_session(store, tx, session["pk"]) if session else 0
        await protect_from_prune(store, tx, launch.options.get("sources"), (text.digest for text in self.documents))
        session = session or add_session(store, tx, launch, self._program, id=launch.session_id)

        def renumbered(seq: int) -> int:
            # The session's other runs may have stayed behind, and its numbers must have no gaps.
            return base + bisect_right(self._numbers, seq)

        run = replace(self.head, pk=new_pk(tx.now), session_pk=session["pk"], last_seq=renumbered(self.head.last_seq))
        # What it had set aside stays counted, but not for a batch of this database.
        run.signal_at = run.calls_in_flight = None
        # Its deferred calls stay behind, and are made anew.
        run.awaited_calls = 0
        if deferred_calls.is_waiting(run):
            run.retry_at = None
            block(run, None)
        if run.status == "running":
            run.status = "queued"
            run.heartbeat_at = None
        here = {"run_pk": run.pk, "session_pk": run.session_pk}
        parts = self._parts
        rows = {
            name: [row | here | {"seq": renumbered(row["seq"])} for row in parts[name]]
            for name in ("journal", "events")
        }
        rows["pauses"] = [
            row | here | {"pk": new_pk(tx.now), "request": row["request"] | {"seq": renumbered(row["request"]["seq"])}}
            for row in parts["pauses"]
        ]
        for snapshot in (self._program.snapshot, *self._tables):
            store.snapshots.add(tx, snapshot.digest, snapshot.body)
        store.participants.add(tx, run.session_pk, parts["participants"])
        store.runs.add(tx, run, launch)
        store.archive.add_rows(tx, rows)
        if self._review:
            store.reviews.put(tx, ReviewRow(run.id, None, self._review.model_dump(mode="json")))
        if self._checkpoint is not None:
            tx.save_checkpoint(run, self._checkpoint)
        return run.pk


def _portable(row: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in row.items() if name not in _LOCAL}


def _snapshot_of(exported: Any) -> AnySnapshot:
    content = clean_json(exported)
    return build_snapshot(fingerprint(content), json.dumps(content, ensure_ascii=False))


def _pinned(journal: list[dict[str, Any]]) -> set[str]:
    return {row["data"]["snapshot"] for row in journal if row["kind"] == entries.PIN}


def _digests(sources: SourceList, journal: list[dict[str, Any]]) -> set[str]:
    saved = (row["data"].get("sources", {}) for row in journal if row["kind"] == entries.RESULT)
    pinned = (row["data"].get("documents", {}) for row in journal if row["kind"] == entries.PIN)
    return {digest for listed in (sources.documents, *saved, *pinned) for digest in listed.values()}
