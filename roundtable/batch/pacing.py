"""When a batch may start another row: while its cap lets the rows in flight finish, and no fault stops it."""

import math
import time

from roundtable.batch.items import RowUsage, RunSummary
from roundtable.batch.jobs import CERTAIN_FAULTS, LIKELY_FAULTS, OUT_OF_PATIENCE, Job
from roundtable.domain.runs import RunError
from roundtable.runtime.amounts import Amount, OpenReservations
from roundtable.runtime.batches import Account
from roundtable.workflow.state import BUDGET

LIKELY_FAULTS_IN_A_ROW = 5
# Any one error, this many times before a row has got anywhere, is no accident either.
EQUAL_FAILURES_AT_THE_START = 20
_MARGIN = 1.25


class Pacer:
    def __init__(
        self, account: Account, reservations: OpenReservations, concurrency: int, patience: float, *, drives: bool
    ) -> None:
        self.stopped: RunError | None = None
        self._concurrency = concurrency
        self._patience = patience
        self._succeeded_at = -math.inf
        # While all goes well a few more rows stand ready, so that no model waits for a launch to reach the disk.
        # Only this process makes them wait their turn: a worker would start them at once.
        self._spare = concurrency // 2 if drives else 0
        self._caps = account.max_cost_usd, account.max_total_tokens
        self._spent = account.spent - account.lost
        self.lost = account.lost
        self._reservations = reservations
        self._highest_cost: Amount | None = None
        self._finished = self._streak = 0
        self._last_fault: str | None = None

    def has_room(self, in_flight: int) -> bool:
        """Whether another row may start. One at a time always may: it goes as far as the cap lets it, and parks."""
        if self._caps == (None, None):
            is_healthy = self._highest_cost is not None and not self._streak
            return in_flight < self._concurrency + (self._spare if is_healthy else 0)
        if not in_flight or in_flight >= self._concurrency:
            return not in_flight
        if not (self._reservations.largest.tokens or self._finished):
            return False  # No call has shown yet how much one sets aside. A worker's elsewhere never will.
        if self._highest_cost is None:
            return in_flight <= self._finished  # Until a row has shown what one costs, speed up slowly.
        needed = self._highest_cost * (_MARGIN * (in_flight + 1)) + self._reservations.largest
        return not (self._spent + self.lost + needed).over(*self._caps)

    def learn(self, run: RunSummary) -> None:
        if run.status == "succeeded":
            self._highest_cost = run.usage.amount.at_least(self._highest_cost or Amount())

    def stop_at_cap(self, run: RunSummary) -> None:
        if any(pause.cap == "batch" for pause in run.pauses):
            self.stopped = self.stopped or RunError(
                code=BUDGET, message="The batch reached its cap. A higher one goes on from here."
            )

    def allows(self, job: Job) -> bool:
        """At the cap, rows that have begun may still spend what is left."""
        return not self.stopped or (self.stopped.code == BUDGET and job is Job.GO_ON)

    def finished(self, run: RunSummary, before: RowUsage) -> None:
        """Take in a row that waits or has ended."""
        self._spent += run.usage.amount - before.amount
        self._finished += 1
        if run.status == "succeeded":
            self._succeeded_at = time.monotonic()
        self.learn(run)
        self.stop_at_cap(run)
        fault = run.error and (run.error.code if run.error.code in LIKELY_FAULTS else run.error.message)
        self._streak = self._streak + 1 if fault and fault == self._last_fault else bool(fault)
        self._last_fault = fault or None
        if run.error and self._fails_every_row(run.error.code):
            self.stopped = run.error

    def _fails_every_row(self, code: str) -> bool:
        if code == OUT_OF_PATIENCE:  # If other rows got through while it waited, the fault is its own.
            return time.monotonic() - self._succeeded_at > self._patience
        if code in LIKELY_FAULTS:
            return self._streak >= LIKELY_FAULTS_IN_A_ROW
        from_the_start = self._streak == self._finished and self._highest_cost is None
        return code in CERTAIN_FAULTS or (from_the_start and self._streak >= EQUAL_FAILURES_AT_THE_START)
