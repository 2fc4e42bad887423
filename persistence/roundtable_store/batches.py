"""Batches: a name under which runs are launched, with its caps and all that it has ever spent."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, func, select

from roundtable_store.dialects import insert_if_new, upsert
from roundtable_store.repository import Repository, in_parts
from roundtable_store.schema import ACTIVE, batch_inputs, batches, runs, sheets
from roundtable_store.transaction import BATCH, BatchRow, Transaction

_IS_LOCAL = ~select(sheets.c.id).where(sheets.c.id == batches.c.name).exists()
_ALL = select(*batches.c[BATCH])
_LARGE_PRIME = 2**31 - 1


class RunOutline(NamedTuple):
    """A batch's run without its task and its texts. `row` is the mark of its row."""

    pk: int
    version: int
    id: str
    status: str
    user_id: str
    tenant_id: str
    result: dict[str, Any] | None
    row: dict[str, str]


class RunTotals(NamedTuple):
    """The sums over the runs with one status. `priced` counts those whose cost is known."""

    status: str
    runs: int
    priced: int
    estimated: int
    began_at: float
    model_calls: int
    input_tokens: int
    output_tokens: int
    cost_usd: float | None


def _is_current(name: str) -> ColumnElement[bool]:
    return (runs.c.batch == name) & ~runs.c.is_replaced


