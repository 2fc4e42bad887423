"""Starting the rows of the sheets that are due. Workers do the rows, in turn with everyone else's runs."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import replace
from typing import Any

from roundtable.batch.runner import run_batch
from roundtable.batch.served.orders import SheetOrder, as_request
from roundtable.domain.batches import BatchSummary
from roundtable.domain.errors import RoundtableError, StorageError
from roundtable.domain.runs import RunError
from roundtable.runtime.driver import Driver
from roundtable.runtime.services import Services, store_errors
from roundtable.runtime.serving import sheets
from roundtable.runtime.serving.catalog import Catalog
from roundtable.runtime.serving.sheets import LEASE_SECONDS, SheetRow

LOOK_SECONDS = 2.0
REPORT_SECONDS = 1.0

logger = logging.getLogger("roundtable")


class Attendant:
    def __init__(self, services: Services, catalog: Catalog) -> None:
        self.bell = asyncio.Event()
        self._store, self._catalog = services.store, catalog
        self._driver = Driver(services, drives=False, max_concurrent_runs=1)
        self._at_work: dict[str, asyncio.Task[None]] = {}

    async def serve(self) -> None:
        async with asyncio.TaskGroup() as group:
            while True:
                self.bell.clear()
                with suppress(StorageError), store_errors():  # The next look makes up for it.
                    for sheet in await sheets.take_due(self._store):
                        self.leave(sheet.id)
                        self._at_work[sheet.id] = group.create_task(self._attend(sheet))
                self._at_work = {sheet_id: task for sheet_id, task in self._at_work.items() if not task.done()}
                with suppress(TimeoutError):
                    async with asyncio.timeout(LOOK_SECONDS):
                        await self.bell.wait()

    def leave(self, sheet_id: str) -> None:
        """At once. Another server finds out at its next report."""
        if task := self._at_work.get(sheet_id):
            task.cancel()

    async def _attend(self, sheet: SheetRow) -> None:
        latest = [BatchSummary.model_validate(sheet.summary | {"stopped": None})]
        work, due_at = asyncio.create_task(self._work(sheet, latest)), None
        with suppress(StorageError), store_errors():  # Its lease runs out, and it is taken up again.
            try:
                while not (await asyncio.wait([work], timeout=REPORT_SECONDS))[0]:
                    if not await self._report(sheet, latest[0], self._store.clock.now() + LEASE_SECONDS):
                        return
                work.result()
            except (asyncio.CancelledError, StorageError):
                due_at = self._store.clock.now()
                raise
            finally:
                work.cancel()
                await asyncio.wait([work])
                with suppress(StorageError), store_errors():
                    await self._report(sheet, latest[0], due_at)

    async def _work(self, sheet: SheetRow, latest: list[BatchSummary]) -> None:
        def note(summary: BatchSummary) -> None:
            latest[0] = summary

        try:
            with store_errors():
                content = await self._store.sheets.content(sheet.id)
                async with as_request(SheetOrder(**sheet.order), content, self._catalog) as request:
                    note(await run_batch(self._driver, replace(request, on_progress=note)))
        except StorageError:
            raise
        except RoundtableError as error:
            latest[0].stopped = RunError(code=error.code, message=error.message)
        except Exception:
            logger.exception("Batch %s has stopped.", sheet.id)
            latest[0].stopped = RunError(code="internal_error", message="The server failed. Its log has the cause.")

    async def _report(self, sheet: SheetRow, summary: BatchSummary, due_at: float | None) -> bool:
        # Rows may have moved on unseen, so the next reader counts again once the work is over.
        values: dict[str, Any] = {"summary": summary.model_dump(mode="json"), "summary_at": sheet.created_at}
        return await self._store.sheets.save(sheet, due_at=due_at, **values)
