"""What a run and its batch have spent: calls that were recorded, calls in flight, and calls that were lost.

A call is lost if a crash, a stop or a timeout hid its outcome. It may have been billed, so it stays counted: in a
batch as the dearest recorded call of its model, and otherwise as all that was set aside for it.
"""

from typing import NamedTuple

from roundtable.domain.runs import Usage, add_costs
from roundtable.runtime.amounts import Amount
from roundtable_store.transaction import BatchRow, RunHead, Transaction


class OpenCall(NamedTuple):
    """A call in flight, with what was set aside for it. Without a cap that is nothing."""

    batch: str | None
    model: str
    usd: float
    tokens: int
    # It is about to be stored for a provider's batch, so a crash loses nothing.
    is_unsent: bool = False

    @property
    def amount(self) -> Amount:
        return Amount(self.usd, self.tokens)


class Bid(NamedTuple):
    """One way to make a call: with this limit on its reply, if the cap has room for `needs`."""

    reply_tokens: int
    call: OpenCall
    needs: Amount
    # Only once no other call is in flight, which might have made room for a better bid.
    is_last_resort: bool


class _ModelCosts(NamedTuple):
    """What a batch knows of one model's calls."""

    highest_usd: float = 0
    highest_tokens: int = 0
    lost_calls: int = 0
    # What had been set aside for the lost calls.
    reserved_usd: float = 0
    reserved_tokens: int = 0
    # The most output tokens of its deferred calls, by stage.
    longest_replies: dict[str, int] | None = None

    @property
    def lost(self) -> Amount:
        if self.highest_tokens:
            return Amount(self.highest_usd, self.highest_tokens) * self.lost_calls
        return Amount(self.reserved_usd, self.reserved_tokens)


def spent_by(run: RunHead) -> Amount:
    return Amount((run.cost_usd or 0) + run.held_usd, run.input_tokens + run.output_tokens + run.held_tokens)


def lost_by(batch: BatchRow) -> tuple[int, Amount]:
    """How many calls the batch has lost, and what they are counted as."""
    costs = [_ModelCosts(*values) for values in (batch.model_costs or {}).values()]
    return sum(one.lost_calls for one in costs), sum((one.lost for one in costs), Amount())


def models_that_answered(batch: BatchRow) -> list[str]:
    return [model for model, values in (batch.model_costs or {}).items() if _ModelCosts(*values).highest_tokens]


def dearest_calls(batch: BatchRow) -> dict[str, Amount]:
    costs = {model: _costs(batch, model) for model in models_that_answered(batch)}
    return {model: Amount(one.highest_usd, one.highest_tokens) for model, one in costs.items()}


def longest_reply(batch: BatchRow, model: str, stage: str) -> int | None:
    return (_costs(batch, model).longest_replies or {}).get(stage)


async def open_call(tx: Transaction, run: RunHead, call: OpenCall) -> None:
    run.calls_in_flight = [*(run.calls_in_flight or ()), list(call)]
    await hold(tx, run, call.batch, call.amount)


async def close_call(tx: Transaction, run: RunHead, call: OpenCall) -> bool:
    """Give back what was set aside for a call. False if it has been counted as lost meanwhile."""
    calls = list(run.calls_in_flight or ())
    if list(call) not in calls:
        return False
    calls.remove(list(call))
    run.calls_in_flight = calls or None
    await hold(tx, run, call.batch, call.amount * -1)
    return True


async def charge(tx: Transaction, run: RunHead, call: OpenCall | None, usage: Usage) -> None:
    """Add what a call used to the run and its batch, in place of what was set aside for it."""
    run.model_calls += usage.model_calls
    run.input_tokens += usage.input_tokens
    run.output_tokens += usage.output_tokens
    run.cached_tokens += usage.cached_tokens
    run.reasoning_tokens += usage.reasoning_tokens
    run.cost_usd = add_costs(run.cost_usd, usage.cost_usd)
    run.estimated |= usage.estimated
    if call is None:
        return
    await close_call(tx, run, call)
    await charge_batch(tx, call, usage)


async def charge_batch(tx: Transaction, call: OpenCall, usage: Usage, *, stage: str | None = None) -> None:
    """With a `stage`, the length of the reply is noted too."""
    if call.batch:
        batch = await tx.batch(call.batch)
        used = Amount.of(usage)
        costs = _costs(batch, call.model)
        if stage and usage.output_tokens > (longest := costs.longest_replies or {}).get(stage, -1):
            costs = costs._replace(longest_replies={**longest, stage: usage.output_tokens})
        highest = used.at_least(Amount(costs.highest_usd, costs.highest_tokens))
        _add(batch, used)
        _update(batch, call.model, costs._replace(highest_usd=highest.usd, highest_tokens=highest.tokens))


async def lose(tx: Transaction, run: RunHead, call: OpenCall) -> None:
    if not await close_call(tx, run, call) or call.is_unsent:
        return
    counted = call.amount
    if call.batch:
        batch = await tx.batch(call.batch)
        costs = _costs(batch, call.model)
        more = costs._replace(
            lost_calls=costs.lost_calls + 1,
            reserved_usd=costs.reserved_usd + call.usd,
            reserved_tokens=costs.reserved_tokens + call.tokens,
        )
        counted = more.lost - costs.lost
        _update(batch, call.model, more)
    await hold(tx, run, None, counted)


async def lose_calls_in_flight(tx: Transaction, run: RunHead) -> None:
    """Count the calls of an owner that is gone, or has been shut out, as lost."""
    for values in run.calls_in_flight or ():
        await lose(tx, run, OpenCall(*values))


async def hold(tx: Transaction, run: RunHead, batch: str | None, amount: Amount) -> None:
    run.held_usd = round(run.held_usd + amount.usd, 12)
    run.held_tokens += amount.tokens
    if batch and amount.tokens:
        _add(await tx.batch(batch), amount)


def _costs(batch: BatchRow, model: str) -> _ModelCosts:
    return _ModelCosts(*(batch.model_costs or {}).get(model, ()))


def _update(batch: BatchRow, model: str, costs: _ModelCosts) -> None:
    if costs != (before := _costs(batch, model)):
        _add(batch, costs.lost - before.lost)
        batch.model_costs = {**(batch.model_costs or {}), model: list(costs)}


def _add(batch: BatchRow, amount: Amount) -> None:
    batch.spent_usd = round(batch.spent_usd + amount.usd, 12)
    batch.spent_tokens += amount.tokens
