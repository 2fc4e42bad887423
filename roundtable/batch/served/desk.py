"""What a server's callers do with batches: send one in, see how it stands, steer it, and fetch its results."""

import asyncio
import hashlib
import math
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any, Literal

from roundtable.batch import reading_back
from roundtable.batch.plan import Plan, make_plan
from roundtable.batch.served.attendant import Attendant
from roundtable.batch.served.orders import OutputFormat, SheetOrder, as_request
from roundtable.batch.summary import preview, summarise
from roundtable.domain import inputs
from roundtable.domain.access import Principal
from roundtable.domain.batches import BatchRow, BatchSummary, ServedBatch
from roundtable.domain.errors import InvalidInputError
from roundtable.domain.runs import WORKING, RunError
from roundtable.domain.table import Vote
from roundtable.domain.text import excerpt, fingerprint
from roundtable.runtime import batches
from roundtable.runtime.batches import Account
from roundtable.runtime.services import Services
from roundtable.runtime.serving import access, sheets, uploads
from roundtable.runtime.serving.catalog import Catalog
from roundtable.runtime.serving.sheets import SheetRow
from roundtable.runtime.views import moment

# A cap that is absent stays as it was, and one that is None is lifted.
Caps = Mapping[str, float | None]

_ALIKE: dict[str, OutputFormat] = {".tsv": "tsv", ".xlsx": "xlsx", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_STOPPED = RunError(code="cancelled", message="The batch was stopped. Resuming it goes on from here.")


class Desk:
    def __init__(self, services: Services, catalog: Catalog) -> None:
        self.attendant = Attendant(services, catalog)
        self._services, self._store, self._catalog = services, services.store, catalog

    async def send_in(
        self, who: Principal, file_name: str, content: bytes, asked: Mapping[str, Any], caps: Caps, *, dry_run: bool
    ) -> ServedBatch:
        """The same name, or without one the same sheet and order, is the same batch, which goes on."""
        order = await self._order(who, file_name, content, dict(asked))
        async with self._planned(order, content, caps) as plan:
            summary = preview(plan)
        if dry_run:
            return _view(order, summary, plan.account, self._store.clock.now(), is_due=False)
        plan.require_decision()
        await self._save_caps(plan)
        sheet = await sheets.send_in(self._store, who, order.model_dump(mode="json"), content, summary)
        self.attendant.bell.set()
        return await self._shown(sheet)

    async def get(self, who: Principal, batch_id: str) -> ServedBatch:
        return await self._shown(await sheets.seen_sheet(self._store, who, batch_id))

    async def newest(self, who: Principal, after: str | None, limit: int) -> list[ServedBatch]:
        return [await self._shown(sheet) for sheet in await sheets.seen_sheets(self._store, who, after, limit)]

    async def resume(self, who: Principal, batch_id: str, caps: Caps, *, retry_failed: bool) -> ServedBatch:
        sheet = await sheets.seen_sheet(self._store, who, batch_id)
        access.require_owner(who, sheet.user_id)
        async with self._planned(SheetOrder(**sheet.order), await self._store.sheets.content(sheet.id), caps) as plan:
            await self._save_caps(plan)
        order = sheet.order | {"retry_failed": retry_failed, "on_change": sheet.order["on_change"] or "keep"}
        await sheets.reset(self._store, sheet, is_due=True, order=order)
        self.attendant.bell.set()
        return await self.get(who, sheet.id)

    async def stop(self, who: Principal, batch_id: str) -> ServedBatch:
        """Start no more rows. Those that have started go on."""
        sheet = await sheets.seen_sheet(self._store, who, batch_id)
        if sheet.due_at is not None:
            summary = sheet.summary | {"stopped": _STOPPED.model_dump()}
            await sheets.reset(self._store, sheet, is_due=False, summary=summary, summary_at=sheet.created_at)
            self.attendant.leave(sheet.id)
        return await self.get(who, sheet.id)

    async def results(self, who: Principal, batch_id: str, output: OutputFormat | None) -> tuple[str, bytes]:
        """A file's name and its content, with the rows as they stand now."""
        order, content = await self._stored(who, batch_id)
        output = output or _ALIKE.get(order.suffix, "csv")
        async with self._written(order, content, output) as plan:
            return f"{order.name}-results.{output}", await asyncio.to_thread(plan.output.path.read_bytes)

    async def rows(self, who: Principal, batch_id: str, expected: str | None) -> tuple[str, list[BatchRow], Vote]:
        """What its report is made of."""
        order, content = await self._stored(who, batch_id)
        async with self._written(order, content, "jsonl") as plan:
            return order.name, *await reading_back.rows_of(self._services, plan.name, plan.output.path, expected)

    async def _order(self, who: Principal, file_name: str, content: bytes, asked: dict[str, Any]) -> SheetOrder:
        table, path = self._catalog.table(asked["table"]), PurePosixPath(inputs.text("file's name", file_name, 1000))
        if not re.fullmatch(r"\.[a-z]{1,10}", suffix := path.suffix.lower()):
            raise InvalidInputError("The sheet's name must end in its kind, such as .csv or .xlsx.")
        name = inputs.name("name", asked.pop("name"))
        asked |= {"table": table.name, "model": self._catalog.model_for(table, asked["model"]), "suffix": suffix}
        shared = await uploads.source_list(self._services, who, asked.pop("sources"))
        work = {field: asked[field] for field in ("table", "model", "sheet", "task_column", "task_template")}
        identity = name or [hashlib.sha256(content).hexdigest(), work, shared.digest]
        return SheetOrder(
            batch_id=fingerprint([who.tenant_id, who.user_id, identity])[:20],
            name=name or excerpt(path.stem, 200),
            owner=Principal(user_id=who.user_id, tenant_id=who.tenant_id),
            shared=shared,
            **asked,
        )

    async def _stored(self, who: Principal, batch_id: str) -> tuple[SheetOrder, bytes]:
        sheet = await sheets.seen_sheet(self._store, who, batch_id)
        return SheetOrder(**sheet.order), await self._store.sheets.content(sheet.id)

    @asynccontextmanager
    async def _planned(
        self, order: SheetOrder, content: bytes, caps: Caps | None = None, output: OutputFormat = "jsonl"
    ) -> AsyncIterator[Plan]:
        given: dict[str, Any] = {name: math.inf if cap is None else cap for name, cap in (caps or {}).items()}
        async with as_request(order, content, self._catalog, output) as request:
            yield await make_plan(self._services, replace(request, **given), drives=False)

    @asynccontextmanager
    async def _written(self, order: SheetOrder, content: bytes, output: OutputFormat) -> AsyncIterator[Plan]:
        async with self._planned(order, content, output=output) as plan:
            await asyncio.to_thread(plan.output.write, plan.slots, plan.rules)
            yield plan

    async def _save_caps(self, plan: Plan) -> None:
        await batches.save_account(
            self._services, plan.name, {}, plan.request.max_cost_usd, plan.request.max_total_tokens
        )

    async def _shown(self, sheet: SheetRow) -> ServedBatch:
        order, summary = SheetOrder(**sheet.order), BatchSummary(**sheet.summary)
        if sheet.due_at is None and (changed := await self._store.sheets.last_change(sheet.id)) > sheet.summary_at:
            with suppress(InvalidInputError):  # The server may have lost the table.
                async with self._planned(order, await self._store.sheets.content(sheet.id)) as plan:
                    for slot in plan.slots:
                        slot.is_running = slot.status in WORKING
                    summary = summarise(plan).model_copy(update={"stopped": summary.stopped})
                if not summary.running:  # Two changes can bear one time.
                    await self._store.sheets.save(sheet, summary=summary.model_dump(mode="json"), summary_at=changed)
        account = await batches.account_of(self._services, sheet.id)
        assert account
        return _view(order, summary, account, sheet.created_at, is_due=sheet.due_at is not None)


def _view(
    order: SheetOrder, summary: BatchSummary, account: Account, created_at: float, *, is_due: bool
) -> ServedBatch:
    return ServedBatch(
        id=order.batch_id,
        name=order.name,
        user_id=order.owner.user_id,
        table=order.table,
        model=order.model,
        status="working" if is_due else _status(summary),
        summary=summary.model_copy(update={"name": order.name, "out": "", **({"stopped": None} if is_due else {})}),
        spent_usd=account.spent.usd,
        spent_tokens=round(account.spent.tokens),
        max_cost_usd=account.max_cost_usd,
        max_total_tokens=account.max_total_tokens,
        created_at=moment(created_at),
    )


def _status(summary: BatchSummary) -> Literal["working", "waiting", "stopped", "done"]:
    if summary.running:
        return "working"
    if summary.stopped and summary.succeeded < summary.rows:
        return "stopped"
    return "waiting" if summary.waiting else "stopped" if summary.pending else "done"
