"""Caps that hold: before each call its greatest cost is set aside, durably, and its reply settles that.

With room to spare, that is the cost of the longest reply that the model can write, and the request is left alone.
Nearer the cap the request gets a `max_tokens`. A reply that this cuts short is not used, so a cap never changes one.
"""

from collections.abc import Awaitable, Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from roundtable.domain.runs import Usage
from roundtable.models import pricing
from roundtable.models.batch_api import PRICE_SHARE
from roundtable.models.protocol import BilledError, ModelError, ModelRequest, Reply
from roundtable.models.registry import Endpoint
from roundtable.runtime import deferred_calls, questions, spending
from roundtable.runtime.amounts import Amount, OpenReservations
from roundtable.runtime.execution.closed_pauses import ClosedPauses
from roundtable.runtime.execution.table_cap import TableCap
from roundtable.runtime.leases import Claim
from roundtable.runtime.services import Services
from roundtable.runtime.spending import Bid, OpenCall
from roundtable.workflow.state import BUDGET
from roundtable.workflow.turns import PausedError, StepFailedError
from roundtable_store.transaction import RunHead, Transaction

# The limits that a reply may be given. Calls wait for each other rather than go below the third.
_REPLY_LIMITS = (65_536, 32_768, 16_384, 8_192, 4_096)
_AMPLE_REPLY_TOKENS = _REPLY_LIMITS[2]
# A call takes more than that only if the cap has room for this many like it, so that it does not crowd others out.
_ROOM_FOR_CALLS = 8
# Thousands of deferred calls hold their share at once, so theirs follow from the longest reply on record.
_DEFERRED_REPLY_LIMITS = (*_REPLY_LIMITS, 2_048, 1_024, 512, 256)
_TIMES_THE_LONGEST = 4


class _Shortfall(NamedTuple):
    account: str
    cap: str
    limit: float
    # Whether deferred calls hold some of it, which their results will give back.
    is_held: bool = False


