"""Caps that hold: before each call its greatest cost is set aside, durably, and its reply settles that.

A reservation that is never settled, because of a crash or a timeout, stays counted as spent.
"""

from dataclasses import dataclass

from roundtable.models import pricing
from roundtable.models.protocol import ModelRequest
from roundtable.models.roster import Endpoint
from roundtable.runtime import questions
from roundtable.runtime.closed import Closed
from roundtable.runtime.ledger import Amount, Ledger
from roundtable.runtime.ownership import Claim
from roundtable.runtime.services import Services
from roundtable.workflow.state import BUDGET
from roundtable.workflow.turns import PausedError, StepFailedError
from roundtable_store.transaction import RunHead, Transaction


@dataclass(frozen=True, slots=True)
class _Shortfall:
    account: str
    cap: str
    limit: float


class Budget:
    """A claimed run's caps, and its batch's."""

    def __init__(self, services: Services, claim: Claim, closed: Closed, caps: dict[str, float | None]) -> None:
        self._writer, self._claim, self._closed = services.store.writer, claim, closed
        caps = caps | closed.caps
        tokens = caps.get("max_total_tokens")
        self._caps = caps.get("max_cost_usd"), None if tokens is None else int(tokens)
        self._ledgers = {"run": Ledger()}
        if claim.batch:
            self._ledgers["batch"] = services.batches[claim.batch.name].ledger
        batch_caps = (claim.batch.max_cost_usd, claim.batch.max_total_tokens) if claim.batch else ()
        self.is_capped = any(cap is not None for cap in (*self._caps, *batch_caps))

    async def reserve(self, amount: Amount, agent_id: str) -> None:
        """Raises `PausedError` at a cap, or `StepFailedError` if the person has declined to raise it."""
        if self._closed.declined_in_attempt == self._claim.row.head.attempts:
            raise StepFailedError(BUDGET, "The cap was reached, and was not raised.")
        while True:
            settlements = {account: ledger.next_settlement for account, ledger in self._ledgers.items()}
            short = await self._writer.write_owned(self._claim.lease, lambda tx, run: self._set_aside(tx, run, amount))
            if short is None:
                break
            # Calls in flight nearly always cost less than they reserved, so see how they end before parking.
            if not (settlements[short.account].is_set() or self._ledgers[short.account].in_flight):
                key = f"budget/{short.account}/{short.cap}/{self._closed.budget_pauses + 1}"
                attempt = self._claim.row.head.attempts
                raise PausedError([questions.budget(key, agent_id, attempt, short.account, short.cap, short.limit)])
            await settlements[short.account].wait()
        for ledger in self._ledgers.values():
            ledger.hold(amount)

    async def charge(self, tx: Transaction, run: RunHead, held: Amount, used: Amount) -> None:
        """In a write: what was held becomes what was used."""
        batch = await tx.batch(self._claim.batch.name) if self._claim.batch else None
        run.held_usd, run.held_tokens = round(run.held_usd - held.usd, 12), run.held_tokens - held.tokens
        if batch:
            batch.spent_usd = round(batch.spent_usd + used.usd - held.usd, 12)
            batch.spent_tokens += used.tokens - held.tokens

    def give_back(self, amount: Amount) -> None:
        self._writer.post(self._claim.lease, lambda tx, run: self.charge(tx, run, amount, Amount()))

    def close_hold(self) -> None:
        for ledger in self._ledgers.values():
            ledger.settle()

    async def _set_aside(self, tx: Transaction, run: RunHead, amount: Amount) -> _Shortfall | None:
        spent = Amount((run.cost_usd or 0) + run.held_usd, run.input_tokens + run.output_tokens + run.held_tokens)
        if over := (spent + amount).over(*self._caps):
            return _Shortfall("run", *over)
        if self._claim.batch:
            batch = await tx.batch(self._claim.batch.name)
            if over := (Amount(batch.spent_usd, batch.spent_tokens) + amount).over(
                batch.max_cost_usd, batch.max_total_tokens
            ):
                return _Shortfall("batch", *over)
        await self.charge(tx, run, amount * -1, Amount())
        return None


class Purse:
    """One turn's reservation. It has one at most, since its calls come one after another."""

    def __init__(self, budget: Budget, agent_id: str) -> None:
        self.held: Amount | None = None
        self._budget, self._agent_id = budget, agent_id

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
            if not may_be_billed:
                self._budget.give_back(self.held)
            self.held = None
            self._budget.close_hold()
