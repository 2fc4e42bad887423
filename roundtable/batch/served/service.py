"""What a server's callers do with batches: send one in, see how it stands, steer it, and fetch its results."""

import asyncio
import hashlib
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from roundtable.batch import recorded, report_rows
from roundtable.batch.calibrating import CalibrationRequest, calibrate
from roundtable.batch.cells import our_columns
from roundtable.batch.listing import RowLister
from roundtable.batch.output import results_sheet
from roundtable.batch.plan import Plan, make_plan
from roundtable.batch.served import local, resending
from roundtable.batch.served.scheduler import BatchScheduler
from roundtable.batch.served.stored import NO_RETRIES, OutputFormat, StoredBatch
from roundtable.batch.sheets.sheet import Sheet
from roundtable.batch.sheets.typed import as_rows
from roundtable.batch.sheets.writing import render_sheet
from roundtable.batch.summary import preview, summarise
from roundtable.domain import inputs
from roundtable.domain.access import Principal
from roundtable.domain.batches import BatchRows, BatchSummary, ServedBatch
from roundtable.domain.calibration import Calibration, calibration_from_json
from roundtable.domain.errors import ConflictError, InvalidInputError, NotFoundError
from roundtable.domain.runs import WORKING, RunError
from roundtable.domain.text import excerpt, fingerprint
from roundtable.runtime import access, batches
from roundtable.runtime.batches import Account
from roundtable.runtime.engine import Engine
from roundtable.runtime.service import sheets, uploads
from roundtable.runtime.service.catalog import Catalog
from roundtable.runtime.service.sheets import SheetRow
from roundtable.runtime.views import moment

# A cap that is absent stays as it was, and one that is None is lifted.
Caps = Mapping[str, float | None]

_FORMAT_BY_SUFFIX: dict[str, OutputFormat] = {
    ".tsv": "tsv",
    ".xlsx": "xlsx",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
}


class _Results(NamedTuple):
    """A batch's sheet with its results, which are in the columns `ours`."""

    # What its runs call it, and what its user does.
    name: str
    title: str
    suffix: str
    sheet: Sheet
    ours: list[str]