class Budget:
    """A claimed run's caps, and its batch's."""

    def __init__(
        self,
        services: Services,
        claim: Claim,
        closed: ClosedPauses,
        max_cost_usd: float | None,
        max_total_tokens: int | None,
    ) -> None:
        self._store = services.store
        self._writer = services.store.writer
        self._claim = claim
        self._closed = closed
        tokens = closed.caps.get("max_total_tokens", max_total_tokens)
        self._caps = (closed.caps.get("max_cost_usd", max_cost_usd), None if tokens is None else int(tokens))
        self._open = {"run": OpenReservations()}
        self.batch = claim.batch.name if claim.batch else None
        if self.batch:
            self._open["batch"] = services.batches[self.batch].reservations
        batch_caps = (claim.batch.max_cost_usd, claim.batch.max_total_tokens) if claim.batch else ()
        self.is_capped = any(cap is not None for cap in (*self._caps, *batch_caps))
        self.has_cap_in_dollars = any(cap is not None for cap in (self._caps[0], *batch_caps[:1]))
        self._batch_has_cap = any(cap is not None for cap in batch_caps)
        self._table_cap: TableCap | None = None

    def under(self, cap: TableCap) -> "Budget":
        """The same caps, for calls that must keep a table's as well."""
        budget = copy(self)
        budget._table_cap = cap
        budget.is_capped = True
        budget.has_cap_in_dollars |= cap.max_cost_usd is not None
        return budget

    @property
    def deferred_calls_expected(self) -> int:
        """Among how many deferred calls the room under the cap is to be shared."""
        batch = self._claim.batch
        expected = batch.settings.get("calls_expected", 0) if batch and self._batch_has_cap else 0
        return max(_ROOM_FOR_CALLS, 2 * expected)

    def longest_reply(self, model: str, stage: str) -> int | None:
        return spending.longest_reply(self._claim.batch, model, stage) if self._claim.batch else None

    async def reserve(self, bids: Sequence[Bid], agent_id: str) -> Bid:
        """Set the first bid aside that fits. Raises `PausedError` at a cap, or `StepFailedError` if that stays."""
        if self._table_cap is None:
            return await self._reserve(bids, agent_id)
        bids = await self._table_cap.reserve(bids, agent_id)
        try:
            bid = await self._reserve(bids, agent_id)
        except BaseException:
            self._table_cap.release(bids[0].call, Amount())
            raise
        self._table_cap.replace(bids[0].call, bid.call)
        return bid

    async def _reserve(self, bids: Sequence[Bid], agent_id: str) -> Bid:
        attempt = self._claim.row.head.attempts
        if self._closed.declined_in_attempt == attempt:
            raise StepFailedError(BUDGET, "The cap was reached, and was not raised.")
        tried = [bid for bid in bids if not bid.is_last_resort]
        while True:
            settlements = {account: reservations.next_settlement for account, reservations in self._open.items()}
            found = await self._writer.write_owned(self._claim.lease, partial(self._set_aside, tried))
            if isinstance(found, Bid):
                break
            # Calls in flight nearly always cost less than they reserved, so see how they end before parking.
            if settlements[found.account].is_set() or self._open[found.account].count:
                await settlements[found.account].wait()
            elif found.is_held:
                raise deferred_calls.wait_for_room()
            elif len(tried) < len(bids):
                tried = list(bids)
            else:
                key = f"budget/{found.account}/{found.cap}/{self._closed.budget_pauses + 1}"
                raise PausedError([questions.budget(key, agent_id, attempt, found.account, found.cap, found.limit)])
        for reservations in self._open.values():
            reservations.add(bids[-1].needs)
        return found

    def post(self, change: Callable[..., Awaitable[object]], **arguments: object) -> None:
        self._writer.post(self._claim.lease, partial(change, **arguments))

    def note_recorded(self, deferred_ids: Sequence[str]) -> None:
        """Say that the journal now has the reply that these stored calls led to."""
        if self._table_cap:
            self._table_cap.forget_stored(deferred_ids)

    def end_reservation(self, call: OpenCall, unrecorded: Amount) -> None:
        if self._table_cap:
            self._table_cap.release(call, unrecorded)
        for reservations in self._open.values():
            reservations.settle()

    async def _set_aside(self, bids: Sequence[Bid], tx: Transaction, run: RunHead) -> Bid | _Shortfall:
        accounts = {"run": (spending.spent_by(run), *self._caps)}
        if self.batch:
            batch = await tx.batch(self.batch)
            accounts["batch"] = (
                Amount(batch.spent_usd, batch.spent_tokens),
                batch.max_cost_usd,
                batch.max_total_tokens,
            )
        for bid in bids:
            shortfalls = [
                _Shortfall(account, *over)
                for account, (spent, usd, tokens) in accounts.items()
                if (over := (spent + bid.needs).over(usd, tokens))
            ]
            if not shortfalls:
                await spending.open_call(tx, run, bid.call)
                return bid
        shortfall = shortfalls[0]
        batch_name = self.batch if shortfall.account == "batch" else None
        is_held = run.awaited_calls > 0 or await deferred_calls.others_are_awaited(self._store, tx, batch_name)
        return shortfall._replace(is_held=is_held)


