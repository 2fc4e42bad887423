"""A pause's life: opened as its run parks, and closed by one answer or by its deadline."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from roundtable.domain.text import excerpt
from roundtable.runtime.transitions import close_pause, fail, move, report_pause, requeue
from roundtable_store import Store
from roundtable_store.ids import new_id, new_pk
from roundtable_store.pauses import PauseRow
from roundtable_store.transaction import RunHead, Transaction

# A pause that a fork has copied has this for its `seq`, since the fork never stopped for it.
INHERITED_SEQ = 0


def is_inherited(pause: PauseRow) -> bool:
    return bool(pause.request["seq"] == INHERITED_SEQ)


def park(
    store: Store,
    tx: Transaction,
    run: RunHead,
    questions: Sequence[Mapping[str, Any]],
    *,
    stage: str,
    timeout_seconds: float | None,
    on_timeout: str,
) -> None:
    """Open the run's pauses and give it up, so a run with an open pause never has an owner."""
    ids = []
    seq = run.last_seq
    # Agents that need the same login ask under one key.
    for question in {question["key"]: question for question in questions}.values():
        request = {
            "stage": stage,
            "seq": seq,
            "answer_schema": _answer_schema(question.get("missing_fields", ())),
            **question,
        }
        pause = PauseRow(
            pk=new_pk(tx.now),
            id=new_id(),
            run_pk=run.pk,
            key=request.pop("key"),
            kind=request.pop("kind", "clarification"),
            status="open",
            agent_id=request.pop("agent_id"),
            request=request,
            created_at=tx.now,
            expires_at=timeout_seconds and tx.now + timeout_seconds,
            on_timeout=on_timeout,
        )
        store.pauses.add(tx, pause)
        report_pause(store, tx, run, "approval.required" if "calls" in request else "clarification.required", pause)
        ids.append(pause.id)
    move(tx, run, "waiting_input")
    store.events.add(tx, run, "run.waiting", {"pause_ids": ids})


def is_overdue(pause: PauseRow, now: float) -> bool:
    return pause.status == "open" and pause.expires_at is not None and pause.expires_at <= now


def as_open(pause: PauseRow) -> PauseRow:
    """The pause as it stood before it closed."""
    return replace(pause, status="open", answer=None, answered_by=None, answered_via=None)


def go_on(store: Store, tx: Transaction, run: RunHead, last: PauseRow, reason: str) -> None:
    """Queue the run, now that its last pause has closed."""
    run.stage = last.request["stage"]
    requeue(store, tx, run, reason)


def expire(store: Store, tx: Transaction, run: RunHead, pauses: Sequence[PauseRow]) -> None:
    """Close the run's pauses if they are overdue. They opened together, so they share a deadline."""
    overdue = [pause for pause in pauses if is_overdue(pause, tx.now)]
    if not overdue:
        return
    for pause in overdue:
        close_pause(store, tx, run, pause, "expired")
    if overdue[0].on_timeout == "assume":
        go_on(store, tx, run, overdue[0], "assumed")
    else:
        question = excerpt(overdue[0].request["question"], 100)
        fail(store, tx, run, "pause_expired", f'Nobody answered "{question}" in time. Resume to be asked again.')


async def expire_overdue(store: Store) -> None:
    """Apply the deadlines that have passed. No process need be running then, so whoever looks next does it."""

    async def change(tx: Transaction, run: RunHead) -> None:
        expire(store, tx, run, await store.pauses.within(tx, run))

    for run_pk in await store.pauses.overdue_runs(store.clock.now()):
        await store.writer.write_run(run_pk, change)


def _answer_schema(fields: Sequence[str]) -> dict[str, Any] | None:
    if not fields:
        return None
    return {
        "type": "object",
        "properties": {field: {"type": ["string", "number", "boolean"], "pattern": r"\S"} for field in fields},
        "required": list(fields),
        "additionalProperties": False,
    }
