"""What the store knows of a batch's deferred calls."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from roundtable.runtime import spending
from roundtable.runtime.amounts import Amount
from roundtable.runtime.deferred_calls import wake_those_without_room
from roundtable.runtime.transitions import DEFERRED_WAITS
from roundtable_store import Store
from roundtable_store.deferred import Awaited
from roundtable_store.transaction import BatchRow, Transaction

__all__ = ["Awaited", "Costs", "awaited_by", "costs_of", "other_reason", "runs_to_take_up", "start_afresh"]


class Costs(NamedTuple):
    # What is spent, without what awaited calls hold.
    settled: Amount
    # What one of them holds, for the dearest model.
    usual_hold: Amount
    # The same among the models that have no call on record yet.
    hold_without_record: Amount
    dearest_recorded: Amount


async def start_afresh(store: Store, name: str, faults: Collection[str]) -> None:
    """Drop the failures with these codes that no run has taken yet, and let the runs without room look again."""
    await store.writer.write(lambda tx: store.deferred.forget_failures(tx, name, faults))
    await wake_those_without_room(store, [name])


async def awaited_by(store: Store, name: str, *, wake_others: bool) -> list[Awaited]:
    """With `wake_others`, runs stop waiting for room if no call holds any, as after a cancel."""
    awaited = await store.deferred.awaited_by(name)
    if wake_others and not awaited:
        await wake_those_without_room(store, [name])
    return awaited


async def runs_to_take_up(store: Store, run_ids: Sequence[str], *, drives: bool) -> set[str]:
    """Those of the runs that wait for a provider no longer. If workers drive them, only those that have stopped."""
    return await store.deferred.runs_not_held_up(run_ids, DEFERRED_WAITS if drives else ())


async def other_reason(store: Store, name: str) -> str | None:
    """Why rows are held up that wait for no batch, such as by the outage of a direct model."""
    return await store.batches.blocked_reason(name, apart_from=DEFERRED_WAITS)


async def costs_of(store: Store, name: str) -> Costs:
    async def read(tx: Transaction) -> tuple[BatchRow, Sequence[tuple[str, int, float, int]]]:
        # Under the batch's lock, or a result that came between the two would be missed.
        return replace(await tx.batch(name)), await store.deferred.held_by(tx, name)

    batch, holds = await store.writer.write(read)
    recorded = spending.dearest_calls(batch)
    held = usual = without_record = dearest = Amount()
    for model, calls, usd, tokens in holds:
        held += (all_of_them := Amount(usd, int(tokens)))
        usual = usual.at_least(one := all_of_them * (1 / calls))
        if model not in recorded:
            without_record = without_record.at_least(one)
    for amount in recorded.values():
        dearest = dearest.at_least(amount)
    return Costs(Amount(batch.spent_usd, batch.spent_tokens) - held, usual, without_record, dearest)
