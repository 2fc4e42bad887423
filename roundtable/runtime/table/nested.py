"""A table that takes a seat.

It has no checkpoint. Its steps follow from the journal, so after a pause or a crash it takes them again
from the first, at no cost, and its events are keyed so that none is stored twice.
"""

from collections.abc import Callable
from itertools import count
from typing import Any

from roundtable.domain.drafts import as_draft
from roundtable.domain.runs import Result
from roundtable.runtime import entries
from roundtable.runtime.execution.context import RunContext
from roundtable.runtime.execution.events import NewEvent
from roundtable.runtime.snapshots import Snapshot
from roundtable.runtime.table.context import TableContext, first_state
from roundtable.runtime.table.resolve import ResolvedTable
from roundtable.workflow.state import DONE, WAITING_INPUT, RoundtableState, place_of
from roundtable.workflow.steps import StepOutput, take_step
from roundtable.workflow.turns import FIELDS, Adapter, PausedError, StepFailedError, Turn
from roundtable_store.journal import Entry

NewAdapter = Callable[[RunContext, Snapshot, ResolvedTable, RoundtableState], Adapter]


async def table_turn(outer: TableContext, turn: Turn, new_adapter: NewAdapter) -> Entry:
    """The inner table's answer as the seat's draft. Its questions pause the outer run."""
    snapshot = outer.snapshot.inner[turn.agent_id]
    resolved = outer.resolved.inner[turn.agent_id]
    state = first_state(
        outer.run.claim.row,
        snapshot,
        resolved,
        outer.messages.as_task(turn),
        key_prefix=f"{place_of(turn.key)}/table/",
        attempts=outer.state.attempts,
        has_material=outer.state.has_material,
        writes_files=outer.state.writes_files,
    )
    # A run that may not ask, or may ask no more, binds the tables at it too.
    left = outer.state.max_clarifications - len(outer.state.clarification_keys)
    state.max_clarifications = max(0, min(state.max_clarifications, left))
    try:
        result = await result_of(outer.run, snapshot, resolved, state, new_adapter)
    except StepFailedError as error:
        return entries.failure_entry(turn, error.code, error.message, causes=list(error.keys), passing=error.passing)
    text, warnings = as_draft(result, turn.agent_id, as_fields=turn.prompt == FIELDS)
    return entries.reply_entry(turn, text, warnings=warnings, assumptions=result.assumptions)


async def result_of(
    run: RunContext, snapshot: Snapshot, resolved: ResolvedTable, state: RoundtableState, new_adapter: NewAdapter
) -> Result:
    """Take a table's steps from its first state to its result. Raises `StepFailedError` or `PausedError`."""
    numbers = count()

    def post(kind: str, agent_id: str | None, data: dict[str, Any]) -> None:
        key = f"{state.key_prefix}event/{next(numbers)}"
        run.events.post(NewEvent(kind, agent_id, key, data, resolved.scope))

    adapter = new_adapter(run, snapshot, resolved, state)
    output = StepOutput(post)
    while state.stage not in (WAITING_INPUT, DONE):
        await take_step(adapter, state, output)
    if state.stage == WAITING_INPUT:
        raise PausedError([{"scope": resolved.scope} | asked for asked in output.message["questions"]])
    result: Result = output.message["result"]
    return result
