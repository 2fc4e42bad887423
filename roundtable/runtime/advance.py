"""The only loop: run an executor, save the state, and repeat until the run waits or ends."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from roundtable.domain.errors import RoundtableError
from roundtable.domain.runs import Result
from roundtable.domain.text import clean_text
from roundtable.runtime.adapter import JournalledAdapter
from roundtable.runtime.casting import Cast
from roundtable.runtime.ownership import Claim
from roundtable.runtime.pauses import park
from roundtable.runtime.record import Record, checkpoint_of, first_state, load_record, restore
from roundtable.runtime.services import Services
from roundtable.runtime.snapshots import Snapshot
from roundtable.runtime.transitions import fail, move
from roundtable.workflow.state import DONE, WAITING_INPUT, RoundtableState
from roundtable.workflow.steps import EXECUTORS, wake
from roundtable.workflow.turns import StepFailedError
from roundtable_store import Store, StoreError
from roundtable_store.runs import RunRow
from roundtable_store.transaction import RunHead, Transaction
from roundtable_store.writer import RunChange

logger = logging.getLogger("roundtable")

Ending = Callable[[Transaction, RunHead], None]


@dataclass(slots=True)
class _Step:
    """The context of one step. Its events are stored with its checkpoint, so repeating it adds none."""

    outputs: list[dict[str, Any]] = field(default_factory=list)
    message: dict[str, Any] = field(default_factory=dict)

    async def send_message(self, message: dict[str, Any]) -> None:
        self.message = message

    async def yield_output(self, output: dict[str, Any]) -> None:
        self.outputs.append(output)


async def advance(services: Services, claim: Claim, snapshot: Snapshot, cast: Cast) -> RunRow:
    """Work on a claimed run until it waits or ends, and return it as it then is."""
    store, table = services.store, snapshot.table
    record = await load_record(store, claim)
    state = _state(claim, snapshot, record)
    adapter = JournalledAdapter(services, claim, snapshot, cast, record, state)
    limit, step = table.run_timeout_seconds, _Step()
    try:
        async with asyncio.timeout(limit and limit - claim.row.head.worked_seconds):
            while True:
                await EXECUTORS[state.stage](adapter, state).handle(state.task_text, step)
                if state.stage in (WAITING_INPUT, DONE):
                    break
                record.checkpoint = checkpoint_of(state)
                store.writer.post(claim.lease, _saving(store, claim, state, record.checkpoint, step))
                step = _Step()
        ending = _ending(store, snapshot, state, step.message)
    except (StoreError, RoundtableError):
        raise
    except Exception as error:
        failure = _as_failure(error, claim, limit)
        # The step may have stopped halfway, so a resume starts from the state before it.
        state = _state(claim, snapshot, record)
        state.try_again(failure.keys)
        ending = lambda tx, run: fail(store, tx, run, failure.code, failure.message)  # noqa: E731
    head = await store.writer.write_owned(
        claim.lease, _saving(store, claim, state, checkpoint_of(state), step, ending)
    )
    return RunRow(head, claim.row.launch, record.journal.get(head.answer_key or ""))


def _state(claim: Claim, snapshot: Snapshot, record: Record) -> RoundtableState:
    if record.checkpoint is None:
        return first_state(claim.row, snapshot.table, record.history)
    state = restore(claim.row, record.checkpoint)
    wake(state, record.clarifications)
    return state


def _saving(
    store: Store,
    claim: Claim,
    state: RoundtableState,
    checkpoint: str,
    step: _Step,
    ending: Ending | None = None,
) -> RunChange[Any]:
    stage, round_number = state.stage, state.round

    async def save(tx: Transaction, run: RunHead) -> RunHead | None:
        tx.save_checkpoint(run, checkpoint)
        run.stage, run.round = stage, round_number
        await claim.beat(tx, run)
        for output in step.outputs:
            store.events.add(tx, run, output["type"], output["data"], agent_id=output.get("agent_id"))
        if ending is None:
            return None
        ending(tx, run)
        return replace(run)

    return save


def _ending(store: Store, snapshot: Snapshot, state: RoundtableState, message: dict[str, Any]) -> Ending:
    if state.stage == WAITING_INPUT:
        return lambda tx, run: park(store, tx, run, snapshot.table, message["questions"])
    result: Result = message["result"]

    def succeed(tx: Transaction, run: RunHead) -> None:
        move(tx, run, "succeeded")
        # The answer's text is in the journal.
        run.result, run.answer_key = result.model_dump(exclude={"answer"}), state.answer_key
        summary = {
            "verdict": result.verdict,
            "agreement": result.agreement,
            "stop_reason": result.stop_reason,
        }
        store.events.add(tx, run, "run.succeeded", summary, key=state.answer_key)

    return succeed


def _as_failure(error: Exception, claim: Claim, limit: float | None) -> StepFailedError:
    if isinstance(error, StepFailedError):
        return error
    if isinstance(error, TimeoutError) and limit:
        return StepFailedError(
            "run_timeout", f"The run worked for longer than {limit:g} seconds (run_timeout_seconds)."
        )
    logger.error("Run %s hit an unexpected error", claim.row.head.id, exc_info=error)
    return StepFailedError("internal_error", clean_text(f"{type(error).__name__}: {error}"))
