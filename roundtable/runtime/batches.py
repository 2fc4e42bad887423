"""What the store knows of a batch: its caps, its spending and its runs."""

import asyncio
import math
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from typing import Any, NamedTuple

from roundtable.domain.access import Principal
from roundtable.domain.batches import Batch
from roundtable.domain.errors import NotFoundError, nearest
from roundtable.domain.flow import Definition
from roundtable.domain.runs import Run, Usage
from roundtable.runtime import access, entries, leases, spending
from roundtable.runtime.amounts import Amount
from roundtable.runtime.pauses import expire_overdue
from roundtable.runtime.queries import find_run, views
from roundtable.runtime.requests import RowMark
from roundtable.runtime.services import Services
from roundtable.runtime.views import local_date, moment
from roundtable.workflow.state import MANAGER_DISPATCH, POSITION, SEAT_ROUND
from roundtable_store import Store
from roundtable_store.reviews import subject_of
from roundtable_store.runs import RunFilter
from roundtable_store.transaction import BatchRow, RunHead, Transaction

_RUNS_PER_READ = 500


@dataclass(frozen=True, slots=True)
class Account:
    spent: Amount
    max_cost_usd: float | None
    max_total_tokens: int | None
    # The batch runner's own memory between invocations.
    settings: Mapping[str, Any]
    # These are part of what is spent.
    lost_calls: int = 0
    lost: Amount = field(default_factory=Amount)
    replaced_usd: float = 0
    reserved_usd: float = 0

    @property
    def spending(self) -> dict[str, Any]:
        """What every view of the batch says that it has spent."""
        return {
            "spent_usd": self.spent.usd,
            "lost_calls": self.lost_calls,
            "lost_cost_usd": round(self.lost.usd, 12),
            "replaced_cost_usd": self.replaced_usd,
            "reserved_cost_usd": self.reserved_usd,
        }

    def with_caps(self, max_cost_usd: float | None, max_total_tokens: float | None) -> "Account":
        """A cap that is not given stays as it was, and an infinite one is lifted."""
        usd = _changed(self.max_cost_usd, max_cost_usd)
        tokens = _changed(self.max_total_tokens, max_total_tokens)
        return replace(self, max_cost_usd=usd, max_total_tokens=None if tokens is None else int(tokens))


class RecordedCall(NamedTuple):
    """A model call of a batch's run. One that `is_reused` cost this run nothing, and has the usage that it once had."""

    agent_id: str
    usage: Usage
    is_first_round: bool
    # In the first round, or the manager's before it.
    is_opening: bool
    is_reused: bool
    has_failed: bool


class Totals(NamedTuple):
    """The runs that a batch's rows have now, or had before: how many have each status, and what they have used."""

    runs: Counter[str]
    usage: Usage
    began_at: datetime | None


async def account_of(store: Store, name: str) -> Account | None:
    row = await store.batches.get(name)
    return await _with_parts(store, row) if row else None


async def settings_of(store: Store, name: str) -> Mapping[str, Any] | None:
    row = await store.batches.get(name)
    return row.settings if row else None


async def require_batch(store: Store, name: str) -> Mapping[str, Any]:
    """The settings of a batch that must be there."""
    if (settings := await settings_of(store, name)) is not None:
        return settings
    known = [batch.name for batch in await store.batches.newest()]
    raise NotFoundError(f"There is no batch '{name}' in this database. {nearest(name, known)}".strip())


async def save_account(
    store: Store,
    name: str,
    settings: Mapping[str, Any],
    max_cost_usd: float | None,
    max_total_tokens: float | None,
) -> Account:
    """Store what is given, over what is there now: someone may have changed a cap since the caller read it."""

    async def change(tx: Transaction) -> Account:
        row = await store.batches.ensure(tx, name)
        account = _account(row).with_caps(max_cost_usd, max_total_tokens)
        row.max_cost_usd = account.max_cost_usd
        row.max_total_tokens = account.max_total_tokens
        # All rows get the batch's first day, so that their prompts are the same whenever they run.
        row.settings = {"out": "", "date": local_date(tx.now), **row.settings, **settings}
        row.updated_at = tx.now
        return _account(row)

    return await store.writer.write(change)


async def count_lost_calls(services: Services, name: str | None = None) -> None:
    """Settle what dead owners had set aside in one batch, or in all, so that it does not pass for spending."""

    async def change(tx: Transaction, run: RunHead) -> None:
        if run.status != "running" or leases.is_abandoned(services, run, tx.now):
            await spending.lose_calls_in_flight(tx, run)

    run_pks = await services.store.batches.with_calls_in_flight(name)
    await asyncio.gather(*(services.store.writer.write_run(pk, change) for pk in run_pks))


async def keep_as_current(store: Store, name: str, current: set[str], others: set[str]) -> None:
    """Record which of the batch's runs its rows have now, so that every view counts the same ones."""
    replaced = await store.batches.replaced_ids(name)
    await store.batches.mark_replaced(current & replaced, is_replaced=False)
    await store.batches.mark_replaced(others - replaced, is_replaced=True)


async def list_batches(services: Services) -> list[Batch]:
    store = services.store
    await expire_overdue(store)
    await count_lost_calls(services)
    counts = await store.batches.run_counts()
    return [
        Batch(
            name=row.name,
            out=row.settings["out"],
            runs=counts.get(row.name, {}),
            spent_tokens=row.spent_tokens,
            max_cost_usd=row.max_cost_usd,
            max_total_tokens=row.max_total_tokens,
            updated_at=moment(row.updated_at),
            **(await _with_parts(store, row)).spending,
        )
        for row in await store.batches.newest()
    ]


