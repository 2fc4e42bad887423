"""A table's run: take the workflow's steps, and save the state after each, until it waits or is done."""

import json
from collections.abc import Mapping
from functools import partial
from typing import Any

from roundtable.domain import inputs
from roundtable.domain.errors import SETUP_FAULTS, InvalidInputError, StorageError
from roundtable.domain.table import outside_agent_of
from roundtable.runtime import entries
from roundtable.runtime.execution.context import Checkpoint, RunContext, RunLimits
from roundtable.runtime.execution.events import NewEvent
from roundtable.runtime.execution.program import ORIGINAL_GONE, Finished, ForkPoint, Waiting
from roundtable.runtime.queries import stored_events
from roundtable.runtime.requests import ForkRequest, RunOptions
from roundtable.runtime.services import Services
from roundtable.runtime.snapshots import Snapshot
from roundtable.runtime.table.absent_seats import first_missed_round, last_failures, outdated_turns
from roundtable.runtime.table.context import first_state
from roundtable.runtime.table.history import History, load_history
from roundtable.runtime.table.panel import check_calibrations
from roundtable.runtime.table.resolve import resolve
from roundtable.runtime.table.turns import JournalledAdapter
from roundtable.tools.registry import tool_names
from roundtable.workflow.manager import is_undecided
from roundtable.workflow.result import pointers_of
from roundtable.workflow.state import (
    DONE,
    MANAGER_DISPATCH,
    SEAT_ROUND,
    SYNTHESIS,
    VALIDATION,
    WAITING_INPUT,
    RoundtableState,
)
from roundtable.workflow.steps import StepOutput, take_interjection, take_step, wake
from roundtable.workflow.turns import StepFailedError
from roundtable_store import ParticipantRow
from roundtable_store.journal import Entry
from roundtable_store.runs import RunRow


class TableProgram:
    """The `Program` of one run of a table."""

    first_stage = MANAGER_DISPATCH

    def __init__(
        self, services: Services, snapshot: Snapshot, model: str, options: RunOptions, batch: str | None = None
    ) -> None:
        table = snapshot.table
        self.snapshot = snapshot
        self.limits = RunLimits.of(table, options)
        self._services = services
        self._options = options
        self._resolved = resolve(table, model, services.batches[batch].connections if batch else None)
        check_calibrations(self._resolved)

    async def run(self, context: RunContext) -> Waiting | Finished:
        history = await load_history(self._services.store, context.claim.row)
        state = self._state(context, history)
        context.pinned_risks = state.capability_snapshot or {}
        if state.asks_absent_seats:
            state = await self._back_to_missed_round(context, history, state)
        adapter = JournalledAdapter(context, self.snapshot, self._resolved, state, history.exchanges)
        output = StepOutput(
            lambda kind, agent_id, data: context.events.add_to_step(NewEvent(kind, agent_id, None, data))
        )
        await _take_interjections(context, state, new_too=is_undecided(state, context.journal))
        while True:
            await take_step(adapter, state, output)
            if state.stage == WAITING_INPUT:
                return Waiting(checkpoint_of(state), output.message["questions"], state.paused_stage)
            if state.stage == DONE:
                result = output.message["result"]
                return Finished(
                    checkpoint_of(state), result, state.answer_key, len(state.note_keys), pointers_of(state)
                )
            await _take_interjections(context, state, new_too=True)
            context.save(checkpoint_of(state))

    async def checkpoint_after(self, context: RunContext, failure: StepFailedError) -> Checkpoint:
        # The step may have stopped halfway, so a resume starts from the state before it.
        state = self._state(context, await load_history(self._services.store, context.claim.row))
        # What stopped the run may have cut seats off a round before.
        cut_off = map(entries.failure_of, last_failures(state, context.journal))
        state.asks_absent_seats |= bool(failure.keys) and _is_outage(failure) and any(map(_is_outage, cut_off))
        state.try_again(failure.keys)
        return checkpoint_of(state)

    def checkpoint_for_absent(self, row: RunRow, checkpoint: str) -> Checkpoint:
        return checkpoint_of(restore(row, checkpoint).model_copy(update={"asks_absent_seats": True}))

    def attempts(self, row: RunRow, checkpoint: str) -> dict[str, int]:
        return restore(row, checkpoint).attempts

    async def fork_point(self, row: RunRow, request: ForkRequest) -> ForkPoint:
        """The first event of the round. The round after the last one starts where the chair did."""
        if request.key is not None:
            raise InvalidInputError("Only a flow's calls have keys. Fork a table's run from a round or a pause.")
        number = 1 if request.round_number is None else request.round_number
        inputs.whole_number("The round", number, 1, row.head.round + 1)
        async for event in stored_events(self._services.store, row, 0, row.head.last_seq):
            starts = event.type == "round.started" and event.data["round"] == number
            concludes = event.type == "turn.started" and event.data["stage"] in (SYNTHESIS, VALIDATION)
            if event.seq and not event.scope and (starts or concludes):
                return ForkPoint(event.seq)
        return ForkPoint(row.head.last_seq + 1)

    async def prepare(self) -> None:
        with_prices = self.limits.max_cost_usd is not None
        await self._resolved.connect(self._services, self._options.features, with_prices=with_prices)

    async def refuse_if_hopeless(self) -> None:
        if self._options.features.code and self.snapshot.table.code:
            return
        if self.limits.max_cost_usd is not None:
            await self._resolved.require_prices(self._services.models)
        await self._resolved.require_batch_apis(self._services.models)

    async def prepare_batch(self, *, drives: bool, has_cap: bool, defers: bool) -> bool:
        if has_cap or self.limits.max_cost_usd is not None:
            await self._resolved.require_prices(self._services.models)
        if drives:
            await self._resolved.connect(self._services, self._options.features, with_prices=False)
        return await self._resolved.require_batch_apis(self._services.models, of_all=defers)

    def check(self, row: RunRow, checkpoint: str, journal: Mapping[str, Entry] | None = None) -> None:
        drafts = restore(row, checkpoint).drafts
        if journal is not None:
            for draft in drafts.values():
                entries.shown(journal[draft.key])

    def session_fields(self) -> dict[str, Any]:
        table = self.snapshot.table
        return {"mode": table.mode, "manager_agent_id": table.manager.id, "max_rounds": table.max_rounds}

    def participants(self) -> list[ParticipantRow]:
        table = self.snapshot.table
        features = self._options.features
        tools = {seat.id: tool_names(table, seat, features) for seat in table.seats}
        outside = {seat.id: outside_agent_of(seat) for seat in table.seats}
        return [
            {
                "agent_id": agent.id,
                "role": type(agent).__name__.lower(),
                "sort_order": place,
                "capability_snapshot": {
                    "model": outside.get(agent.id) or agent.model or self._resolved.model,
                    "tools": tools.get(agent.id, []),
                },
                "thread_id": None,
            }
            for place, agent in enumerate(table.agents)
        ]

    async def _back_to_missed_round(
        self, context: RunContext, history: History, last: RoundtableState
    ) -> RoundtableState:
        """The state at the start of the first round that the absent seats missed, with new keys for what is redone."""
        missed = first_missed_round(last, context.journal)
        # Only the last checkpoint is kept, so the steps up to there are taken again, from the journal and in silence.
        state = self._first_state(context, history, last.attempts)
        state.capability_snapshot = last.capability_snapshot
        adapter = JournalledAdapter(context, self.snapshot, self._resolved, state, history.exchanges)
        while state.stage == MANAGER_DISPATCH or (state.stage == SEAT_ROUND and state.round < missed):
            await _take_interjections(context, state, new_too=False)
            await take_step(adapter, state, StepOutput(lambda *_: None))
        wake(state, context.closed.clarifications)
        await _take_interjections(context, state, new_too=False)
        state.try_again(outdated_turns(state, context.journal))
        context.save(checkpoint_of(state))
        return state

    def _state(self, context: RunContext, history: History) -> RoundtableState:
        """The state at the last checkpoint. A new run starts from the beginning, and so does a replay."""
        if context.checkpoint is None:
            return self._first_state(context, history, self._options.fork.attempts if self._options.fork else {})
        state = restore(context.claim.row, context.checkpoint)
        if context.claim.is_replay:
            return self._first_state(context, history, state.attempts)
        wake(state, context.closed.clarifications)
        return state

    def _first_state(self, context: RunContext, history: History, attempts: Mapping[str, int]) -> RoundtableState:
        row = context.claim.row
        options = self._options
        warnings = [*context.warnings_of_files, *history.warnings]
        if self.snapshot.workflow_version >= 2 and not options.model and (borrowed := self._resolved.borrowed_model()):
            warnings.append(borrowed)
        if options.fork and not context.journal.parent:
            warnings.append(ORIGINAL_GONE)
        return first_state(
            row,
            self.snapshot,
            self._resolved,
            row.launch.task,
            force_panel=options.force_panel,
            follows_direct=history.direct_run_id,
            kind=options.kind,
            has_code_program=self.snapshot.table.code is not None,
            has_material=options.has_material,
            expects_files=bool(options.expected_files),
            writes_files=options.kind == "code" or bool(options.expected_files),
            capability_snapshot=self._resolved.risks() or None,
            thread_map=history.threads,
            warnings=warnings,
            attempts=attempts,
        )


