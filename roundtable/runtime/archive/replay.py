"""Deriving a run again from its journal, with no model, no tool and no write."""

from roundtable.domain.runs import Replay, Result
from roundtable.runtime.execution.context import RunContext
from roundtable.runtime.execution.journal import DivergedError
from roundtable.runtime.execution.program import Finished
from roundtable.runtime.leases import Claim
from roundtable.runtime.programs import definition_of, load_program, pin_program
from roundtable.runtime.queries import view
from roundtable.runtime.requests import Launchable, RunOptions
from roundtable.runtime.services import Services
from roundtable.workflow.turns import StepFailedError
from roundtable_store.runs import RunRow
from roundtable_store.writer import Lease

# The files are not looked at again, and a late interjection's warning comes from outside the program.
_NOT_DERIVED = {"artifacts", "warnings"}


async def replay(services: Services, row: RunRow, table: Launchable) -> Replay:
    """Run the program against its own journal. With `table`, it shows where that would first ask something else."""
    program = await load_program(services, row.launch)
    if table is not None:
        other = definition_of(services.flows, table)
        program = pin_program(services, other, row.launch.model, RunOptions(**row.launch.options))
    context = await RunContext.load(services, Claim(row, Lease(row.head.pk, 0), is_replay=True), program.limits)
    stored = (await view(services.store, row)).result if row.head.result else None
    derived = key = reason = None
    try:
        outcome = await program.run(context)
        derived = outcome.result if isinstance(outcome, Finished) else None
        reason = _difference(stored, derived)
    except DivergedError as error:
        # An unfinished run's record simply ends somewhere.
        if stored or not error.missing:
            key = error.key
            reason = str(error)
    except StepFailedError as failure:
        reason = f"It fails, where the run succeeded: {failure.message}" if stored else None
    assert context.journal.parent
    calls = context.journal.parent.calls_reused
    return Replay(
        run_id=row.head.id, matches=reason is None, calls=calls, differs_at=key, reason=reason, result=derived
    )


def _difference(stored: Result | None, derived: Result | None) -> str | None:
    if stored is None:
        return None
    if derived is None:
        return "It stops at a question, where the run succeeded."
    before = stored.model_dump(exclude=_NOT_DERIVED)
    now = derived.model_dump(exclude=_NOT_DERIVED)
    fields = [name for name in before if before[name] != now[name]]
    return f"Every call matches, but the result differs in: {', '.join(fields)}." if fields else None
