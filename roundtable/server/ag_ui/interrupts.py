"""A pause as an interrupt, and a resume entry's payload as an answer."""

import json
from typing import Any

from ag_ui.core import Interrupt

from roundtable.domain.errors import InvalidInputError
from roundtable.domain.runs import Pause
from roundtable.runtime.answer_forms import Decisions, Reply

_DECISION = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}},
    "required": ["approved"],
    "additionalProperties": False,
}
_SHOWN = {"kind", "agent_id", "scope", "missing_fields", "options", "assumption", "url", "calls", "cap"}


def interrupt_of(pause: Pause) -> Interrupt:
    return Interrupt(
        id=pause.id,
        reason="tool_call" if pause.calls else "input_required",
        message=pause.question,
        tool_call_id=pause.calls[0].call_id if len(pause.calls) == 1 else None,
        response_schema=_DECISION if pause.calls else pause.answer_schema or {"type": "string"},
        expires_at=pause.expires_at.isoformat() if pause.expires_at else None,
        metadata={"roundtable": pause.model_dump(mode="json", include=_SHOWN)},
    )


def answer_of(payload: Any, pause: Pause) -> Reply | Decisions:
    if pause.calls:
        return Decisions(_decisions(payload, pause))
    if isinstance(payload, dict | list):
        return Reply(data=payload)
    return Reply(payload if isinstance(payload, str | None) else json.dumps(payload))


def _decisions(payload: Any, pause: Pause) -> Any:
    """Any other field, such as edited arguments, is refused: ignoring it would run a call that nobody approved."""
    match payload:
        case {"decisions": decisions, **rest} if not rest:
            return decisions
        case {"approved": bool(approved), **rest} if rest.keys() <= {"reason"}:
            decision = "approve" if approved else "reject"
            return [{"call_id": call.call_id, "decision": decision, **rest} for call in pause.calls]
    raise InvalidInputError(
        'This interrupt is about tool calls. Its payload is {"approved": true or false, "reason": ...}, '
        'or {"decisions": [...]} with one for each call. Arguments cannot be edited.',
        code="invalid_approval_response",
    )