async def runs_of(store: Store, name: str) -> AsyncIterator[tuple[RowMark, Run]]:
    """The batch's runs, newest first, without their drafts."""
    before = None
    await expire_overdue(store)
    while rows := await store.runs.newest(RunFilter(batch=name), before_pk=before, limit=_RUNS_PER_READ):
        for row, run in zip(rows, await views(store, rows, texts=False), strict=True):
            yield RowMark(**row.launch.options["row"]), run
        before = rows[-1].head.pk


async def current_runs(store: Store, name: str) -> dict[str, tuple[RowMark, Run]]:
    """The run that each row has now, by the row's identity, newest first."""
    replaced = await store.batches.replaced_ids(name)
    current: dict[str, tuple[RowMark, Run]] = {}
    async for mark, run in runs_of(store, name):
        if run.id not in replaced:
            current.setdefault(mark.identity, (mark, run))
    return current


async def runs_by_pk(store: Store, pks: Collection[int]) -> dict[str, tuple[RowMark, Run]]:
    """These runs of a batch, by id, without their drafts."""
    rows = await store.runs.get_many(pks)
    runs = await views(store, rows, texts=False)
    return {run.id: (RowMark(**row.launch.options["row"]), run) for row, run in zip(rows, runs, strict=True)}


async def newest_run(store: Store, name: str, who: Principal | None) -> Run | None:
    """The batch's newest run that the caller sees."""
    rows = await store.runs.newest(replace(access.visible_to(who), batch=name), limit=1)
    return next(iter(await views(store, rows, texts=False)), None)


async def totals_of(store: Store, name: str, *, replaced: bool = False) -> Totals:
    parts = await store.batches.totals(name, replaced=replaced)
    usages = (
        Usage(
            model_calls=part.model_calls,
            input_tokens=part.input_tokens,
            output_tokens=part.output_tokens,
            cost_usd=part.cost_usd if part.priced == part.runs else None,
            estimated=part.estimated > 0,
        )
        for part in parts
    )
    began_at = min((moment(part.began_at) for part in parts), default=None)
    return Totals(Counter({part.status: part.runs for part in parts}), sum(usages, Usage()), began_at)


async def reviews_by_row(store: Store, name: str) -> Callable[[RowMark], Mapping[str, Any] | None]:
    """A function that gives the stored review of any of the batch's rows."""
    stored = await store.reviews.of_batch(name)
    return lambda mark: stored.get(subject_of("", name, asdict(mark))) if stored else None


async def table_of_run(services: Services, run_id: str) -> Definition:
    row = await find_run(services.store, run_id)
    return (await services.snapshots.load(row.launch.snapshot)).table


async def tables_of_runs(services: Services, name: str) -> dict[str, Definition]:
    """The table of each of the batch's runs, by the run's id. Runs with one snapshot share the object."""
    digests = await services.store.batches.snapshots(name)
    tables = {digest: (await services.snapshots.load(digest)).table for digest in set(digests.values())}
    return {run_id: tables[digest] for run_id, digest in digests.items()}


async def recorded_calls(store: Store, name: str) -> dict[str, list[RecordedCall]]:
    """The model calls of each of the batch's runs, by the run's id."""
    calls = defaultdict[str, list[RecordedCall]](list)
    for run_id, entry in await store.journal.without_text(name):
        if not (usage := entries.first_usage_of(entry)).model_calls:
            continue
        stage = entry.data["stage"]
        is_blind = entry.key.startswith("r1/") and (stage in (SEAT_ROUND, POSITION) or "/table/" in entry.key)
        calls[run_id].append(
            RecordedCall(
                agent_id=entries.agent_of(entry.key),
                usage=usage,
                is_first_round=is_blind,
                is_opening=is_blind or (entry.key.startswith("r0/") and stage == MANAGER_DISPATCH),
                is_reused=entries.is_reused(entry),
                has_failed=entry.kind == entries.FAILURE,
            )
        )
    return calls


async def opening_usage(store: Store, name: str, run_ids: Collection[str]) -> dict[str, dict[str, Usage]]:
    """For each of these runs, what each seat's first round used, its tool calls included."""
    calls = await recorded_calls(store, name)
    return {run_id: first_round_usage(calls.get(run_id, ())) for run_id in run_ids}


def first_round_usage(calls: Iterable[RecordedCall]) -> dict[str, Usage]:
    usage: dict[str, Usage] = {}
    for call in calls:
        if call.is_first_round:
            usage[call.agent_id] = usage.get(call.agent_id, Usage()) + call.usage
    return usage


async def _with_parts(store: Store, row: BatchRow) -> Account:
    replaced = await store.batches.replaced_cost(row.name)
    return replace(_account(row), replaced_usd=replaced, reserved_usd=await store.deferred.held_usd(row.name))


def _account(row: BatchRow) -> Account:
    spent = Amount(row.spent_usd, row.spent_tokens)
    return Account(spent, row.max_cost_usd, row.max_total_tokens, row.settings, *spending.lost_by(row))


def _changed(old: float | None, new: float | None) -> float | None:
    return old if new is None else None if math.isinf(new) else new