class BatchService:
    def __init__(self, engine: Engine, catalog: Catalog, quota_bytes: int) -> None:
        self.scheduler = BatchScheduler(engine, catalog)
        self.lister = RowLister(engine.services)
        self._engine = engine
        self._services = engine.services
        self._store = engine.services.store
        self._catalog = catalog
        self._local = local.Names(engine.services)
        self._quota_bytes = quota_bytes

    async def submit(
        self,
        who: Principal,
        file_name: str,
        content: bytes,
        asked: Mapping[str, Any],
        caps: Caps,
        *,
        dry_run: bool,
        key: str | None,
    ) -> ServedBatch:
        """Store a sheet. The same name, or without one the same sheet and options, is the same batch, which goes on."""
        sent = None
        if key and not dry_run:
            options = {name: value for name, value in asked.items() if name != "same_name"}
            sent = sheets.key_of(who, key, [file_name, hashlib.sha256(content).hexdigest(), options, caps])
            if earlier := await sheets.sent_before(self._store, sent):
                return await self.get(who, earlier)
        download = await resending.as_download(content, file_name, asked["sheet"])
        batch = await self._stored_batch(who, file_name, content, dict(asked))
        home = await resending.home_of(self._engine, who, download) if download else None
        if download and home and not asked["name"]:
            if resending.typed_rows(download):
                batch = _going_on(StoredBatch(**home.order), batch)
            elif asked["same_name"]:
                batch = _corrected(StoredBatch(**home.order), batch)
        await uploads.require_room(self._store, who, batch.batch_id, len(content), self._quota_bytes)
        plan = await self._plan(batch, caps, content)
        now = self._store.clock.now()
        batch.decided_under = plan.rules
        batch.notices += resending.read_typed(plan, download, now) if download else []
        summary = preview(plan)
        dropped = await resending.dropped_answers(self._engine, plan)
        if dry_run:
            summary.warnings[:0] = [resending.loss_of(dropped, batch.name)] if dropped else []
            if asked["same_name"] and not plan.run_ids:
                summary.warnings += await resending.run_before(self._engine, who, content, batch.table)
                summary.warnings += [resending.paid_again(home)] if home else []
            view = _view(batch, summary, plan.account, now, is_due=False)
            reader = plan.request.reading.reader(plan.sheet, source=plan.sheet)
            view.attachment_names = sorted({name for row in plan.sheet.rows for name in reader.attachment_names(row)})
            return view
        if asked["same_name"] == "ask":
            resending.require_same_work(plan, dropped, batch.name)
        plan.require_decision()
        await self._save_caps(plan)
        batch.notices += [*plan.repeats, *await resending.take_typed(self._engine, plan)]
        sheet = await sheets.submit(self._store, who, batch.model_dump(mode="json"), content, summary, sent)
        self.scheduler.wakeup.set()
        return await self._shown(sheet)

    async def get(self, who: Principal, batch_id: str) -> ServedBatch:
        if name := await self._local.find(who, batch_id):
            return await local.view(self._services, name)
        batch = await self._shown(await sheets.visible_sheet(self._store, who, batch_id))
        if batch.status != "working" and (batch.summary.accepted or batch.summary.to_review):
            counts = await self.lister.counts(batch.id)  # The stored summary knows of no review made since.
            batch.summary.accepted = counts["accepted"]
            batch.summary.to_review = counts["needed"]
        return batch

    async def name_of(self, who: Principal, batch_id: str) -> str:
        """The `batch` of its runs."""
        name = await self._local.find(who, batch_id)
        return name or (await sheets.visible_sheet(self._store, who, batch_id)).id

    async def id_of(self, who: Principal, name: str) -> str:
        """The id of the batch that a run names."""
        return local.id_of(name) if await self._local.find(who, name) else name

    async def own_id(self, who: Principal, batch_id: str) -> str:
        """The whole id of a batch that is the caller's own."""
        sheet = await self._steerable(who, batch_id)
        access.require_owner(who, sheet.user_id)
        return sheet.id

    async def newest(self, who: Principal, after: str | None, limit: int) -> list[ServedBatch]:
        return [await self._shown(sheet) for sheet in await sheets.visible_sheets(self._store, who, after, limit)]

    async def resume(self, who: Principal, batch_id: str, caps: Caps, retries: Mapping[str, bool]) -> ServedBatch:
        """Go on. `retries` has the keys of `NO_RETRIES`."""
        sheet = await self._steerable(who, batch_id)
        access.require_owner(who, sheet.user_id)
        batch = StoredBatch(**sheet.order)
        plan = await self._plan(batch, caps)
        await self._save_caps(plan)
        order = sheet.order | {"decided_under": plan.rules, "notices": []}
        if batch.decided_under != plan.rules or not batch.on_change:  # A choice to pay again is for one change only.
            order |= {"on_change": "keep", "fresh": False}
        is_cut_short = sheet.due_at is not None or (sheet.summary["stopped"] or {}).get("code") == "budget"
        # A new cap alone lets the work in hand go on, and does not widen it.
        if not (batch.only_retries and caps and is_cut_short) or any(retries.values()):
            order |= retries
        if not (is_cut_short or any(retries.values()) or any(item.status == "pending" for item in plan.selected)):
            order["limit"] = None
        await sheets.reset(self._store, sheet, is_due=True, order=order)
        self.scheduler.wakeup.set()
        return await self.get(who, sheet.id)

    async def apply_calibration(self, who: Principal, batch_id: str, changes: Mapping[str, Any]) -> ServedBatch:
        """Go on under a calibration. `changes` has it, with `stop_when_sure` and `on_change`."""
        sheet = await self._steerable(who, batch_id)
        access.require_owner(who, sheet.user_id)
        batch = StoredBatch.model_validate(sheet.order | NO_RETRIES | {"decided_under": None, **changes})
        plan = await self._plan(batch)
        plan.require_decision()
        batch.decided_under = plan.rules
        await sheets.reset(self._store, sheet, is_due=True, order=batch.model_dump(mode="json"))
        self.scheduler.wakeup.set()
        return await self.get(who, sheet.id)

    async def stop(self, who: Principal, batch_id: str) -> ServedBatch:
        """Start no more rows. Those that have started go on."""
        sheet = await self._steerable(who, batch_id)
        if sheet.due_at is not None:
            by = "" if who.user_id == sheet.user_id else f" by {who.user_id}"
            stopped = RunError(code="cancelled", message=f"The batch was stopped{by}. Resuming it goes on from here.")
            summary = sheet.summary | {"stopped": stopped.model_dump()}
            await sheets.reset(self._store, sheet, is_due=False, summary=summary, summary_at=sheet.created_at)
            self.scheduler.stop(sheet.id)
        return await self.get(who, sheet.id)

    async def results(self, who: Principal, batch_id: str, output: OutputFormat | None) -> tuple[str, bytes]:
        """A file's name and its content, with the rows as they stand now."""
        found = await self._results(who, batch_id)
        name = f"{found.title.replace('/', '-')}-results.{output or _FORMAT_BY_SUFFIX.get(found.suffix, 'csv')}"
        return name, await asyncio.to_thread(render_sheet, found.sheet, name, ours=found.ours)

    async def records(self, who: Principal, batch_id: str) -> list[dict[str, Any]]:
        """The rows as they stand now, each as a dict."""
        found = await self._results(who, batch_id)
        sheet = replace(found.sheet, typed=None)
        records: list[dict[str, Any]] = await asyncio.to_thread(as_rows, sheet, found.ours, "dicts")
        return records

    async def rows(self, who: Principal, batch_id: str, expected: str | None, *, in_pair: bool = False) -> BatchRows:
        found = await self._results(who, batch_id)
        rows = await report_rows.rows_of(self._services, found.name, found.sheet, expected, in_pair=in_pair)
        return rows._replace(name=found.title)

    async def calibrate(self, who: Principal, batch_id: str, request: CalibrationRequest) -> Calibration:
        name = await self.name_of(who, batch_id)
        return await calibrate(self._services, name, await self.rows(who, batch_id, None), request)

    async def _steerable(self, who: Principal, batch_id: str) -> SheetRow:
        if await self._local.find(who, batch_id):
            problem = "This batch is run from the command line or from Python. Stop it or go on with it there."
            raise ConflictError(problem, code="local_batch")
        return await sheets.visible_sheet(self._store, who, batch_id)

    async def _stored_batch(self, who: Principal, file_name: str, content: bytes, asked: dict[str, Any]) -> StoredBatch:
        table = self._catalog.table(asked["table"])
        path = PurePosixPath(inputs.text("file's name", file_name, 1000))
        if not re.fullmatch(r"\.[a-z]{1,10}", suffix := path.suffix.lower()):
            raise InvalidInputError("The sheet's name must end in its kind, such as .csv or .xlsx.")
        name = inputs.name("name", asked.pop("name"))
        stem = excerpt(path.stem, 200)
        goes_by_name = asked.pop("same_name") is not None
        asked |= {"table": table.name, "model": self._catalog.model_for(table, asked["model"]), "suffix": suffix}
        if asked["calibration"] is not None:  # Its content, and never a path.
            asked["calibration"] = calibration_from_json(asked["calibration"], "The form's calibration")
        shared, sources_key = await uploads.source_list(self._services, who, asked.pop("sources"))
        work = {field: asked[field] for field in ("table", "model", "sheet", "task_column", "task_template")}
        asked["attached"] = await uploads.attached_files(self._services, who, asked.pop("attachments"))
        asked["row_attachments"] = await uploads.attached_files(self._services, who, asked["row_attachments"].split())
        # Only if they are given, so that a batch of an earlier release keeps its id.
        work |= {field: asked[field] for field in ("text_column", "attached", "attach_column") if asked[field]}
        identity = name or (stem if goes_by_name else [hashlib.sha256(content).hexdigest(), work, sources_key])
        batch_id = fingerprint([who.tenant_id, who.user_id, identity])[:20]
        namesakes = await sheets.own_ids_named(self._store, who, name or stem) if goes_by_name else []
        return StoredBatch(
            batch_id=batch_id if batch_id in namesakes or not namesakes else namesakes[0],
            name=name or stem,
            file_stem=stem,
            owner=Principal(user_id=who.user_id, tenant_id=who.tenant_id),
            shared=shared,
            **asked,
        )

    async def _results(self, who: Principal, batch_id: str) -> _Results:
        if name := await self._local.find(who, batch_id):
            out = (await batches.require_batch(self._store, name))["out"]
            return await self._recorded_results(name, name, PurePosixPath(out).suffix.lower())
        batch = StoredBatch(**(await sheets.visible_sheet(self._store, who, batch_id)).order)
        try:
            plan = await self._plan(batch)
        except (InvalidInputError, NotFoundError):  # The server has lost its table or its model, but not its answers.
            return await self._recorded_results(batch.batch_id, batch.name, batch.suffix)
        ours = our_columns(plan.data)
        sheet = await asyncio.to_thread(results_sheet, plan.sheet, ours, plan.items, plan.rules)
        return _Results(batch.batch_id, batch.name, batch.suffix, sheet, ours)

    async def _recorded_results(self, name: str, title: str, suffix: str) -> _Results:
        kept = await recorded.load(self._services, name)
        sheet = await asyncio.to_thread(kept.results)
        return _Results(name, title, suffix, replace(sheet, style=replace(sheet.style, is_foreign=True)), kept.ours)

    async def _plan(self, batch: StoredBatch, caps: Caps | None = None, content: bytes | None = None) -> Plan:
        content = await self._store.sheets.content(batch.batch_id) if content is None else content
        given = {name: math.inf if cap is None else cap for name, cap in (caps or {}).items()}
        return await make_plan(self._engine, batch.request(content, self._catalog, **given))

    async def _save_caps(self, plan: Plan) -> None:
        await batches.save_account(self._store, plan.name, {}, plan.request.max_cost_usd, plan.request.max_total_tokens)

    async def _shown(self, sheet: SheetRow) -> ServedBatch:
        batch = StoredBatch(**sheet.order)
        summary = BatchSummary(**sheet.summary)
        if sheet.due_at is None and (changed := await self._store.sheets.last_change(sheet.id)) > sheet.summary_at:
            with suppress(InvalidInputError):  # The server may have lost the table.
                plan = await self._plan(batch)
                for item in plan.items:
                    item.is_running = item.status in WORKING
                summary = summarise(plan).model_copy(update={"stopped": summary.stopped})
                if not summary.running:  # Two changes can bear one time.
                    await self._store.sheets.save(sheet, summary=summary.model_dump(mode="json"), summary_at=changed)
        account = await batches.account_of(self._store, sheet.id)
        assert account
        view = _view(batch, summary, account, sheet.created_at, is_due=sheet.due_at is not None)
        view.queued = summary.running and min(summary.running, await self._store.batches.queued(sheet.id))
        view.replaced_usage = (await batches.totals_of(self._store, sheet.id, replaced=True)).usage
        return view


