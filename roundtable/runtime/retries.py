"""When a run is tried again, after an attempt at it has come to nothing."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from roundtable.domain import inputs
from roundtable.domain.errors import InvalidInputError
from roundtable.runtime.transitions import block, fail, move
from roundtable_store import Store
from roundtable_store.transaction import RunHead, Transaction

DELAYS = (5.0, 30.0, 120.0)
MAX_ATTEMPTS = 4
_NEWER_WORKER_SECONDS = 30.0
# A run that waits for a model looks again after a tenth of the time that it has waited, but within these bounds.
FIRST_WAIT_SECONDS = 0.5
_LONGEST_WAIT_SECONDS = 15.0


@dataclass(frozen=True, slots=True)
class RetryPolicy:
    """When to try a run again, and how often.

    `max_attempts` counts attempts in a row that finished no step. The last of the `delays` repeats.
    """

    delays: Sequence[float] = DELAYS
    max_attempts: int = MAX_ATTEMPTS

    def __post_init__(self) -> None:
        inputs.whole_number("max_attempts", self.max_attempts, 1, 1_000_000)
        if not isinstance(self.delays, list | tuple) or not self.delays:
            raise InvalidInputError("retry_delays must be a list of seconds. For no retries, set max_attempts to 1.")
        for delay in self.delays:
            inputs.seconds("Each of retry_delays", delay)

    def after_failure(self, store: Store, tx: Transaction, run: RunHead, code: str, message: str) -> None:
        if self._try_again(store, tx, run, code, message):
            delay = self.delays[min(run.setbacks, len(self.delays)) - 1]
            run.retry_at = tx.now + delay
            block(run, f"Waiting to try again. {message}", "retry")
            data = {"attempt": run.attempts, "delay_seconds": delay, "code": code, "message": message}
            store.events.add(tx, run, "run.retrying", data)

    def after_loss(self, store: Store, tx: Transaction, run: RunHead) -> None:
        """Free a run whose owner is dead or silent. Raising the token shuts that one out, should it wake."""
        run.token += 1
        message = "Its worker died or went silent, and it is out of attempts. Resume to try again."
        if self._try_again(store, tx, run, "worker_lost", message):
            store.events.add(tx, run, "run.recovered")

    def _try_again(self, store: Store, tx: Transaction, run: RunHead, code: str, message: str) -> bool:
        run.setbacks += 1
        if run.setbacks >= self.max_attempts:
            fail(store, tx, run, code, message)
            return False
        move(tx, run, "queued")
        run.attempts += 1
        return True


def wait_for_model(
    store: Store, tx: Transaction, run: RunHead, code: str, message: str, retry_after: float, patience: float
) -> None:
    """Queue a batch's run until its model may be back, which costs no attempt. Fail it once the patience is used up."""
    left = patience - run.waited_seconds
    if left <= 0:
        fail(store, tx, run, "model_unavailable", f"Gave up after waiting {patience:g} seconds for {message}")
        return
    least = min(max(FIRST_WAIT_SECONDS, run.waited_seconds / 10), _LONGEST_WAIT_SECONDS)
    delay = min(max(retry_after, least) * random.uniform(1, 1.1), left)
    move(tx, run, "queued")
    if not run.waited_seconds:
        data = {"attempt": run.attempts, "delay_seconds": round(delay, 3), "code": code, "message": message}
        store.events.add(tx, run, "run.retrying", data)
    run.waited_seconds = patience if delay == left else run.waited_seconds + delay
    run.retry_at = tx.now + delay
    block(run, f"Waiting for {message}", "model")


def leave_to_newer(tx: Transaction, run: RunHead, reason: str) -> None:
    """Queue a run that a newer release has worked on. That is no fault of the run, so it costs no attempt."""
    move(tx, run, "queued")
    block(run, reason)
    run.retry_at = tx.now + _NEWER_WORKER_SECONDS
