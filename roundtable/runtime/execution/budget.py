"""Caps that hold: before each call its greatest cost is set aside, durably, and its reply settles that.

A reservation that is never settled, because of a crash or a timeout, stays counted as spent.
"""

from typing import NamedTuple

from roundtable.domain.runs import Usage, add_costs
from roundtable.models import pricing
from roundtable.models.protocol import ModelRequest
from roundtable.models.registry import Endpoint
from roundtable.runtime import questions
from roundtable.runtime.amounts import Amount, OpenReservations
from roundtable.runtime.execution.closed_pauses import ClosedPauses
from roundtable.runtime.leases import Claim
from roundtable.runtime.services import Services
from roundtable.workflow.state import BUDGET
from roundtable.workflow.turns import PausedError, StepFailedError
from roundtable_store.transaction import RunHead, Transaction


class _Shortfall(NamedTuple):
    account: str
    cap: str
    limit: float


class Budget:
    """A claimed run's spending and caps, and its batch's."""

    def __init__(
        self,
        services: Services,
        claim: Claim,
        closed: ClosedPauses,
        max_cost_usd: float | None,
        max_total_tokens: int | None,
    ) -> None:
        self._writer = services.store.writer
        self._claim = claim
        self._closed = closed
        tokens = closed.caps.get("max_total_tokens", max_total_tokens)
        self._caps = (closed.caps.get("max_cost_usd", max_cost_usd), None if tokens is None else int(tokens))
        self._open = {"run": OpenReservations()}
        if claim.batch:
            self._open["batch"] = services.batches[claim.batch.name].reservations
        batch_caps = (claim.batch.max_cost_usd, claim.batch.max_total_tokens) if claim.batch else ()
        self.is_capped = any(cap is not None for cap in (*self._caps, *batch_caps))

    async def reserve(self, amount: Amount, agent_id: str) -> None:
        """Set the amount aside. Raises `PausedError` at a cap, or `StepFailedError` if the person left it there."""
        attempt = self._claim.row.head.attempts
        if self._closed.declined_in_attempt == attempt:
            raise StepFailedError(BUDGET, "The cap was reached, and was not raised.")
        while True:
            settlements = {account: reservations.next_settlement for account, reservations in self._open.items()}
            short = await self._writer.write_owned(self._claim.lease, lambda tx, run: self._set_aside(tx, run, amount))
            if short is None:
                break
            # Calls in flight nearly always cost less than they reserved, so see how they end before parking.
            if not (settlements[short.account].is_set() or self._open[short.account].count):
                key = f"budget/{short.account}/{short.cap}/{self._closed.budget_pauses + 1}"
                raise PausedError([questions.budget(key, agent_id, attempt, *short)])
            await settlements[short.account].wait()
        for reservations in self._open.values():
            reservations.add(amount)

    async def charge(self, tx: Transaction, run: RunHead, usage: Usage, held: Amount | None) -> None:
        """Add a call's usage to the run and its batch, in place of what was held for it."""
        run.model_calls += usage.model_calls
        run.input_tokens += usage.input_tokens
        run.output_tokens += usage.output_tokens
        run.cost_usd = add_costs(run.cost_usd, usage.cost_usd)
        run.estimated |= usage.estimated
        if held:
            await self._hold(tx, run, held * -1)
        if self._claim.batch:
            await self._add_to_batch(tx, Amount.of(usage))

    def end_reservation(self, unused: Amount | None) -> None:
        if unused:
            self._writer.post(self._claim.lease, lambda tx, run: self._hold(tx, run, unused * -1))
        for reservations in self._open.values():
            reservations.settle()

    async def _set_aside(self, tx: Transaction, run: RunHead, amount: Amount) -> _Shortfall | None:
        spent = Amount((run.cost_usd or 0) + run.held_usd, run.input_tokens + run.output_tokens + run.held_tokens)
        if over := (spent + amount).over(*self._caps):
            return _Shortfall("run", *over)
        if self._claim.batch:
            batch = await tx.batch(self._claim.batch.name)
            spent = Amount(batch.spent_usd, batch.spent_tokens)
            if over := (spent + amount).over(batch.max_cost_usd, batch.max_total_tokens):
                return _Shortfall("batch", *over)
        await self._hold(tx, run, amount)
        return None

    async def _hold(self, tx: Transaction, run: RunHead, amount: Amount) -> None:
        run.held_usd = round(run.held_usd + amount.usd, 12)
        run.held_tokens += amount.tokens
        await self._add_to_batch(tx, amount)

    async def _add_to_batch(self, tx: Transaction, amount: Amount) -> None:
        if self._claim.batch:
            batch = await tx.batch(self._claim.batch.name)
            batch.spent_usd = round(batch.spent_usd + amount.usd, 12)
            batch.spent_tokens += amount.tokens


class Reservation:
    """What one turn has set aside. That is for one call at most, since its calls come one after another."""

    def __init__(self, budget: Budget, agent_id: str) -> None:
        self.held: Amount | None = None
        self._budget = budget
        self._agent_id = agent_id

    async def reserve(self, endpoint: Endpoint, request: ModelRequest) -> ModelRequest:
        if not self._budget.is_capped:
            return request
        request = pricing.bounded(endpoint, request)
        read, written = pricing.most_tokens(request)
        amount = Amount(round(pricing.price_of(endpoint, read, written) or 0, 12), read + written)
        await self._budget.reserve(amount, self._agent_id)
        self.held = amount
        return request

    def release(self, *, may_be_billed: bool = True) -> None:
        """End the reservation. Unless a reply has settled it, one that may be billed stays counted."""
        if self.held is not None:
            self._budget.end_reservation(None if may_be_billed else self.held)
            self.held = None
