"""How the queue stands, as an operator sees it."""

from typing import get_args

from roundtable.domain.queue import QueuedRun, QueueStatus
from roundtable.domain.runs import RunStatus
from roundtable.runtime.pauses import expire_overdue
from roundtable.runtime.services import Services
from roundtable.runtime.views import moment
from roundtable.runtime.workers import recovery
from roundtable_store import Store, StoreError


async def queue_status(services: Services, tenant_id: str | None) -> QueueStatus:
    store = services.store
    await expire_overdue(store)
    active = await store.queue.active_counts(tenant_id)
    running = await store.queue.running(tenant_id)
    stale = set.union(*recovery.suspects(services, running))
    beats = [run.heartbeat_at for run in running if run.heartbeat_at is not None]
    counts = await store.queue.ended(tenant_id) | {status: found.runs for status, found in active.items()}
    queued = active.get("queued")
    return QueueStatus(
        counts={status: counts.get(status, 0) for status in get_args(RunStatus)},
        in_flight=len(running) - len(stale),
        workers=len({run.owner for run in running if run not in stale}),
        blocked=queued.blocked if queued else 0,
        retrying=queued.retrying if queued else 0,
        oldest_queued=await _queued_run(store, queued.first_pk) if queued else None,
        oldest_heartbeat_age_seconds=_age(store, min(beats)) if beats else None,
        running_without_heartbeat=len(running) - len(beats),
        stale=len(stale),
    )


async def is_reachable(store: Store) -> bool:
    try:
        await store.runs.by_id("")
    except StoreError:
        return False
    return True


async def _queued_run(store: Store, pk: int) -> QueuedRun:
    head, launch, _ = await store.runs.get(pk)
    return QueuedRun(
        id=head.id,
        created_at=moment(launch.created_at),
        age_seconds=_age(store, launch.created_at),
        blocked_reason=head.blocked_reason,
    )


def _age(store: Store, since: float) -> float:
    return round(max(0, store.clock.now() - since), 3)
