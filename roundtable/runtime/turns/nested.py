"""A table that takes a seat.

It has no checkpoint. Its steps follow from the journal, so after a pause or a crash it takes them again
from the first, at no cost, and its events are keyed so that none is told twice.
"""

import json
from collections.abc import Callable
from itertools import count

from roundtable.domain.runs import Result
from roundtable.runtime import entries
from roundtable.runtime.casting import Cast
from roundtable.runtime.checkpoints import first_state
from roundtable.runtime.stepping import Voice, take_steps
from roundtable.runtime.turns.scribe import Note, Scribe
from roundtable.runtime.turns.sitting import Sitting
from roundtable.runtime.turns.work import Work
from roundtable.workflow.state import DONE, RoundtableState, place_of
from roundtable.workflow.turns import Adapter, PausedError, StepFailedError, Turn
from roundtable_store.journal import Entry


async def convene(outer: Sitting, turn: Turn, adapter_for: Callable[[Work, Cast, RoundtableState], Adapter]) -> Entry:
    """The inner table's answer as the seat's draft. Its questions pause the outer run."""
    work, cast = outer.work, outer.cast.inner[turn.agent_id]
    state = _inner_state(outer, turn, cast)
    adapter, scribe = adapter_for(work, cast, state), Scribe(work, cast.place.scope)
    voice, numbers = Voice(), count()

    async def tell() -> None:
        for output in voice.take_outputs():
            key = f"{state.key_prefix}event/{next(numbers)}"
            scribe.tell(Note(output["type"], output.get("agent_id"), key, output["data"]))

    try:
        await take_steps(adapter, state, voice, between=tell)
    except StepFailedError as failure:
        await tell()
        return entries.failure_entry(
            turn, failure.code, failure.message, causes=list(failure.keys), passing=failure.passing
        )
    await tell()
    if state.stage == DONE:
        return _as_draft(turn, voice.message["result"])
    raise PausedError([{"scope": cast.place.scope} | asked for asked in voice.message["questions"]])


def _inner_state(outer: Sitting, turn: Turn, cast: Cast) -> RoundtableState:
    state = first_state(
        outer.work.claim.row,
        cast.place,
        outer.briefing.as_task(turn),
        key_prefix=f"{place_of(turn.key)}/table/",
        attempts=outer.state.attempts,
        has_material=outer.state.has_material,
        writes_files=outer.state.writes_files,
    )
    # A run that may not ask, or may ask no more, binds the tables at it too.
    left = outer.state.max_clarifications - len(outer.state.clarification_keys)
    state.max_clarifications = max(0, min(state.max_clarifications, left))
    return state


def _as_draft(turn: Turn, result: Result) -> Entry:
    # Quotes that only the inner seats gave go along, to be seen and checked at the outer table.
    parts = [result.answer, *(f'[{c.source}: "{c.quote}"]' for c in result.citations if c.quote not in result.answer)]
    if result.data is not None:
        parts.append(f"```json\n{json.dumps(result.data, ensure_ascii=False)}\n```")
    if result.verdict:
        parts.append(f"ANSWER: {result.verdict}")
    notes = [
        *result.warnings,
        *(f"{absence.seat} was absent. {absence.reason}" for absence in result.absent),
        *(f"{dissent.seat} dissented: {dissent.position}" for dissent in result.dissent),
    ]
    notes = [f"At the table {turn.agent_id}: {note}" for note in notes]
    return entries.reply_entry(turn, "\n\n".join(parts), notes=notes, assumptions=result.assumptions)
