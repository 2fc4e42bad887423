"""What every model call of a run has in common, whoever's turn it is: its caller, and what becomes of its failure."""

from collections.abc import Sequence

from roundtable.domain.errors import SETUP_FAULTS
from roundtable.models.calling import CallObserver, ModelCaller, cause_for
from roundtable.models.protocol import ModelError
from roundtable.models.registry import Endpoint
from roundtable.runtime import entries
from roundtable.runtime.execution.budget import Reservation
from roundtable.runtime.execution.context import RunContext
from roundtable.runtime.spending import models_that_answered
from roundtable.workflow.state import BUDGET, PEER_RANKING, POSITION, SEAT_ROUND
from roundtable.workflow.turns import PostponedError, StepFailedError, Turn
from roundtable_store.journal import Entry


def caller_for(
    run: RunContext, chain: Sequence[Endpoint], seconds: float, observer: CallObserver, reservation: Reservation
) -> ModelCaller:
    batch = run.claim.batch
    return ModelCaller(
        chain,
        seconds,
        observer,
        reservation,
        run.services.in_flight,
        can_come_back=batch is not None,
        known_to_work=models_that_answered(batch) if batch else (),
        read_picture=run.services.attachments.text_in if run.attachments else None,
    )


def failed_turn(run: RunContext, turn: Turn, error: ModelError | StepFailedError, warnings: Sequence[str]) -> Entry:
    """The record of a turn whose models failed, or that a cap kept from being made. Any other error is raised."""
    if isinstance(error, StepFailedError):
        if error.code != BUDGET:
            raise error
        return entries.failure_entry(turn, BUDGET, error.message, warnings=warnings)
    if error.retryable or error.code in (*SETUP_FAULTS, "model_unreachable", "rate_limited"):
        postpone_in_batch(run, StepFailedError(error.code, error.message, passing=error.retryable), error.retry_after)
    # A seat's failure is always told beside the seat's name. Another's may stand alone, as the run's error.
    is_of_seat = turn.stage in (SEAT_ROUND, POSITION, PEER_RANKING)
    message = cause_for(turn.agent_id, error) if is_of_seat else error.message
    return entries.failure_entry(turn, error.code, message, warnings=warnings, passing=error.retryable)


def postpone_in_batch(run: RunContext, failure: StepFailedError, retry_after: float | None) -> None:
    """Raise `PostponedError` in a batch, where a fault that is not the row's own must not leave it a short panel."""
    if run.claim.batch:
        raise PostponedError(failure, retry_after) from None
