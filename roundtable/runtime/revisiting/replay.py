"""Deriving a run again from its journal, with no model, no tool and no write."""

from roundtable.domain.runs import Replay, Result
from roundtable.domain.table import Table
from roundtable.runtime import entries
from roundtable.runtime.advance import opening_state
from roundtable.runtime.casting import all_small, bare_cast
from roundtable.runtime.checkpoints import attempts_of
from roundtable.runtime.notes import take_notes
from roundtable.runtime.ownership import Claim
from roundtable.runtime.revisiting.heritage import DivergedError, Heritage
from roundtable.runtime.services import Services
from roundtable.runtime.stepping import Voice, take_steps
from roundtable.runtime.turns.adapter import JournalledAdapter
from roundtable.runtime.turns.work import Work
from roundtable.runtime.views import run_view
from roundtable.workflow.turns import StepFailedError
from roundtable_store.runs import RunRow
from roundtable_store.writer import Lease

# The files are not looked at again, and a late note's warning comes from outside the workflow.
_NOT_DERIVED = {"artifacts", "warnings"}


async def replay(services: Services, row: RunRow, table: Table | None) -> Replay:
    """With `table`, it shows where that table would first ask something else."""
    snapshot = await services.snapshots.load(row.launch.snapshot)
    if table:
        snapshot = services.snapshots.take(table, small_model=all_small(services.roster, table, row.launch.model))
    work = await Work.load(services, Claim(row, Lease(row.head.pk, 0)), snapshot.table)
    record, cast = work.record, bare_cast(snapshot, row.launch.model)
    work.heritage = heritage = Heritage(record.journal, offline=True)
    record.journal = {key: entry for key, entry in record.journal.items() if entry.kind == entries.NOTE}
    work.forget_fetched_sources()
    state, voice = opening_state(work, cast), Voice()
    state.attempts = attempts_of(row, record.checkpoint)
    stored, derived, key, reason = run_view(row).result, None, None, None
    try:
        await take_notes(work, state, new_too=False)
        await take_steps(
            JournalledAdapter(work, cast, state), state, voice, lambda: take_notes(work, state, new_too=False)
        )
        derived = voice.message.get("result")
        reason = _difference(stored, derived)
    except DivergedError as error:
        # An unfinished run's record simply ends somewhere.
        if stored or not error.missing:
            key = error.key
            reason = (
                f"The call {key} is not on record."
                if error.missing
                else f"The request of {key} is not the one on record."
            )
    except StepFailedError as failure:
        reason = f"It fails, where the run succeeded: {failure.message}" if stored else None
    return Replay(
        run_id=row.head.id,
        matches=reason is None,
        calls=heritage.matched,
        differs_at=key,
        reason=reason,
        result=derived,
    )


def _difference(stored: Result | None, derived: Result | None) -> str | None:
    if stored is None:
        return None
    if derived is None:
        return "It stops at a question, where the run succeeded."
    before, now = stored.model_dump(exclude=_NOT_DERIVED), derived.model_dump(exclude=_NOT_DERIVED)
    fields = [name for name in before if before[name] != now[name]]
    return f"Every call matches, but the result differs in: {', '.join(fields)}." if fields else None
