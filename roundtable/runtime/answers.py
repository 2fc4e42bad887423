"""Accepting a person's answer, exactly once."""

import json
from dataclasses import asdict, replace
from typing import Any

from roundtable.domain import limits
from roundtable.domain.errors import ConflictError, InvalidInputError
from roundtable.domain.runs import Receipt
from roundtable.domain.schemas import violations
from roundtable.runtime import inputs
from roundtable.runtime.lookup import find_pause
from roundtable.runtime.pauses import expire, go_on, is_overdue
from roundtable.runtime.views import run_view
from roundtable.workflow.turns import Clarification
from roundtable_store import Store
from roundtable_store.ids import new_id
from roundtable_store.pauses import PauseRow
from roundtable_store.runs import RunRow
from roundtable_store.transaction import RunHead, Transaction


def content_of(text: object, action: object, data: object) -> dict[str, Any]:
    """An answer as it is stored."""
    if action not in ("accept", "decline"):
        raise InvalidInputError("The action must be 'accept' or 'decline'.")
    if action == "decline":
        if text or data is not None:
            raise InvalidInputError("A declined question takes no text or data. To send them, accept it.")
        return {"action": action, "text": None, "data": None}
    if text is None and data is None:
        raise InvalidInputError("The answer is empty. To go on with the assumption, decline the question.")
    return {
        "action": action,
        "text": None if data is not None and not text else inputs.text("answer", text, limits.ANSWER_CHARS),
        "data": inputs.json_data("data", data, limits.ANSWER_CHARS),
    }


async def answer(
    store: Store, pause_id: str, content: dict[str, Any], *, key: str | None, expected_version: int | None
) -> Receipt:
    asked = await find_pause(store, pause_id)
    launch = (await store.runs.get(asked.run_pk)).launch
    key = inputs.name("idempotency_key", key)

    async def change(tx: Transaction, run: RunHead) -> tuple[PauseRow, list[PauseRow]]:
        pauses = await store.pauses.within(tx, run)
        pause = next(pause for pause in pauses if pause.pk == asked.pk)
        if key is not None and pause.idempotency_key == key:
            if pause.answer != content:
                raise ConflictError("This key came with another answer before.", code="idempotency_conflict")
        elif is_overdue(pause, tx.now):
            expire(store, tx, run, pauses)
        elif pause.status != "expired":
            _check(pause, run, content, expected_version)
            pause.answer, pause.answered_by, pause.idempotency_key = content, launch.user_id, key
            _accept(store, tx, run, pause, pauses)
        return pause, pauses

    pause, pauses = await store.writer.write_run(asked.run_pk, change)
    if pause.receipt is None:
        raise ConflictError("The question's deadline has passed. Resume its run.", code="pause_expired")
    then = RunRow(RunHead(**pause.receipt["run"]), launch)
    open_then = [_as_open(other) for other in pauses if other.id in pause.receipt["open"]]
    return Receipt(input_id=pause.receipt["input_id"], run=run_view(then, open_then))


def clarification_of(pause: PauseRow) -> Clarification | None:
    """What a closed pause tells the agents. None if the question must be asked again."""
    if pause.status != "answered" and (pause.status, pause.on_timeout) != ("expired", "assume"):
        return None
    content = pause.answer or {}
    parts = [content.get("text"), content.get("data") and json.dumps(content["data"], ensure_ascii=False)]
    text = "\n".join(filter(None, parts)) or None
    return Clarification(pause.request["question"], text, pause.request["assumption"])


def _check(pause: PauseRow, run: RunHead, content: dict[str, Any], expected_version: int | None) -> None:
    if pause.status != "open":
        raise ConflictError(f"This question was already {pause.status}.", code="pause_not_open")
    if expected_version not in (None, run.version):
        message = f"The run is at version {run.version}, not {expected_version}. Read it again, then answer."
        raise ConflictError(message, code="version_conflict")
    if content["data"] is not None:
        if not (schema := pause.request["answer_schema"]):
            raise InvalidInputError("This question has no answer_schema. Answer it with text.")
        if problems := violations(schema, content["data"]):
            raise InvalidInputError(f"The data does not fit the answer_schema. {' '.join(problems)}")


def _accept(store: Store, tx: Transaction, run: RunHead, pause: PauseRow, pauses: list[PauseRow]) -> None:
    pause.status = "answered"
    store.events.add(tx, run, "pause.answered", {"pause_id": pause.id}, agent_id=pause.agent_id)
    if still_open := [other.id for other in pauses if other.status == "open"]:
        run.version += 1
    else:
        go_on(store, tx, run, pause, "answered")
    pause.receipt = {"input_id": new_id(), "run": asdict(run), "open": still_open}
    store.pauses.save_outcome(tx, pause)


def _as_open(pause: PauseRow) -> PauseRow:
    return replace(pause, status="open", answer=None, answered_by=None)
