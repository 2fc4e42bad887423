"""How turns are written in the journal, and read back."""

import hashlib
from typing import Any

from roundtable.domain.runs import Usage
from roundtable.models.calling import Answered
from roundtable.models.prose import Prose
from roundtable.models.protocol import ModelRequest
from roundtable.workflow.result import prose_of
from roundtable.workflow.turns import Spoken, StepFailedError, Turn
from roundtable_store.journal import Entry

REPLY = "reply"
FAILURE = "failure"


def reply_entry(turn: Turn, answered: Answered) -> Entry:
    return Entry(turn.key, REPLY, answered.reply.text, _about(turn, answered))


def failure_entry(turn: Turn, code: str, message: str, answered: Answered | None = None) -> Entry:
    return Entry(turn.key, FAILURE, message, _about(turn, answered) | {"code": code})


def spoken_of(entry: Entry) -> Spoken:
    return Spoken(entry.key, entry.text, entry.data.get("cut_off", False), entry.data.get("notes", ()))


def failure_of(entry: Entry) -> StepFailedError:
    return StepFailedError(entry.data["code"], entry.text, [entry.key])


def shown(entry: Entry) -> Prose:
    return prose_of(entry.data["stage"], spoken_of(entry))


def usage_of(entry: Entry) -> Usage:
    if "usage" not in entry.data:
        return Usage()
    read, written, cost = entry.data["usage"]
    estimated = entry.data.get("estimated", False)
    return Usage(model_calls=1, input_tokens=read, output_tokens=written, cost_usd=cost, estimated=estimated)


def _about(turn: Turn, answered: Answered | None) -> dict[str, Any]:
    data: dict[str, Any] = {"stage": turn.stage, "round": turn.round}
    if answered:
        usage = answered.usage
        data["model"] = answered.model
        data["request"] = _request_hash(answered.request)
        data["usage"] = [usage.input_tokens, usage.output_tokens, usage.cost_usd]
        unusual = {"estimated": usage.estimated, "cut_off": answered.reply.cut_off, "notes": answered.notes}
        data |= {name: value for name, value in unusual.items() if value}
    return data


def _request_hash(request: ModelRequest) -> str:
    text = "\0".join(f"{message.role}\0{message.content}" for message in request.messages)
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