def _going_on(home: StoredBatch, sent: StoredBatch) -> StoredBatch:
    """The batch that a download came from, with that file as its sheet."""
    about_file = sent.model_dump(include={"suffix", "file_stem", "sheet"})
    notice = f"This is a download of the batch '{home.name}', which goes on with its own table and options."
    choices = {"on_change": sent.on_change, "fresh": sent.fresh, "decided_under": None, "notices": [notice]}
    return home.model_copy(update=about_file | NO_RETRIES | choices)


def _corrected(home: StoredBatch, sent: StoredBatch) -> StoredBatch:
    """The batch that a download came from, with the options that were sent. For other work it is a new batch."""
    if (sent.table, sent.model, sent.task_template) != (home.table, home.model, home.task_template):
        return sent
    notice = f"This is a download of the batch '{home.name}', so it goes on under that name."
    return sent.model_copy(update={"batch_id": home.batch_id, "name": home.name, "notices": [notice]})


def _view(
    batch: StoredBatch, summary: BatchSummary, account: Account, created_at: float, *, is_due: bool
) -> ServedBatch:
    warnings = list(dict.fromkeys([*batch.notices, *summary.warnings]))
    fresh = {"stopped" if is_due else "blocked_reason": None, "warnings": warnings}
    return ServedBatch(
        id=batch.batch_id,
        name=batch.name,
        user_id=batch.owner.user_id,
        table=batch.table,
        model=batch.model,
        status="working" if is_due else local.status_of(summary),
        summary=summary.model_copy(update={"name": batch.name, "out": "", **account.spending, **fresh}),
        spent_usd=account.spent.usd,
        spent_tokens=round(account.spent.tokens),
        max_cost_usd=account.max_cost_usd,
        max_total_tokens=account.max_total_tokens,
        created_at=moment(created_at),
        limit=batch.limit,
    )
