"""A table's own caps within a flow. What it has spent follows from its part of the journal."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from roundtable.runtime import deferred_calls, entries, questions
from roundtable.runtime.amounts import Amount, OpenReservations
from roundtable.runtime.deferred_calls import Outcome
from roundtable.runtime.execution.closed_pauses import ClosedPauses
from roundtable.runtime.leases import Claim
from roundtable.runtime.spending import Bid, OpenCall
from roundtable.workflow.state import BUDGET
from roundtable.workflow.turns import PausedError, StepFailedError
from roundtable_store.deferred import CallRow
from roundtable_store.journal import Entry


class TableCap:
    """`step` is the key of the flow's call, and `recorded` and `deferred` are its entries and stored calls."""

    def __init__(
        self,
        step: str,
        prefix: str,
        caps: Mapping[str, float | None],
        closed: ClosedPauses,
        claim: Claim,
        recorded: Callable[[], Iterable[Entry]],
        deferred: Sequence[CallRow],
    ) -> None:
        caps = {**caps, **closed.table_caps.get(step, {})}
        tokens = caps["max_total_tokens"]
        self.max_cost_usd = caps["max_cost_usd"]
        self._max_total_tokens = None if tokens is None else int(tokens)
        self._step = step
        self._prefix = prefix
        self._closed = closed
        self._attempt = claim.row.head.attempts
        self._recorded = recorded
        self._open = OpenReservations()
        # What calls in flight have set aside, and what calls of this claim have used without leaving an entry.
        self._unrecorded = Amount()
        # The stored calls that the journal does not have yet, by id.
        self._stored = {call.id: _amount_of(call) for call in deferred}
        self._has_deferred = any(call.outcome is None for call in deferred)

    async def reserve(self, bids: Sequence[Bid], agent_id: str) -> list[Bid]:
        """The bids that fit, with the first set aside. Raises `PausedError`, or `StepFailedError` if the cap stays."""
        if (self._step, self._attempt) in self._closed.declined_tables:
            raise StepFailedError(BUDGET, "The table's cap was reached, and was not raised.")
        while True:
            recorded = (Amount.of(entries.usage_of(entry)) for entry in self._recorded())
            spent = sum([*recorded, *self._stored.values()], self._unrecorded)
            fitting = [bid for bid in bids if not self._exceeded_by(spent + bid.needs)]
            if fitting and not (fitting[0].is_last_resort and self._open.count):
                self._open.add(fitting[0].needs)
                self._unrecorded += fitting[0].call.amount
                return [fitting[0]._replace(is_last_resort=False), *fitting[1:]]
            if self._open.count:
                await self._open.next_settlement.wait()
            elif self._has_deferred:
                raise deferred_calls.wait_for_room()
            elif exceeded := self._exceeded_by(spent + bids[-1].needs):
                raise PausedError([self._question(agent_id, *exceeded)])

    def replace(self, held: OpenCall, smaller: OpenCall) -> None:
        """Hold less for a call, since the run's cap had no room for more."""
        self._unrecorded += smaller.amount - held.amount

    def release(self, call: OpenCall, unrecorded: Amount) -> None:
        """End a reservation. `unrecorded` is what stays counted, though the journal will not show it."""
        self._has_deferred |= call.is_unsent and unrecorded == call.amount
        self._unrecorded += unrecorded - call.amount
        self._open.settle()

    def forget_stored(self, call_ids: Iterable[str]) -> None:
        for call_id in call_ids:
            self._stored.pop(call_id, None)

    def _exceeded_by(self, amount: Amount) -> tuple[str, float] | None:
        return amount.over(self.max_cost_usd, self._max_total_tokens)

    def _question(self, agent_id: str, cap: str, limit: float) -> questions.Question:
        key = f"{self._prefix}budget/{cap}/{self._closed.budget_pauses + 1}"
        asked = questions.budget(key, agent_id, self._attempt, "table", cap, limit)
        # Callers know the caps of a run and of a batch, and a table's is what it would have as a run of its own.
        return asked | {"cap": "run", "step": self._step}


def _amount_of(call: CallRow) -> Amount:
    if call.outcome is None:
        return Amount(call.held_usd, call.held_tokens)
    return Amount.of(Outcome.load(call.outcome).usage)
