"""Working on a claimed run: take its steps, save the state after each, and record how it stops."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext
from typing import Any

from roundtable.domain.errors import RoundtableError
from roundtable.domain.runs import Result
from roundtable.domain.text import clean_text
from roundtable.runtime.casting import Cast
from roundtable.runtime.checkpoints import checkpoint_of, first_state, restore
from roundtable.runtime.collecting import counting_a_run
from roundtable.runtime.notes import take_notes
from roundtable.runtime.observing import Stretch, stretch_of
from roundtable.runtime.ownership import Claim
from roundtable.runtime.pauses import park
from roundtable.runtime.services import Services
from roundtable.runtime.stepping import Voice, take_steps
from roundtable.runtime.transitions import fail, move
from roundtable.runtime.turns.adapter import JournalledAdapter
from roundtable.runtime.turns.work import Work
from roundtable.telemetry.logs import logger
from roundtable.workflow.manager import is_undecided
from roundtable.workflow.state import WAITING_INPUT, RoundtableState
from roundtable.workflow.steps import wake
from roundtable.workflow.turns import StepFailedError
from roundtable_store import Store, StoreError
from roundtable_store.runs import RunRow
from roundtable_store.transaction import RunHead, Transaction
from roundtable_store.writer import RunChange

Ending = Callable[[Transaction, RunHead], None]


async def advance(services: Services, claim: Claim, cast: Cast) -> RunRow:
    """Work until the run waits or ends, and return it as it then is."""
    with counting_a_run(), stretch_of(claim) as stretch:
        return stretch.ended(await _advance(services, claim, cast, stretch))


async def _advance(services: Services, claim: Claim, cast: Cast, stretch: Stretch) -> RunRow:
    store, limit = services.store, cast.place.table.run_timeout_seconds
    work = await Work.load(services, claim, cast.place.table)
    state, voice = _state(work, cast), Voice()
    work.pinned_risks = state.capability_snapshot or {}

    async def save() -> None:
        await take_notes(work, state, new_too=True)
        work.record.checkpoint = checkpoint_of(state)
        store.writer.post(claim.lease, _saving(work, state, work.record.checkpoint, voice))

    try:
        async with _floor(services, claim), asyncio.timeout(limit and limit - claim.row.head.worked_seconds):
            await take_notes(work, state, new_too=is_undecided(state, work.record.journal))
            await take_steps(JournalledAdapter(work, cast, state), state, voice, between=save)
        ending = _ending(store, cast, state, voice.message)
    except (StoreError, RoundtableError):
        raise
    except Exception as error:
        failure = stretch.failure = _as_failure(error, claim, limit)
        # The step may have stopped halfway, so a resume starts from the state before it.
        state = _state(work, cast)
        state.try_again(failure.keys)
        give_up = services.retries.after_failure if services.retries and failure.passing else fail
        ending = lambda tx, run: give_up(store, tx, run, failure.code, failure.message)  # noqa: E731
    head = await store.writer.write_owned(claim.lease, _saving(work, state, checkpoint_of(state), voice, ending))
    return RunRow(head, claim.row.launch, work.record.journal.get(head.answer_key or ""))


@asynccontextmanager
async def _floor(services: Services, claim: Claim) -> AsyncIterator[None]:
    """A batch's run may have to wait for its turn, which is not working time."""
    async with services.batches[claim.batch.name].floor if claim.batch else nullcontext():
        claim.began = time.monotonic()
        yield


def _state(work: Work, cast: Cast) -> RoundtableState:
    if work.record.checkpoint is None:
        return opening_state(work, cast)
    state = restore(work.claim.row, work.record.checkpoint)
    wake(state, work.record.closed.clarifications)
    return state


def opening_state(work: Work, cast: Cast) -> RoundtableState:
    row, record, options = work.claim.row, work.record, work.options
    lost = ["The original run is gone, so this fork paid for everything."] if options.fork and not work.heritage else []
    return first_state(
        row,
        cast.place,
        row.launch.task,
        force_panel=options.force_panel,
        follows_direct=record.history.direct_run_id,
        kind=options.kind,
        has_code_program=cast.place.table.code is not None,
        has_material=bool(options.sources or options.workspace),
        expects_files=bool(options.expected_files),
        writes_files=options.needs.code or options.needs.expects_files,
        capability_snapshot=cast.risks() or None,
        thread_map=record.history.threads,
        warnings=[*work.sources.warnings, *record.history.warnings, *lost],
        attempts=options.fork.attempts if options.fork else {},
    )


def _saving(
    work: Work, state: RoundtableState, checkpoint: str, voice: Voice, ending: Ending | None = None
) -> RunChange[Any]:
    """A step's events are stored with its checkpoint, so repeating the step adds none."""
    stage, round_number, outputs = state.stage, state.round, voice.take_outputs()

    async def save(tx: Transaction, run: RunHead) -> RunHead | None:
        tx.save_checkpoint(run, checkpoint)
        run.stage, run.round = stage, round_number
        await work.claim.beat(tx, run)
        for output in outputs:
            work.services.store.events.add(tx, run, output["type"], output["data"], agent_id=output.get("agent_id"))
        if ending is None:
            run.setbacks = 0
            return None
        ending(tx, run)
        return run.copy()

    return save


def _ending(store: Store, cast: Cast, state: RoundtableState, message: dict[str, Any]) -> Ending:
    if state.stage == WAITING_INPUT:
        return lambda tx, run: park(store, tx, run, cast.place.table, message["questions"], state.paused_stage)
    result: Result = message["result"]

    def succeed(tx: Transaction, run: RunHead) -> None:
        move(tx, run, "succeeded")
        late = ["A note came too late for the panel to see it."] if run.notes > len(state.note_keys) else []
        # The answer's text is in the journal.
        run.result = result.model_dump(exclude={"answer"}) | {"warnings": [*result.warnings, *late]}
        run.answer_key = state.answer_key
        summary = {"verdict": result.verdict, "agreement": result.agreement, "stop_reason": result.stop_reason}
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
