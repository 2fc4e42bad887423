"""From stored rows to what callers see."""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from roundtable.domain.events import Event
from roundtable.domain.runs import ASKED, Pause, Run, Usage
from roundtable.domain.text import clip
from roundtable.runtime import entries, results
from roundtable.runtime.transitions import DEFERRED_WAITS
from roundtable_store.events import EventRow
from roundtable_store.journal import Entry
from roundtable_store.pauses import AskingRun, PauseRow
from roundtable_store.runs import RunRow

_ANSWERED = ("action", "answer", "data", "decisions", "answered_by", "answered_via")
_NO_RUN = AskingRun("", "", "", {}, "")
_RESULT_CHARS = 20_000
_USAGE = tuple(Usage.model_fields)


def run_view(row: RunRow, open_pauses: Sequence[PauseRow] = ()) -> Run:
    head, launch, _ = row
    return Run.model_validate(
        {
            "id": head.id,
            "session_id": launch.session_id,
            "request_id": launch.request_id,
            "user_id": launch.user_id,
            "tenant_id": launch.tenant_id,
            "metadata": launch.metadata,
            "table": launch.table_name,
            "model": launch.model,
            "task": launch.task,
            "kind": launch.options.get("kind", "general"),
            "task_type": launch.options.get("task_type"),
            "batch": launch.batch,
            "forked_from": launch.options.get("fork", {}).get("run"),
            "status": head.status,
            "stage": head.stage,
            "round": head.round,
            "version": head.version,
            "attempts": head.attempts,
            "retry_at": head.retry_at and moment(head.retry_at),
            "blocked_reason": head.blocked_reason,
            "is_deferred": head.waits_for in DEFERRED_WAITS,
            "pauses": [pause_view(pause, asking_run_of(row)) for pause in open_pauses],
            "result": results.shown_form(row),
            "error": head.error,
            "usage": {name: getattr(head, name) for name in _USAGE},
            "last_seq": head.last_seq,
            "created_at": moment(launch.created_at),
            "updated_at": moment(head.updated_at),
            "max_cost_usd": launch.options.get("max_cost_usd"),
            "max_total_tokens": launch.options.get("max_total_tokens"),
            "flow_version": launch.options.get("flow_version"),
            "attachments": [name for name, _ in launch.options.get("attachments", ())],
        }
    )


def pause_view(pause: PauseRow, run: AskingRun) -> Pause:
    answer = pause.answer or {}
    return Pause.model_validate(
        {
            "id": pause.id,
            "run_id": run.id,
            "user_id": run.user_id,
            "metadata": run.metadata,
            "task": run.task,
            "kind": pause.kind,
            "status": pause.status,
            "agent_id": pause.agent_id,
            "scope": pause.request.get("scope", []),
            **{name: pause.request[name] for name in ASKED if name in pause.request},
            "expires_at": pause.expires_at and moment(pause.expires_at),
            "action": answer.get("action"),
            # The address that a login ends at holds a code.
            "answer": None if pause.request.get("needs_text") else answer.get("text"),
            "data": answer.get("data"),
            "decisions": answer.get("decisions", []),
            "answered_by": pause.answered_by,
            "answered_via": pause.answered_via,
            "created_at": moment(pause.created_at),
        }
    )


def event_view(event: EventRow, session_id: str, pauses: Mapping[str, PauseRow]) -> Event:
    return Event(
        seq=event.seq,
        type=event.type,
        session_id=session_id,
        run_id=event.run_id,
        scope=event.scope or [],
        agent_id=event.agent_id,
        at=moment(event.at),
        data={**_pointed_at(event, pauses), **(event.data or {})},
    )


def _pointed_at(event: EventRow, pauses: Mapping[str, PauseRow]) -> dict[str, Any]:
    """The text that an event does not copy, from the journal or from its pause."""
    data = event.data or {}
    if event.type == "turn.started":
        return {"turn": event.key}
    if event.type == "step.started":
        return {}
    if event.entry:
        return _from_journal(event.type, event.entry, data.get("call_id"))
    if "pause_id" in data and event.type != "pause.closed":
        fields = _ANSWERED if event.type == "pause.answered" else ("kind", *ASKED, "expires_at")
        return pause_view(pauses[data["pause_id"]], _NO_RUN).model_dump(mode="json", include=set(fields))
    return {}


def _from_journal(kind: str, entry: Entry, call_id: str | None) -> dict[str, Any]:
    data = entry.data
    if kind == "run.succeeded":
        return {"answer": entries.shown(entry).text}
    if kind == "run.interjected":
        return {"text": entry.text}
    if kind == "tool.started":
        return next(call.shown for call in entries.calls_of(entry) if call.id == call_id)
    if kind == "tool.completed":
        about = {name: data[name] for name in ("call_id", "tool", "status", "arguments") if name in data}
        return about | {"result": entry.text}
    if kind == "step.failed":
        return {"code": data["code"], "message": entry.text}
    if kind == "step.completed":
        text = json.loads(entry.text)["answer"] if "table" in data else entry.text
        return {"result": clip(text, _RESULT_CHARS)}
    turn = {"turn": entry.key, "stage": data["stage"], "round": data["round"]}
    turn["usage"] = entries.usage_of(entry).model_dump()
    if entry.kind == entries.FAILURE:
        return turn | {"code": data["code"], "message": entry.text}
    prose = entries.shown(entry)
    cut_off = data.get("cut_off", False)
    return turn | {"text": prose.text, "position": prose.answer, "model": data.get("model"), "cut_off": cut_off}


def asking_run_of(row: RunRow) -> AskingRun:
    return AskingRun(row.head.id, row.launch.user_id, row.launch.tenant_id, row.launch.metadata, row.launch.task)


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def local_date(seconds: float) -> str:
    """The day in this machine's time zone, as in 2031-05-17."""
    return moment(seconds).astimezone().date().isoformat()