def checkpoint_of(state: RoundtableState) -> Checkpoint:
    # The run's row has the task already.
    return Checkpoint(state.model_dump_json(exclude={"task_text"}), state.stage, state.round)


def restore(row: RunRow, checkpoint: str) -> RoundtableState:
    try:
        return RoundtableState.from_dict({**json.loads(checkpoint), "task_text": row.launch.task})
    except (ValueError, TypeError, InvalidInputError) as error:
        message = f"The checkpoint of run {row.head.id} is damaged ({error}). Restore a backup, or cancel the run."
        raise StorageError(message) from error


def _is_outage(failure: StepFailedError) -> bool:
    return failure.passing or failure.code in SETUP_FAULTS


def _is_due(note: Entry | None, state: RoundtableState) -> bool:
    """Whether the run has come to the point that a fork's note is for. Any other note is due at once."""
    held = note.data if note else {}
    has_answers = len(state.clarification_keys) >= held.get("after_answers", 0)
    return (has_answers and state.round >= held.get("from_round", 0)) or state.stage == SYNTHESIS


async def _take_interjections(context: RunContext, state: RoundtableState, *, new_too: bool) -> None:
    """Show the next step what people have said. The step that first saw each is recorded, so it sees the same again."""

    async def first_seen(key: str) -> Entry:
        journal.load((await context.services.store.journal.load(context.claim.lease.run_pk, [key])).values())
        return Entry(f"{key}/taken", entries.INTERJECTION, "", {"step": state.step})

    journal = context.journal
    takes_new = new_too and state.stage != VALIDATION and not context.claim.is_replay
    for number in range(len(state.note_keys) + 1, journal.interjections + 1):
        key = entries.interjection_key(number)
        if f"{key}/taken" not in journal and not (takes_new and _is_due(journal.get(key), state)):
            return
        taken = await journal.once(f"{key}/taken", partial(first_seen, key))
        if taken.data["step"] > state.step:
            return
        take_interjection(state, key)
