"""What one `Roundtable` holds: its models and tools, and a driver on a database that opens at first use."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from os import PathLike

from roundtable.domain.errors import InvalidInputError, RoundtableError
from roundtable.models.roster import Roster
from roundtable.runtime.driver import Driver
from roundtable.runtime.services import Services, store_errors
from roundtable.tools.toolbox import Toolbox


@dataclass(kw_only=True)
class Host:
    db: str | PathLike[str]
    roster: Roster
    toolbox: Toolbox
    max_concurrent_runs: int
    drives: bool
    migrate: bool
    approvals: bool
    driver: Driver | None = None
    is_closed: bool = False
    _opening: asyncio.Lock = field(default_factory=asyncio.Lock)

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Driver]:
        """Around each call. The database stays open after it."""
        if self.driver and self.driver.loop is not asyncio.get_running_loop():
            raise InvalidInputError("This Roundtable is open on another event loop. Use SyncRoundtable in a script.")
        with store_errors():
            yield self.driver or await self._connect()

    async def close(self) -> None:
        self.is_closed = True
        async with self._opening:
            driver, self.driver = self.driver, None
        await asyncio.shield(self._shut_down(driver))

    def leave_to_workers(self) -> None:
        """Like `drive=False`, for a Roundtable that the user's factory made."""
        self.drives = False
        if self.driver:
            self.driver.drives = False

    async def _connect(self) -> Driver:
        async with self._opening:
            if self.is_closed:
                raise RoundtableError("This Roundtable is closed. Open a new one.", code="closed")
            if self.driver is None:
                services = await Services.open(
                    self.db, self.roster, self.toolbox, migrate=self.migrate, approvals=self.approvals
                )
                self.driver = Driver(services, drives=self.drives, max_concurrent_runs=self.max_concurrent_runs)
            return self.driver

    async def _shut_down(self, driver: Driver | None) -> None:
        async with AsyncExitStack() as last_first:
            last_first.push_async_callback(self.roster.aclose)
            last_first.push_async_callback(self.toolbox.servers.aclose)
            if driver:
                last_first.push_async_callback(driver.services.close)
                await driver.close()
