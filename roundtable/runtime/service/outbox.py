"""What webhooks have yet to get: taking a delivery, its content, and recording how it went."""

import random
from collections.abc import Collection
from datetime import datetime

from pydantic import BaseModel

from roundtable.domain.events import Event
from roundtable.domain.runs import Pause, Run
from roundtable.runtime import queries
from roundtable.runtime.views import asking_run_of, pause_view
from roundtable_store import Store
from roundtable_store.outbox import Delivery as Delivery
from roundtable_store.transaction import Transaction

# Well above the time that one try may take. After a crash, a delivery under way waits this long.
LEASE_SECONDS = 60.0
FIRST_BACKOFF_SECONDS = 1.0
_MAX_BACKOFF_SECONDS = 600.0


class WebhookBody(BaseModel):
    """A webhook's body. The run and the pause are as they stand now, which may be later than the event."""

    type: str
    timestamp: datetime
    event: Event
    run: Run
    pause: Pause | None

    @property
    def id(self) -> str:
        return f"msg_{self.run.id}_{self.event.seq}"


async def register(store: Store, webhook_ids: Collection[str]) -> int:
    """Make every process leave events for these webhooks. Counts the old deliveries that were given up."""

    async def change(tx: Transaction) -> int:
        await store.outbox.register(tx, webhook_ids)
        return await store.outbox.remove_old(tx)

    return await store.writer.write(change)


async def take_due(store: Store, webhook_id: str, most: int) -> list[Delivery]:
    if not most or not await store.outbox.any_due(webhook_id, store.clock.now()):
        return []
    return await store.writer.write(lambda tx: store.outbox.take_due(tx, webhook_id, most, LEASE_SECONDS))


async def body_of(store: Store, delivery: Delivery) -> WebhookBody | None:
    """What to post, or None if its run has been pruned."""
    if not (row := await store.runs.get_or_none(delivery.run_pk)):
        return None
    if not (events := [event async for event in queries.stored_events(store, row, delivery.seq - 1, delivery.seq)]):
        return None
    event = events[0]
    pause = None
    if pause_id := event.data.get("pause_id"):
        pauses = await store.pauses.of_runs([delivery.run_pk])
        pause = next((pause_view(pause, asking_run_of(row)) for pause in pauses if pause.id == pause_id), None)
    return WebhookBody(
        type=event.type, timestamp=event.at, event=event, run=await queries.view(store, row), pause=pause
    )


async def finish(store: Store, delivery: Delivery) -> None:
    async def change(tx: Transaction) -> None:
        store.outbox.remove(tx, delivery)

    await store.writer.write(change)


async def retry_later(store: Store, delivery: Delivery, asked_seconds: float) -> None:
    await _postpone(store, delivery._replace(failures=delivery.failures + 1), backoff(delivery.failures, asked_seconds))


async def give_back(store: Store, delivery: Delivery) -> None:
    """Make a delivery due at once, so that the next server need not wait for its lease."""
    await _postpone(store, delivery, 0)


def backoff(failures: int, asked_seconds: float = 0) -> float:
    seconds = min(FIRST_BACKOFF_SECONDS * 2.0 ** min(failures, 30), _MAX_BACKOFF_SECONDS) * random.uniform(0.8, 1)
    return max(seconds, min(asked_seconds, _MAX_BACKOFF_SECONDS))


async def _postpone(store: Store, delivery: Delivery, seconds: float) -> None:
    async def change(tx: Transaction) -> None:
        store.outbox.postpone(tx, delivery, seconds)

    await store.writer.write(change)