class Batches(Repository):
    async def ensure(self, tx: Transaction, name: str) -> BatchRow:
        new = {"name": name, "spent_usd": 0, "spent_tokens": 0, "settings": {}, "updated_at": tx.now}
        await tx.execute(insert_if_new(tx.dialect, batches).values(new))
        return await tx.batch(name)

    async def get(self, name: str) -> BatchRow | None:
        rows = await self._read(_ALL.where(batches.c.name == name))
        return BatchRow(*rows[0]) if rows else None

    async def newest(self) -> list[BatchRow]:
        return [BatchRow(*row) for row in await self._read(_ALL.order_by(batches.c.updated_at.desc()))]

    async def local_names(self) -> list[str]:
        """The batches that were not sent to a server, the one that was run last first."""
        query = select(batches.c.name).where(_IS_LOCAL)
        return [row.name for row in await self._read(query.order_by(batches.c.updated_at.desc(), batches.c.name))]

    async def is_local(self, name: str) -> bool | None:
        """None if there is no such batch."""
        rows = await self._read(select(_IS_LOCAL).select_from(batches).where(batches.c.name == name))
        return bool(rows[0][0]) if rows else None

    async def save_input(self, name: str, content: bytes) -> None:
        async def change(tx: Transaction) -> None:
            new = {"saved_at": tx.now, "content": content}
            insert = upsert(tx.dialect, batch_inputs).values(batch=name, **new)
            replaced = {column: insert.excluded[column] for column in new}
            await tx.execute(insert.on_conflict_do_update(index_elements=["batch"], set_=replaced))

        await self._writer.write(change)

    async def input(self, name: str) -> bytes | None:
        rows = await self._read(select(batch_inputs.c.content).where(batch_inputs.c.batch == name))
        return bytes(rows[0].content) if rows else None

    async def input_saved_at(self, name: str) -> float | None:
        rows = await self._read(select(batch_inputs.c.saved_at).where(batch_inputs.c.batch == name))
        return float(rows[0].saved_at) if rows else None

    async def remove_idle_inputs(self, tx: Transaction, since: float) -> None:
        has_runs = select(runs.c.pk).where(runs.c.batch == batch_inputs.c.batch).exists()
        await tx.execute(batch_inputs.delete().where(batch_inputs.c.saved_at < since, ~has_runs))

    async def run_counts(self) -> dict[str, dict[str, int]]:
        """For each batch, the runs that its rows have now, by status."""
        query = select(runs.c.batch, runs.c.status, func.count()).where(runs.c.batch.is_not(None), ~runs.c.is_replaced)
        counts: dict[str, dict[str, int]] = {}
        for name, status, count in await self._read(query.group_by(runs.c.batch, runs.c.status)):
            counts.setdefault(name, {})[status] = count
        return counts

    async def totals(self, name: str, *, replaced: bool = False) -> list[RunTotals]:
        counts = (func.count(), func.count(runs.c.cost_usd), func.count().filter(runs.c.estimated))
        sums = (func.sum(runs.c[column]) for column in RunTotals._fields[5:])
        query = select(runs.c.status, *counts, func.min(runs.c.created_at), *sums).group_by(runs.c.status)
        wanted = query.where(runs.c.batch == name, runs.c.is_replaced == replaced)
        return [RunTotals(*row) for row in await self._read(wanted)]

    async def stamp_of_runs(self, name: str) -> tuple[Any, ...]:
        """A value that changes when a row of the batch gets another run, or its run another status."""
        keys = func.sum(runs.c.pk % _LARGE_PRIME)  # A sum of whole keys would overflow.
        query = select(func.count(), keys, func.sum(runs.c.version), func.max(runs.c.updated_at))
        return tuple((await self._read(query.where(_is_current(name))))[0])

    async def run_versions(self, name: str) -> Sequence[tuple[int, str, int]]:
        """The key, the id and the version of each run that a row has now, oldest first."""
        return await self._read(select(runs.c.pk, runs.c.id, runs.c.version).where(_is_current(name)).order_by("pk"))

    async def outlines(self, pks: Collection[int]) -> list[RunOutline]:
        query = select(*runs.c[RunOutline._fields[:-1]], runs.c.options["row"])
        return [RunOutline(*row) for row in await self._read_in(query, runs.c.pk, pks)]

    async def setups(self, name: str) -> Sequence[tuple[str, str, str, str | None, list[list[str]] | None]]:
        """Each run's id, with its snapshot, its default model, its list of sources and its attachments."""
        query = select(
            runs.c.id,
            runs.c.snapshot,
            runs.c.model,
            runs.c.options["sources"].as_string(),
            runs.c.options["attachments"],
        )
        return await self._read(query.where(runs.c.batch == name))

    async def replaced_ids(self, name: str) -> set[str]:
        return {row.id for row in await self._read(select(runs.c.id).where(runs.c.batch == name, runs.c.is_replaced))}

    async def snapshots(self, name: str) -> dict[str, str]:
        """The snapshot of each of the batch's runs, by the run's id."""
        rows = await self._read(select(runs.c.id, runs.c.snapshot).where(runs.c.batch == name))
        return {row.id: row.snapshot for row in rows}

    async def replaced_cost(self, name: str) -> float:
        ((usd,),) = await self._read(select(func.sum(runs.c.cost_usd)).where(runs.c.batch == name, runs.c.is_replaced))
        return round(usd or 0, 12)

    async def mark_replaced(self, run_ids: Collection[str], *, is_replaced: bool) -> None:
        async def change(tx: Transaction) -> None:
            for some in in_parts(run_ids):
                await tx.execute(runs.update().where(runs.c.id.in_(some)).values(is_replaced=is_replaced))

        if run_ids:
            await self._writer.write(change)

    async def with_calls_in_flight(self, name: str | None) -> list[int]:
        """The runs of this batch, or of any, that have calls in flight."""
        of_batch = runs.c.batch.is_not(None) if name is None else runs.c.batch == name
        query = select(runs.c.pk).where(runs.c.status.in_(ACTIVE), of_batch)
        return [row.pk for row in await self._read(query.where(runs.c.calls_in_flight.is_not(None)))]

    async def queued(self, name: str) -> int:
        ((count,),) = await self._read(select(func.count()).where(runs.c.status == "queued", runs.c.batch == name))
        return int(count)

    async def blocked_reason(self, name: str, *, apart_from: Collection[str] = ()) -> str | None:
        """Why the most of the batch's queued runs are held up, apart from those that wait for these kinds of thing."""
        query = select(runs.c.blocked_reason).where(runs.c.status == "queued", runs.c.batch == name)
        query = query.where(func.coalesce(runs.c.waits_for, "").not_in(apart_from))
        query = query.where(runs.c.blocked_reason.is_not(None)).group_by(runs.c.blocked_reason)
        return next((row[0] for row in await self._read(query.order_by(func.count().desc()).limit(1))), None)
