"""A session as a whole: opening an empty one, a snapshot of it, and an operator's takeover."""

from collections import Counter

from roundtable.domain.access import Principal
from roundtable.domain.errors import ConflictError
from roundtable.domain.events import Event
from roundtable.domain.runs import WORKING
from roundtable.domain.sessions import Message, Session, message_of
from roundtable.domain.text import fingerprint
from roundtable.runtime import access, control, entries, queries, results
from roundtable.runtime.pauses import as_open, expire_overdue
from roundtable.runtime.views import run_view
from roundtable_store import Store
from roundtable_store.ids import new_id
from roundtable_store.pauses import PauseRow
from roundtable_store.runs import RunRow
from roundtable_store.transaction import Transaction

RUNS_SHOWN = 20


def id_for(who: Principal, key: str) -> str:
    return fingerprint([who.tenant_id, who.user_id, key])[:20]


async def open_session(store: Store, who: Principal, key: str | None) -> str:
    """Make an empty session, to subscribe to before its first run, and return its id. One key gives one session."""
    session_id = id_for(who, key) if key else new_id()

    async def change(tx: Transaction) -> None:
        if not await store.sessions.exists(tx, session_id):
            store.sessions.add(tx, {"id": session_id, "user_id": who.user_id, "tenant_id": who.tenant_id})

    await store.writer.write(change)
    return session_id


async def snapshot(store: Store, who: Principal, session_id: str) -> Session:
    """The session at one moment. Its runs are read in one query, and all else is cut to where each stood."""
    session = await access.visible_session(store, who, session_id)
    await expire_overdue(store)
    newest = await store.runs.last_active(session["pk"], limit=RUNS_SHOWN + 1)
    rows = await results.completed(store, newest[:RUNS_SHOWN][::-1])
    messages = list[Message]()
    runs = []
    for row in rows:
        events = [event async for event in queries.stored_events(store, row, 0, row.head.last_seq)]
        messages += [message for event in events if (message := message_of(event, row.launch.task))]
        messages += await _cut_short(store, row)
        runs.append(run_view(row, await _open_then(store, row, events)))
    return Session(
        id=session["id"],
        user_id=session["user_id"],
        cursor=max((row.head.last_seq for row in rows), default=0),
        settled=not any(row.head.status in WORKING for row in rows),
        control_version=session["control_version"],
        taken_over_by=session["taken_over_by"],
        runs=runs,
        has_earlier=len(newest) > RUNS_SHOWN,
        messages=sorted(messages, key=lambda message: message.seq),
        pauses=[pause for run in runs for pause in run.pauses],
    )


async def take_over(store: Store, who: Principal, session_id: str, expected_version: int, key: str | None) -> None:
    """Cancel the session's active run, and record which operator did."""
    session_pk = (await access.visible_session(store, who, session_id))["pk"]
    access.require_operator(who)
    mark = key and fingerprint([who.user_id, key, expected_version])

    async def change(tx: Transaction) -> None:
        version, last_mark = await store.sessions.control(tx, session_pk)
        if mark and mark == last_mark:
            return
        if version != expected_version:
            message = f"The session's control version is {version}, not {expected_version}. Read it again."
            raise ConflictError(message, code="version_conflict")
        await store.sessions.take_over(tx, session_pk, who.user_id, mark)
        if run := await store.runs.lock_active(tx, session_pk):
            await control.cancel(store, tx, run, taken_over_by=who.user_id)

    await store.writer.write(change)


async def _open_then(store: Store, row: RunRow, events: list[Event]) -> list[PauseRow]:
    if row.head.status != "waiting_input":
        return []
    mentions = Counter(event.data["pause_id"] for event in events if "pause_id" in event.data)
    return [as_open(pause) for pause in await store.pauses.of_runs([row.head.pk]) if mentions[pause.id] == 1]


async def _cut_short(store: Store, row: RunRow) -> list[Message]:
    cut = await store.journal.of_kind(row.head.pk, entries.CUT) if row.head.status == "cancelled" else []
    place = {"kind": "turn", "run_id": row.head.id, "seq": row.head.last_seq, "cut_off": True}
    return [
        Message.model_validate(e.data | place | {"id": e.data["id"] or f"{row.head.id}/{e.key}", "text": e.text})
        for e in cut
    ]
