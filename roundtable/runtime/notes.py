"""Notes from a person to a run at work. They need no token, and are taken in between two steps."""

from roundtable.domain import inputs, limits
from roundtable.domain.errors import ConflictError, TooLargeError
from roundtable.domain.runs import ENDED
from roundtable.runtime import entries
from roundtable.runtime.once import is_repeat, remember
from roundtable.runtime.turns.scribe import Scribe
from roundtable.runtime.turns.work import Work
from roundtable.workflow.state import VALIDATION, RoundtableState
from roundtable.workflow.steps import heed_note
from roundtable_store import Store
from roundtable_store.journal import Entry
from roundtable_store.transaction import RunHead, Transaction


async def interject(store: Store, run_pk: int, text: str, key: str | None = None) -> None:
    text = inputs.text("note", text, limits.ANSWER_CHARS)

    async def change(tx: Transaction, run: RunHead) -> None:
        if await is_repeat(store, tx, run, key, "note", text):
            return
        if run.status in ENDED:
            raise ConflictError(f"This run has {run.status}. Send a follow-up in its session.", code="run_ended")
        if run.notes >= limits.NOTES:
            raise TooLargeError(f"A run takes at most {limits.NOTES} notes.")
        remember(store, tx, run, key, "note", text)
        run.notes += 1
        store.journal.add(tx, run, Entry(f"note/{run.notes}", entries.NOTE, text, {}))
        store.events.add(tx, run, "run.interjected", key=f"note/{run.notes}")

    await store.writer.write_run(run_pk, change)


async def take_notes(work: Work, state: RoundtableState, *, new_too: bool) -> None:
    """Before a step. The step that first saw a note is recorded, so that it sees the same when it runs again."""
    journal = work.record.journal
    for number in range(len(state.note_keys) + 1, work.notes + 1):
        key = f"note/{number}"
        if taken := journal.get(f"{key}/taken"):
            if taken.data["step"] > state.step:
                return
        elif new_too and state.stage != VALIDATION:
            journal |= await work.services.store.journal.load(work.claim.lease.run_pk, [key])
            await Scribe(work, ()).write(Entry(f"{key}/taken", entries.NOTE, "", {"step": state.step}))
        else:
            return
        heed_note(state, key)
