"""Changing a run from outside: cancelling it, resuming it, and interjecting. None of these needs its lease."""

from typing import Any

from roundtable.domain import inputs, limits
from roundtable.domain.errors import ConflictError, TooLargeError
from roundtable.domain.runs import ENDED
from roundtable.domain.text import fingerprint
from roundtable.runtime import deferred_calls, entries
from roundtable.runtime.spending import lose_calls_in_flight
from roundtable.runtime.transitions import block, close_pause, enter_session, move, requeue
from roundtable_store import Store
from roundtable_store.journal import Entry
from roundtable_store.transaction import RunHead, Transaction


async def cancel(store: Store, tx: Transaction, run: RunHead, **data: str) -> None:
    """End the run. Raising the token shuts out its owner, wherever that is."""
    if run.status in ENDED:
        return
    for pause in await store.pauses.within(tx, run):
        if pause.status == "open":
            close_pause(store, tx, run, pause, "cancelled")
    await lose_calls_in_flight(tx, run)
    if run.token:
        await deferred_calls.withdraw(store, tx, run)
    move(tx, run, "cancelled")
    run.token += 1
    block(run, None)
    store.events.add(tx, run, "run.cancelled", data)


async def resume(store: Store, run_pk: int, key: str | None) -> None:
    """Queue a failed run again. Its session may have moved on, so it passes the same check as a new one.

    A run that is waiting for its next attempt waits no longer.
    """

    async def change(tx: Transaction, run: RunHead) -> None:
        if run.status == "cancelled":
            raise ConflictError("This run was cancelled. Start a new one.", code="run_not_resumable")
        if await _is_repeat(store, tx, run, key, "resume"):
            return
        if run.retry_at is not None:
            move(tx, run, "queued")
        if run.status == "failed":
            await _reopen(store, tx, run)
            _remember(store, tx, run, key, "resume")

    await store.writer.write_run(run_pk, change)


async def reopen_at(store: Store, seen: RunHead, checkpoint: str) -> None:
    """Queue a run that has succeeded again, from another checkpoint, unless it has changed since it was `seen`."""

    async def change(tx: Transaction, run: RunHead) -> None:
        if run.version == seen.version:
            await _reopen(store, tx, run)
            tx.save_checkpoint(run, checkpoint)

    await store.writer.write_run(seen.pk, change)


async def interject(store: Store, run_pk: int, text: str, key: str | None) -> None:
    """Put a person's words in the journal, where the run finds them between two steps."""
    text = inputs.text("note", text, limits.ANSWER_CHARS)

    async def change(tx: Transaction, run: RunHead) -> None:
        if await _is_repeat(store, tx, run, key, "note", text):
            return
        if run.status in ENDED:
            raise ConflictError(f"This run has {run.status}. Send a follow-up in its session.", code="run_ended")
        if run.notes >= limits.INTERJECTIONS:
            raise TooLargeError(f"A run takes at most {limits.INTERJECTIONS} notes.")
        _remember(store, tx, run, key, "note", text)
        run.notes += 1
        place = entries.interjection_key(run.notes)
        store.journal.add(tx, run, Entry(place, entries.INTERJECTION, text, {}))
        store.events.add(tx, run, "run.interjected", key=place)

    await store.writer.write_run(run_pk, change)


async def _reopen(store: Store, tx: Transaction, run: RunHead) -> None:
    run.last_seq = await enter_session(store, tx, run.session_pk)
    run.error = run.result = run.answer_key = None
    run.worked_seconds = run.waited_seconds = 0.0
    run.attempts += 1
    requeue(store, tx, run, "retry")


async def _is_repeat(store: Store, tx: Transaction, run: RunHead, key: str | None, *request: Any) -> bool:
    """Whether this idempotency key came before. These requests have no row to hold it, so the journal does."""
    if key is None or not (earlier := await store.journal.within(tx, run, _place_of(key))):
        return False
    if earlier.data["request"] != fingerprint(request):
        raise ConflictError("This key came with another request before.", code="idempotency_conflict")
    return True


def _remember(store: Store, tx: Transaction, run: RunHead, key: str | None, *request: Any) -> None:
    if key is not None:
        entry = Entry(_place_of(key), entries.IDEMPOTENCY_KEY, "", {"request": fingerprint(request)})
        store.journal.add(tx, run, entry)


def _place_of(key: str) -> str:
    return f"once/{fingerprint(key)}"
