"""Each user's pauses as they open and close. One query serves all readers."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import dataclass, field

from roundtable.domain.access import Principal
from roundtable.domain.runs import Pause
from roundtable.runtime import queries
from roundtable.runtime.live.hub import MAX_UNREAD, Appended
from roundtable.runtime.live.relay import LOOK_SECONDS
from roundtable.runtime.pauses import as_open, expire_overdue
from roundtable.runtime.services import Services
from roundtable.runtime.views import pause_view
from roundtable_store import StoreError
from roundtable_store.pauses import AskingRun, PauseRow
from roundtable_store.runs import RunFilter

# A pause bears the time at which its transaction began, which may have been this long before it could be seen.
_OVERLAP_SECONDS = 75.0
_MIN_INTERVAL_SECONDS = 0.02


@dataclass(slots=True, eq=False)
class _Reader:
    unread: deque[tuple[PauseRow, AskingRun]] = field(default_factory=deque)
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    is_behind: bool = False


class InboxFeed:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._store = services.store
        self._readers: dict[tuple[str, str], list[_Reader]] = {}
        self._task: asyncio.Task[None] | None = None

    async def follow(self, who: Principal) -> AsyncGenerator[Pause]:
        """The open pauses, then each as it opens and as it closes. It ends if the reader falls far behind."""
        since = self._store.clock.now()
        sent = set[str]()
        with Appended(self._readers, (who.tenant_id, who.user_id), reader := _Reader()):
            if self._task is None or self._task.done():
                self._task = asyncio.create_task(self._keep_looking(since), name="roundtable-inbox")
            theirs = RunFilter(user_id=who.user_id, tenant_id=who.tenant_id)
            async for pause in queries.open_pauses(self._store, theirs):
                sent.add(pause.id)
                yield pause
            while not reader.is_behind:
                if not reader.unread:
                    reader.changed.clear()
                    await reader.changed.wait()
                    continue
                row, asking_run = reader.unread.popleft()
                if row.id not in sent and (row.status == "open" or row.created_at >= since):
                    sent.add(row.id)
                    yield pause_view(as_open(row), asking_run)
                if row.id in sent and row.status != "open":
                    sent.remove(row.id)
                    yield pause_view(row, asking_run)

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.gather(self._task, return_exceptions=True)

    async def _keep_looking(self, looked_at: float) -> None:
        known: set[tuple[int, str]] = set()
        with self._services.hub.wakeup("waiting_input", "queued", "failed", "cancelled") as wakeup:
            while self._readers:
                wakeup.clear()
                with suppress(StoreError):  # The next look makes up for it.
                    now = self._store.clock.now()
                    recent = await self._store.pauses.changed_since(looked_at - _OVERLAP_SECONDS)
                    await self._distribute({pk for pk, _ in recent - known}, recent)
                    known = recent
                    looked_at = now
                await asyncio.sleep(_MIN_INTERVAL_SECONDS)
                try:
                    await asyncio.wait_for(wakeup.wait(), LOOK_SECONDS)
                except TimeoutError:
                    with suppress(StoreError):
                        await expire_overdue(self._store)

    async def _distribute(self, pks: set[int], recent: set[tuple[int, str]]) -> None:
        for row, asking_run in await self._store.pauses.with_runs(pks):
            recent.add((row.pk, row.status))  # It may have closed since the look.
            for reader in self._readers.get((asking_run.tenant_id, asking_run.user_id), ()):
                reader.is_behind |= len(reader.unread) >= MAX_UNREAD
                if not reader.is_behind:
                    reader.unread.append((row, asking_run))
                    reader.changed.set()
