"""What a run has on record when it is claimed. It is read once, and for a new run not at all."""

import json
from dataclasses import dataclass, field

from roundtable.domain.errors import InvalidInputError, StorageError
from roundtable.domain.table import Table
from roundtable.domain.text import fingerprint
from roundtable.runtime.answers import clarification_of
from roundtable.runtime.history import History, load_history
from roundtable.runtime.ownership import Claim
from roundtable.workflow.state import RoundtableState
from roundtable.workflow.turns import Clarification
from roundtable_store import Store
from roundtable_store.journal import Entry
from roundtable_store.runs import RunRow


@dataclass(slots=True)
class Record:
    history: History
    checkpoint: str | None = None
    journal: dict[str, Entry] = field(default_factory=dict)
    clarifications: dict[str, Clarification] = field(default_factory=dict)
    # Turns whose start is already an event, so that making one again adds none.
    started: set[str] = field(default_factory=set)


async def load_record(store: Store, claim: Claim) -> Record:
    history, head = await load_history(store, claim.row), claim.row.head
    if claim.is_first:
        return Record(history)
    pauses = await store.pauses.of_runs([head.pk])
    return Record(
        history,
        checkpoint=await store.runs.checkpoint(head.pk),
        journal=await store.journal.load(head.pk),
        clarifications={pause.key: closed for pause in pauses if (closed := clarification_of(pause))},
        started=await store.events.keys(head, ["turn.started"]),
    )


def checkpoint_of(state: RoundtableState) -> str:
    # The run's row has the task already.
    return state.model_dump_json(exclude={"task_text"})


def restore(row: RunRow, checkpoint: str) -> RoundtableState:
    try:
        return RoundtableState.from_dict({**json.loads(checkpoint), "task_text": row.launch.task})
    except (ValueError, TypeError, InvalidInputError) as error:
        message = (
            f"The checkpoint of run {row.head.id} is damaged ({error}). Restore a backup, or cancel the run."
        )
        raise StorageError(message) from error


def first_state(row: RunRow, table: Table, history: History) -> RoundtableState:
    launch = row.launch
    return RoundtableState(
        session_id=launch.session_id,
        run_id=row.head.id,
        task_text=launch.task,
        mode=table.mode,
        model_name=launch.model,
        reasoning_effort=table.reasoning_effort,
        max_rounds=table.max_rounds,
        max_clarifications=table.max_clarifications if table.clarify else 0,
        vote=table.vote,
        manager_agent_id=table.manager.id,
        chair_agent_id=table.chair.id,
        seat_agent_ids=[seat.id for seat in table.seats],
        seat_timeout_seconds=table.seat_timeout_seconds,
        schema_repair_enabled=table.schema_repair_enabled,
        dispatch_contract_enabled=table.routing,
        force_panel=launch.options.get("force_panel", False),
        # From the task, so that the same question is shuffled the same way each time that it is asked.
        seed=fingerprint(launch.task)[:8],
        thread_map=history.threads,
        warnings=history.warnings,
    )
