"""How a run's status changes. Each of these is part of one transaction, with the event that reports it."""

from typing import Literal

from roundtable.domain.errors import ConflictError
from roundtable.domain.runs import ENDED, RunStatus
from roundtable_store import Store
from roundtable_store.pauses import PauseRow
from roundtable_store.transaction import RunHead, Transaction

# Its next attempt, a model that is down, its deferred calls' results, or room under a cap that others' calls hold.
WaitsFor = Literal["retry", "model", "results", "room"]
DEFERRED_WAITS: tuple[WaitsFor, ...] = ("results", "room")


def move(tx: Transaction, run: RunHead, status: RunStatus) -> None:
    # A run's Temporal workflow learns from its activity that the run waits or ends. The rest must be signalled.
    if run.signal_at is not None and (status == "queued" or "running" not in (run.status, status)):
        run.signal_at = 0.0
    elif run.signal_at is not None and status in ENDED:
        run.signal_at = None
    run.status = status
    run.retry_at = None
    if run.waits_for:
        block(run, None)
    run.version += 1
    run.updated_at = tx.now
    if status != "running":
        run.owner = run.heartbeat_at = None


def block(run: RunHead, reason: str | None, waits_for: WaitsFor | None = None) -> None:
    """Say why a queued run does not go on. People read the `reason`, and code only `waits_for`."""
    run.blocked_reason = reason
    run.waits_for = waits_for


def requeue(store: Store, tx: Transaction, run: RunHead, reason: str) -> None:
    move(tx, run, "queued")
    run.setbacks = 0
    store.events.add(tx, run, "run.resumed", {"reason": reason})


def fail(store: Store, tx: Transaction, run: RunHead, code: str, message: str) -> None:
    move(tx, run, "failed")
    block(run, None)
    run.error = {"code": code, "message": message}
    store.events.add(tx, run, "run.failed", run.error)


def close_pause(store: Store, tx: Transaction, run: RunHead, pause: PauseRow, status: str) -> None:
    pause.status = status
    store.pauses.save_outcome(tx, pause)
    report_pause(store, tx, run, "pause.closed", pause, status=status)


def report_pause(store: Store, tx: Transaction, run: RunHead, kind: str, pause: PauseRow, **data: str) -> None:
    data = {"pause_id": pause.id, **data}
    store.events.add(tx, run, kind, data, agent_id=pause.agent_id, scope=pause.request.get("scope"))


async def enter_session(store: Store, tx: Transaction, session_pk: int) -> int:
    """Lock a session for a run that becomes active, and return its last event number. Refuses if it is busy."""
    await store.sessions.lock(tx, session_pk)
    last_seq, active, status = await store.runs.activity(tx, session_pk)
    if status == "waiting_input":
        message = f"The session's run {active} is waiting for an answer. Answer it or cancel it first."
        raise ConflictError(message, code="pause_pending")
    if active:
        message = f"The session's run {active} is not finished. Resume it or cancel it first."
        raise ConflictError(message, code="session_busy")
    return last_seq
