"""Starting the rows of the sheets that are due. Workers do the rows, in turn with everyone else's runs."""

import asyncio
from contextlib import suppress

import anyio

from roundtable.batch.runner import run_batch
from roundtable.batch.served.stored import StoredBatch
from roundtable.domain.batches import BatchSummary
from roundtable.domain.errors import RoundtableError, StorageError
from roundtable.domain.runs import RunError
from roundtable.runtime.engine import Engine
from roundtable.runtime.service import sheets
from roundtable.runtime.service.catalog import Catalog
from roundtable.runtime.service.sheets import LEASE_SECONDS, SheetRow
from roundtable.runtime.services import store_errors
from roundtable.telemetry.logs import logger

LOOK_SECONDS = 2.0
REPORT_SECONDS = 1.0


class BatchScheduler:
    def __init__(self, engine: Engine, catalog: Catalog) -> None:
        self.wakeup = asyncio.Event()
        self._engine = engine
        self._store = engine.services.store
        self._catalog = catalog
        self._running: dict[str, _RunningSheet] = {}

    async def serve(self) -> None:
        async with anyio.create_task_group() as group:
            while True:
                self.wakeup.clear()
                with suppress(StorageError), store_errors():  # The next look makes up for it.
                    for sheet in await sheets.take_due(self._store):
                        self.stop(sheet.id)
                        self._running[sheet.id] = _RunningSheet(self._engine, self._catalog, sheet)
                        group.start_soon(self._running[sheet.id].run)
                self._running = {
                    sheet_id: one for sheet_id, one in self._running.items() if not one.scope.cancel_called
                }
                with anyio.move_on_after(LOOK_SECONDS):
                    await self.wakeup.wait()

    def stop(self, sheet_id: str) -> None:
        """Start no more of this sheet's rows here. Another server finds out at its next report."""
        if running := self._running.get(sheet_id):
            running.scope.cancel()


class _RunningSheet:
    """One sheet under this server's lease, which each report of its progress renews."""

    def __init__(self, engine: Engine, catalog: Catalog, sheet: SheetRow) -> None:
        self.scope = anyio.CancelScope()
        self._engine = engine
        self._store = engine.services.store
        self._catalog = catalog
        self._sheet = sheet
        self._summary = BatchSummary.model_validate(sheet.summary | {"stopped": None})

    async def run(self) -> None:
        is_over = False
        try:
            with self.scope:
                async with anyio.create_task_group() as group:
                    group.start_soon(self._keep_reporting)
                    is_over = await self._work()
                    self.scope.cancel()
        finally:
            with anyio.CancelScope(shield=True):
                await self._report(None if is_over else self._store.clock.now())

    async def _work(self) -> bool:
        """Run the batch. False if the database failed, and it is to be taken up again."""
        try:
            with store_errors():
                content = await self._store.sheets.content(self._sheet.id)
            request = StoredBatch(**self._sheet.order).request(content, self._catalog, on_progress=self._progress)
            self._summary = await run_batch(self._engine, request)
        except StorageError:
            return False
        except RoundtableError as error:
            if error.code == "closed":
                return False
            self._summary.stopped = RunError(code=error.code, message=error.message)
        except Exception:
            logger.exception("Batch %s has stopped.", self._sheet.id)
            self._summary.stopped = RunError(code="internal_error", message="The server failed. Its log has the cause.")
        return True

    def _progress(self, summary: BatchSummary) -> None:
        self._summary = summary

    async def _keep_reporting(self) -> None:
        while not self.scope.cancel_called:
            await anyio.sleep(REPORT_SECONDS)
            if not await self._report(self._store.clock.now() + LEASE_SECONDS):
                self.scope.cancel()

    async def _report(self, due_at: float | None) -> bool:
        """Store the summary. False if the lease is lost, or will run out because the database failed."""
        summary = self._summary.model_dump(mode="json")
        with suppress(StorageError), store_errors():
            # Rows may have moved on unseen, so the next reader counts again once the work is over.
            return await self._store.sheets.save(
                self._sheet, due_at=due_at, summary=summary, summary_at=self._sheet.created_at
            )
        return False
