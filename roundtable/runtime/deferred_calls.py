"""A deferred call as it is stored, and how its run waits for it.

A run stores the call and goes back to the queue. What a cap set aside stays held until the collector has the result,
which it charges at once. When the run's last awaited call has one, the run is due again and takes them all.
"""

import asyncio
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, fields
from typing import Any, NamedTuple

from roundtable.domain.batches import WAITING_FOR_BATCH
from roundtable.domain.runs import Usage
from roundtable.models.protocol import ModelError, Reply, ToolCall
from roundtable.runtime import spending
from roundtable.runtime.amounts import Amount
from roundtable.runtime.transitions import DEFERRED_WAITS, block, move
from roundtable.workflow.turns import PostponedError, StepFailedError
from roundtable_store import Store
from roundtable_store.deferred import CallRow
from roundtable_store.transaction import RunHead, Transaction

# The codes with which a step is postponed: for a call of its own, or until others' results make room under a cap.
FOR_RESULT = "deferred"
FOR_ROOM = "deferred_room"
_WAITING_FOR_ROOM = f"{WAITING_FOR_BATCH} of other rows, which holds what is left of the cap."
# A run is woken when it can go on. Its `retry_at` is only when it looks by itself.
_LOOK_AGAIN_SECONDS = 86_400.0


@dataclass(frozen=True, slots=True, kw_only=True)
class Terms:
    """How a call was made, which its collector and the run's next claim must know."""

    stage: str
    price: dict[str, Any] | None
    # It is tried again until it has failed more often than this, and for longer than this.
    max_retries: int
    patience_seconds: float
    has_schema: bool
    schema_was_refused: bool = False
    betas: list[str] = field(default_factory=list)
    # How often it was made again after a failure that was billed.
    repeats: int = 0
    # What the run's `Reservation` remembers.
    bound: tuple[int | None, int, bool]


class Outcome(NamedTuple):
    """How a call ended, and what that cost. A `ModelError` may say how the call is to be made again."""

    result: Reply | ModelError
    usage: Usage
    may_repeat: bool = False
    may_be_about_schema: bool = False

    def stored(self) -> str:
        result = self.result
        if isinstance(result, Reply):
            values = asdict(result)
            about = {"reply": {one.name: values[one.name] for one in fields(Reply)}}
        else:
            about = {"error": {"message": result.message, "code": result.code, "retryable": result.retryable}}
        return json.dumps([about, self.usage.model_dump(), self.may_repeat, self.may_be_about_schema])

    @classmethod
    def load(cls, text: str) -> "Outcome":
        about, usage, *flags = json.loads(text)
        if reply := about.get("reply"):
            calls = [ToolCall(**call) for call in reply["tool_calls"]]
            return cls(Reply(**reply | {"tool_calls": calls}), Usage(**usage))
        return cls(ModelError(**about["error"]), Usage(**usage), *flags)


def wait_for_result(model: str) -> PostponedError:
    return PostponedError(StepFailedError(FOR_RESULT, f"{WAITING_FOR_BATCH} for {model}."), _LOOK_AGAIN_SECONDS)


def wait_for_room() -> PostponedError:
    return PostponedError(StepFailedError(FOR_ROOM, _WAITING_FOR_ROOM), _LOOK_AGAIN_SECONDS / 2)


def is_waiting(run: RunHead) -> bool:
    return run.waits_for in DEFERRED_WAITS


async def add(store: Store, tx: Transaction, run: RunHead, call: CallRow, body: str) -> None:
    store.deferred.add(tx, call, body)
    run.awaited_calls += 1
    await spending.hold(tx, run, call.batch, _held_by(call))


async def end(tx: Transaction, run: RunHead, call: CallRow) -> None:
    """Give back what an awaited call held, and wake its run if that waits for no other."""
    await spending.hold(tx, run, call.batch, _held_by(call) * -1)
    run.awaited_calls -= 1
    if not run.awaited_calls:
        _wake(tx, run)


async def queue_until_ready(
    store: Store, tx: Transaction, run: RunHead, batch: str | None, why: StepFailedError
) -> None:
    """Hand a run back. It costs no attempt and no patience, and is due at once if its results came meanwhile."""
    move(tx, run, "queued")
    if run.awaited_calls:
        block(run, why.message if why.code == FOR_RESULT else f"{WAITING_FOR_BATCH}.", "results")
        store.events.add(tx, run, "run.deferred", {"calls": run.awaited_calls, "message": run.blocked_reason})
    elif why.code == FOR_ROOM and await others_are_awaited(store, tx, batch):
        block(run, _WAITING_FOR_ROOM, "room")
    else:
        return
    run.retry_at = tx.now + _LOOK_AGAIN_SECONDS


async def others_are_awaited(store: Store, tx: Transaction, batch: str | None) -> bool:
    if batch is None:
        return False
    await tx.batch(batch)  # Whoever ends a call takes this lock too, so one of the two sees the other.
    return await store.deferred.any_awaited(tx, batch)


async def wake_those_without_room(store: Store, batches: Iterable[str]) -> None:
    async def change(tx: Transaction, run: RunHead) -> None:
        _wake(tx, run)

    for batch in batches:
        run_pks = await store.deferred.runs_waiting_for(batch, "room")
        for start in range(0, len(run_pks), 500):
            await asyncio.gather(*(store.writer.write_run(pk, change) for pk in run_pks[start : start + 500]))


async def withdraw(store: Store, tx: Transaction, run: RunHead) -> None:
    """Drop a cancelled run's calls. Those that a provider has stay, since it may bill them."""
    for call in await store.deferred.within(tx, run.pk):
        if call.submission is None:
            store.deferred.remove(tx, call.id)
            if call.collector:
                await end(tx, run, call)


def _held_by(call: CallRow) -> Amount:
    return Amount(call.held_usd, call.held_tokens)


def _wake(tx: Transaction, run: RunHead) -> None:
    if is_waiting(run):
        move(tx, run, "queued")