class Reservation:
    """What one turn has set aside. That is for one call at most, since its calls come one after another."""

    def __init__(self, budget: Budget, agent_id: str) -> None:
        self.call: OpenCall | None = None
        self._budget = budget
        self._agent_id = agent_id
        # The limit that the cap put on the last reply, if it put one.
        self._limit: int | None = None
        # A limit that has cut a reply short, and whether the server has refused a large one.
        self._too_low = 0
        self._must_be_small = False
        # The stored calls that led to the reply, and whether their collector has charged it.
        self.deferred_ids: list[str] = []
        self.is_paid = False

    @property
    def bound(self) -> tuple[int | None, int, bool]:
        """What it knows of the limit on replies. A deferred call keeps this for the run's next claim."""
        return self._limit, self._too_low, self._must_be_small

    @bound.setter
    def bound(self, bound: tuple[int | None, int, bool]) -> None:
        self._limit, self._too_low, self._must_be_small = bound

    async def reserve(self, endpoint: Endpoint, request: ModelRequest) -> ModelRequest:
        budget = self._budget
        if not budget.is_capped:
            if budget.batch:  # Only so that a crash shows it as lost, which is worth no wait for the disk.
                self.call = OpenCall(budget.batch, endpoint.name, 0, 0)
                budget.post(spending.open_call, call=self.call)
            return request
        return await self._reserve(self._bids, endpoint, request)

    async def reserve_deferred(self, endpoint: Endpoint, request: ModelRequest) -> ModelRequest:
        """Like `reserve`, at half the price. The caller passes what is set aside on to the stored call."""
        if self._budget.is_capped:
            return await self._reserve(self._deferred_bids, endpoint, request)
        self._limit = None
        return request

    def should_repeat(self, outcome: Reply | ModelError) -> bool:
        if self._limit is None:
            return False
        if isinstance(outcome, Reply):
            self._too_low = self._limit if outcome.cut_off else 0
            return outcome.cut_off and not self._must_be_small
        # A server with a small context refuses a limit that it could never reach.
        is_refusal = outcome.code in ("model_error", "context_overflow") and not outcome.retryable
        repeat = is_refusal and not isinstance(outcome, BilledError) and self._limit > _REPLY_LIMITS[-1]
        self._must_be_small |= repeat
        return repeat

    def release(self, billed: Usage | None) -> None:
        """End it without a journal entry: the call failed with this usage, or with None its outcome is unknown."""
        if billed is None:
            if self.call:
                self._budget.post(spending.lose, call=self.call)
        elif self.call or billed.model_calls:
            self._budget.post(spending.charge, call=self.call, usage=billed.model_copy(update={"model_calls": 0}))
        self._end(None if billed is None else Amount.of(billed))

    def settled(self) -> None:
        """End it, now that its reply is in the journal, or a stored deferred call holds what it had set aside."""
        if self.is_paid:
            self._budget.note_recorded(self.deferred_ids)
        self._end(None if self.call and self.call.is_unsent else Amount())

    def _end(self, unrecorded: Amount | None) -> None:
        """`unrecorded` is what the call counts for outside the journal. None is all that it had set aside."""
        if self.call and self._budget.is_capped:
            self._budget.end_reservation(self.call, self.call.amount if unrecorded is None else unrecorded)
        self.call = None
        self.is_paid = False

    async def _reserve(
        self, bids: Callable[[Endpoint, ModelRequest, int], list[Bid]], endpoint: Endpoint, request: ModelRequest
    ) -> ModelRequest:
        longest = pricing.reply_limit(endpoint, request)
        bid = await self._budget.reserve(bids(endpoint, request, longest), self._agent_id)
        self.call = bid.call
        self._limit = bid.reply_tokens if bid.reply_tokens < longest else None
        return replace(request, settings={**request.settings, "max_tokens": self._limit}) if self._limit else request

    def _deferred_bids(self, endpoint: Endpoint, request: ModelRequest, longest: int) -> list[Bid]:
        """The same for a deferred call. It takes more than is ample only if the cap has that for all the others too."""
        budget = self._budget
        read = pricing.prompt_limit(endpoint, request)
        on_record = budget.longest_reply(endpoint.name, request.stage)
        wanted = _AMPLE_REPLY_TOKENS if on_record is None else on_record * _TIMES_THE_LONGEST
        wanted = max(wanted, self._too_low * _TIMES_THE_LONGEST)
        limits = [longest]
        if "max_tokens" not in request.settings:
            least = min(wanted, _REPLY_LIMITS[-1])
            limits += [limit for limit in _DEFERRED_REPLY_LIMITS if self._too_low < limit < longest and limit >= least]
        if self._must_be_small:
            limits = [_REPLY_LIMITS[-1]]
        ample = min((limit for limit in limits if limit >= wanted), default=limits[0])
        bids = []
        for limit in limits:
            usd = round((pricing.greatest_cost(endpoint, read, limit) or 0) * PRICE_SHARE, 12)
            call = OpenCall(budget.batch, endpoint.name, usd, read + limit, is_unsent=True)
            needs = call.amount * (budget.deferred_calls_expected if limit > ample else 1)
            bids.append(Bid(limit, call, needs, limit < ample))
        return bids

    def _bids(self, endpoint: Endpoint, request: ModelRequest, longest: int) -> list[Bid]:
        """The ways to make the call, best first. A `max_tokens` that the table sets is never lowered."""
        read = pricing.prompt_limit(endpoint, request)
        limits = [longest]
        if "max_tokens" not in request.settings:
            limits += [limit for limit in _REPLY_LIMITS if self._too_low < limit < longest]
        bids: list[Bid] = []
        for limit in limits[-1:] if self._must_be_small else limits:
            usd = round(pricing.greatest_cost(endpoint, read, limit) or 0, 12)
            call = OpenCall(self._budget.batch, endpoint.name, usd, read + limit)
            is_spare = _AMPLE_REPLY_TOKENS < limit != limits[-1] and not self._too_low
            is_last_resort = bool(bids) and (limit < _AMPLE_REPLY_TOKENS or bool(self._too_low))
            bids.append(Bid(limit, call, call.amount * (_ROOM_FOR_CALLS if is_spare else 1), is_last_resort))
        return bids
