"""The events that each webhook has yet to get. A row is written in the commit of its event."""

from collections.abc import Collection
from typing import Any, NamedTuple

from sqlalchemy import Double, Integer, bindparam, select

from roundtable_store.dialects import locking, upsert
from roundtable_store.repository import Repository
from roundtable_store.schema import Pk, outbox, webhooks
from roundtable_store.transaction import RunHead, Transaction

_PAUSE_EVENTS = ("clarification.required", "approval.required", "pause.answered", "pause.closed")
SENT_EVENTS = frozenset([*_PAUSE_EVENTS, "run.succeeded", "run.failed", "run.cancelled"])
# How long a delivery is tried, and how long a webhook collects events after a server last had it.
KEPT_SECONDS = 7 * 86_400


class Delivery(NamedTuple):
    webhook_id: str
    run_pk: int
    seq: int
    failures: int


_NOW = bindparam("now", type_=Double)
_FOR_EACH_WEBHOOK = outbox.insert().from_select(
    [*Delivery._fields, "created_at", "due_at"],
    select(
        webhooks.c.id,
        bindparam("run", type_=Pk),
        bindparam("event", type_=Integer),
        bindparam("none", type_=Integer),
        _NOW.label("created"),
        _NOW.label("due"),
    ).where(webhooks.c.seen_at > bindparam("since")),
)

# A run's events are first tried in their order. One that has failed no longer holds up the rest.
_earlier = outbox.alias("earlier")
_UNTRIED_BEFORE = select(_earlier.c.seq).where(
    _earlier.c.webhook_id == outbox.c.webhook_id,
    _earlier.c.run_pk == outbox.c.run_pk,
    _earlier.c.seq < outbox.c.seq,
    _earlier.c.failures == 0,
)
_DUE = (
    select(*outbox.c[Delivery._fields])
    .where(outbox.c.webhook_id == bindparam("webhook"), outbox.c.due_at <= _NOW, ~_UNTRIED_BEFORE.exists())
    .order_by(outbox.c.due_at)
    .limit(bindparam("most"))
)
_ONE = [column == bindparam(f"its_{column.name}") for column in outbox.primary_key]
_POSTPONE = outbox.update().where(*_ONE)
_REMOVE = outbox.delete().where(*_ONE)


def post_last_event(tx: Transaction, run: RunHead) -> None:
    if tx.may_have_webhooks:
        row = {"run": run.pk, "event": run.last_seq, "none": 0, "now": tx.now, "since": tx.now - KEPT_SECONDS}
        tx.queue(_FOR_EACH_WEBHOOK, row)


class Outbox(Repository):
    async def register(self, tx: Transaction, webhook_ids: Collection[str]) -> None:
        for webhook_id in sorted(webhook_ids):
            insert = upsert(tx.dialect, webhooks).values(id=webhook_id, seen_at=tx.now)
            await tx.execute(insert.on_conflict_do_update(index_elements=["id"], set_={"seen_at": tx.now}))
        tx.may_have_webhooks = True

    async def remove_old(self, tx: Transaction) -> int:
        """Remove old webhooks and deliveries, and count the deliveries that were given up."""
        since = tx.now - KEPT_SECONDS
        await tx.execute(webhooks.delete().where(webhooks.c.seen_at < since))
        return await tx.execute(outbox.delete().where(outbox.c.created_at < since))

    async def any_due(self, webhook_id: str, now: float) -> bool:
        return bool(await self._read(_DUE, {"webhook": webhook_id, "now": now, "most": 1}))

    async def take_due(self, tx: Transaction, webhook_id: str, most: int, seconds: float) -> list[Delivery]:
        """Take the deliveries that are due, and keep other servers from them for `seconds`."""
        given = {"webhook": webhook_id, "now": tx.now, "most": most}
        found = [Delivery(*row) for row in await tx.fetch(locking(_DUE, skip_locked=True), given)]
        for delivery in found:
            self.postpone(tx, delivery, seconds)
        return found

    def postpone(self, tx: Transaction, delivery: Delivery, seconds: float) -> None:
        tx.queue(_POSTPONE, _key_of(delivery) | {"due_at": tx.now + seconds, "failures": delivery.failures})

    def remove(self, tx: Transaction, delivery: Delivery) -> None:
        tx.queue(_REMOVE, _key_of(delivery))


def _key_of(delivery: Delivery) -> dict[str, Any]:
    return {f"its_{column.name}": getattr(delivery, column.name) for column in outbox.primary_key}
