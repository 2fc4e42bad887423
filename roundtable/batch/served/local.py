"""Batches that the command line or Python ran on the server's database. They can be read and reviewed, not steered."""

from typing import Literal

from roundtable.domain.access import Principal
from roundtable.domain.batches import BatchSummary, ServedBatch
from roundtable.domain.errors import NotFoundError
from roundtable.domain.text import clean_text, fingerprint
from roundtable.runtime import batches
from roundtable.runtime.services import Services


def id_of(name: str) -> str:
    """A name may hold any character, and so cannot be part of an address."""
    return fingerprint(["local", name])[:20]


class Names:
    """Finds local batches. An id follows from its name, so one that has been seen never needs to be sought again."""

    def __init__(self, services: Services) -> None:
        self._store = services.store
        self._by_id: dict[str, str] = {}

    async def find(self, who: Principal, batch_id: str) -> str | None:
        """The name of the batch that has this id or name, if the caller sees its runs."""
        name = self._by_id.get(batch_id, clean_text(batch_id))
        if (is_local := await self._store.batches.is_local(name)) is None:
            self._by_id = {id_of(name): name for name in await self._store.batches.local_names()}
            is_local = batch_id in self._by_id
            name = self._by_id.get(batch_id, name)
        return name if is_local and await batches.newest_run(self._store, name, who) else None


async def newest(services: Services, who: Principal, after: str | None, limit: int) -> list[ServedBatch]:
    names = await services.store.batches.local_names()
    start = next((place for place, name in enumerate(names, 1) if id_of(name) == after), len(names)) if after else 0
    found: list[ServedBatch] = []
    for name in names[start:]:
        if len(found) < limit and await batches.newest_run(services.store, name, who):
            found.append(await view(services, name))
    return found


async def view(services: Services, name: str) -> ServedBatch:
    """For a caller who sees the batch. All its runs are one user's."""
    if (newest_run := await batches.newest_run(services.store, name, None)) is None:
        raise NotFoundError("This batch has just been pruned.")
    account = await batches.account_of(services.store, name)
    assert account
    totals = await batches.totals_of(services.store, name)
    runs = totals.runs
    rows = max(account.settings.get("rows", 0), runs.total())
    unusable = account.settings.get("unusable_rows", 0)
    summary = BatchSummary(
        name=name,
        out="",
        rows=rows,
        succeeded=runs["succeeded"],
        waiting=runs["waiting_input"],
        failed=runs["failed"] + runs["cancelled"] + unusable,
        unusable=unusable,
        running=runs["running"],
        usage=totals.usage,
        **account.spending,
    )
    summary.pending = max(0, rows - summary.succeeded - summary.waiting - summary.failed - summary.running)
    return ServedBatch(
        id=id_of(name),
        name=name,
        user_id=newest_run.user_id,
        table=newest_run.table,
        model=newest_run.model,
        status=status_of(summary),
        summary=summary,
        spent_usd=account.spent.usd,
        spent_tokens=round(account.spent.tokens),
        max_cost_usd=account.max_cost_usd,
        max_total_tokens=account.max_total_tokens,
        created_at=totals.began_at or newest_run.created_at,
        is_local=True,
        replaced_usage=(await batches.totals_of(services.store, name, replaced=True)).usage,
    )


def status_of(summary: BatchSummary) -> Literal["working", "waiting", "stopped", "done"]:
    if summary.running:
        return "working"
    if summary.stopped and summary.succeeded < summary.rows:
        return "stopped"
    return "waiting" if summary.waiting else "stopped" if summary.pending else "done"
