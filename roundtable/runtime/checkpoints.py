"""A run's state: the first one, and the way to and from the store."""

import json
from typing import Any

from roundtable.domain.errors import InvalidInputError, StorageError
from roundtable.domain.text import fingerprint
from roundtable.runtime.casting import Place
from roundtable.workflow.state import RoundtableState
from roundtable_store.runs import RunRow


def checkpoint_of(state: RoundtableState) -> str:
    # The run's row has the task already.
    return state.model_dump_json(exclude={"task_text"})


def restore(row: RunRow, checkpoint: str) -> RoundtableState:
    try:
        return RoundtableState.from_dict({**json.loads(checkpoint), "task_text": row.launch.task})
    except (ValueError, TypeError, InvalidInputError) as error:
        message = f"The checkpoint of run {row.head.id} is damaged ({error}). Restore a backup, or cancel the run."
        raise StorageError(message) from error


def attempts_of(row: RunRow, checkpoint: str | None) -> dict[str, int]:
    return {} if checkpoint is None else restore(row, checkpoint).attempts


def first_state(row: RunRow, place: Place, task: str, **more: Any) -> RoundtableState:
    table = place.table
    return RoundtableState(
        session_id=row.launch.session_id,
        run_id=row.head.id,
        task_text=task,
        mode=table.mode,
        model_name=place.model,
        reasoning_effort=table.reasoning_effort,
        max_rounds=table.max_rounds,
        max_clarifications=table.max_clarifications if table.clarify else 0,
        vote=table.vote,
        write_policy=place.policy,
        manager_agent_id=table.manager.id,
        chair_agent_id=table.chair.id,
        seat_agent_ids=[seat.id for seat in table.seats],
        seat_timeout_seconds=table.seat_timeout_seconds,
        schema_repair_enabled=table.schema_repair_enabled,
        dispatch_contract_enabled=table.routing,
        # From the task, so that the same question is shuffled the same way each time that it is asked.
        seed=fingerprint(row.launch.task)[:8],
        **more,
    )
