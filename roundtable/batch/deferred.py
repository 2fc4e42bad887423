"""The rows of a batch whose calls are deferred. They move together, and one that waits for a provider has no task."""

import math
from collections.abc import Iterable

from roundtable.batch.items import BatchItem
from roundtable.batch.jobs import CERTAIN_FAULTS, LIKELY_FAULTS, OUT_OF_PATIENCE, Job
from roundtable.batch.plan import Plan
from roundtable.domain.batches import WAITING_FOR_BATCH
from roundtable.domain.flow import Flow
from roundtable.domain.text import counted
from roundtable.runtime import deferred_batches
from roundtable.runtime.amounts import Amount
from roundtable.runtime.batches import Account
from roundtable.runtime.deferred_batches import Awaited, Costs
from roundtable.runtime.engine import Engine
from roundtable.runtime.table.resolve import resolve

# So many rows are launched or claimed at once, so that they share commits. `concurrency` still limits their steps.
_ROWS_AT_ONCE = 64
_MARGIN = 1.25
# The first calls on record are a manager's, which are the cheapest.
_MARGIN_BEFORE_A_ROW = 4

# A guess, since a flow's calls show only as it runs: about those of one table.
_CALLS_OF_A_FLOW = 8


def calls_expected(plan: Plan) -> int:
    """About how many calls the batch makes. A cap's room is shared among so many."""
    return len(plan.selected) * _calls_of_a_row(plan)


class DeferredRows:
    """Knows which rows wait, and how many more a cap lets begin, so that those that have begun can finish."""

    def __init__(self, engine: Engine, plan: Plan, jobs: Iterable[tuple[BatchItem, Job]]) -> None:
        # By the id of the row's run.
        self.waiting: dict[str, BatchItem] = {}
        self.blocked_reason: str | None = None
        # Whether a provider has calls, and nothing is amiss with it.
        self.is_with_provider = False
        self._engine = engine
        self._store = engine.services.store
        self._plan = plan
        self._begun = {item for item, job in jobs if job is Job.GO_ON}
        self._launches_left = 0.0 if _has_cap(plan.account) else math.inf
        self._largest_hold = Amount()
        self._row_cost: Amount | None = None

    @property
    def needs_first_look(self) -> bool:
        return self._row_cost is None and not self._launches_left

    async def prepare(self) -> None:
        """Let the rows try again whatever stopped an earlier invocation: a key, a quota or a cap may have changed."""
        faults = (*CERTAIN_FAULTS, *LIKELY_FAULTS, OUT_OF_PATIENCE)
        await deferred_batches.start_afresh(self._store, self._plan.name, faults)

    def has_room(self, job: Job, in_flight: int) -> bool:
        """One row at a time always may begin: it goes as far as the cap lets it, and parks."""
        may_begin = job is Job.GO_ON or self._launches_left >= 1 or not self._begun
        return may_begin and in_flight < max(_ROWS_AT_ONCE, self._plan.request.concurrency)

    def began(self, item: BatchItem) -> None:
        if item not in self._begun:
            self._begun.add(item)
            self._launches_left = max(0, self._launches_left - 1)

    def ended(self, item: BatchItem) -> None:
        self._begun.discard(item)

    async def look(self, account: Account) -> list[BatchItem]:
        """Read what the rows wait for. Returns those that wait no longer."""
        plan = self._plan
        run_ids = list(self.waiting)
        awaited = await deferred_batches.awaited_by(self._store, plan.name, wake_others=bool(run_ids))
        if awaited and plan.drives:
            self._engine.driver.collecting.start()
        due = await deferred_batches.runs_to_take_up(self._store, run_ids, drives=plan.drives)
        self.blocked_reason = _reason(awaited)
        self.is_with_provider = any(one.sent for one in awaited) and not any(one.problem for one in awaited)
        if self._begun and not self.blocked_reason:
            self.blocked_reason = await deferred_batches.other_reason(self._store, plan.name)
        if _has_cap(account):
            self._count_launches(account, await deferred_batches.costs_of(self._store, plan.name))
        return [item for one in run_ids if one in due and (item := self.waiting.pop(one, None))]

    def _count_launches(self, account: Account, costs: Costs) -> None:
        self._largest_hold = self._largest_hold.at_least(costs.usual_hold)
        self._row_cost = row = self._expected_cost(costs) or self._row_cost
        if row is None:
            return
        needed = costs.settled + self._largest_hold
        for item in self._begun:
            used = item.run.usage.amount if item.run else Amount()
            needed += (row - used).at_least(row * (1 - 1 / _MARGIN))
        caps = ((account.max_cost_usd, needed.usd, row.usd), (account.max_total_tokens, needed.tokens, row.tokens))
        fits = [(cap - taken) / each for cap, taken, each in caps if cap is not None and each]
        self._launches_left = max(0, min(fits, default=math.inf))

    def _expected_cost(self, costs: Costs) -> Amount | None:
        """What a row is taken to cost: by the finished ones, else by the calls on record or set aside."""
        runs = [item.run for item in self._plan.items if item.run and item.run.status == "succeeded"]
        if runs:
            return sum((run.usage.amount for run in runs), Amount()) * (_MARGIN / len(runs))
        call = (costs.dearest_recorded * _MARGIN_BEFORE_A_ROW).at_least(costs.hold_without_record)
        return call * _calls_of_a_row(self._plan) if call.tokens else None


def _calls_of_a_row(plan: Plan) -> int:
    """The manager, the chair and up to two rounds, at each table."""
    if isinstance(plan.table, Flow):
        return _CALLS_OF_A_FLOW
    return sum(len(at.table.seats) * min(at.table.max_rounds, 2) + 2 for at in resolve(plan.table, plan.model).all())


def _has_cap(account: Account) -> bool:
    return (account.max_cost_usd, account.max_total_tokens) != (None, None)


def _reason(awaited: list[Awaited]) -> str | None:
    """What to tell the user. Until a provider has something, it would be too early to leave."""
    if problem := next((one.problem for one in awaited if one.problem), None):
        return f"Trying the provider's batch API again. {problem}"
    if not (sent := [f"{counted(one.sent, 'call')} to {one.model}" for one in awaited if one.sent]):
        return None
    unsent = sum(one.calls - one.sent for one in awaited)
    return f"{WAITING_FOR_BATCH}: {', '.join(sent)}{f', with {unsent:,} more to send' if unsent else ''}."
