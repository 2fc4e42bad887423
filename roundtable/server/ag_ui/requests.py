"""What a client's request asks for: a new run, or answers to interrupts."""

import json
from collections.abc import Sequence
from functools import partial
from typing import Any

from ag_ui import core
from ag_ui.core import Message, RunAgentInput, TextPart

from roundtable.domain.errors import InvalidInputError
from roundtable.domain.runs import Pause
from roundtable.runtime.answer_forms import Decisions, Reply
from roundtable.runtime.service.threads import PauseReply, UserMessage


def last_message(messages: Sequence[Message]) -> UserMessage | None:
    """The user's last message. The earlier ones are not needed, since the session has its own record of them."""
    message = next((message for message in reversed(messages) if isinstance(message, core.UserMessage)), None)
    return UserMessage(message.id, _text(message), message is messages[-1]) if message else None


def replies(asked: RunAgentInput) -> list[PauseReply]:
    return [
        PauseReply(entry.interrupt_id, partial(_answer_of, entry.payload) if entry.status == "resolved" else None)
        for entry in asked.resume or ()
    ]


def launch_options(asked: RunAgentInput) -> dict[str, Any]:
    """The options of a new run. They are under a key of their own, since frontends forward other things too."""
    options = asked.forwarded_props.get("roundtable", {}) if isinstance(asked.forwarded_props, dict) else {}
    if not isinstance(options, dict):
        raise InvalidInputError("forwardedProps.roundtable must be an object.")
    if taken := options.keys() & {"task", "table", "session_id", "request_id"}:
        raise InvalidInputError(f"forwardedProps.roundtable cannot set '{min(taken)}', which the request itself gives.")
    return options


def _text(message: core.UserMessage) -> str:
    """The message's text. It names the parts that are skipped, or the panel would answer as if it had seen them."""
    if isinstance(message.content, str):
        return message.content
    texts = [part.text for part in message.content if isinstance(part, TextPart)]
    if skipped := [part.type for part in message.content if not isinstance(part, TextPart)]:
        if not "".join(texts).strip():
            raise InvalidInputError(
                "The message has no text. Send files to POST /v1/sources, and their ids in "
                "forwardedProps.roundtable.sources."
            )
        texts.append(f"(Attached, but left out since only text is read: {', '.join(skipped)}.)")
    return "\n\n".join(texts)


def _answer_of(payload: Any, pause: Pause) -> Reply | Decisions:
    if pause.calls:
        return Decisions(_decisions(payload, pause))
    if isinstance(payload, dict | list):
        return Reply(data=payload)
    return Reply(payload if isinstance(payload, str | None) else json.dumps(payload))


def _decisions(payload: Any, pause: Pause) -> Any:
    """Read the decisions. Other fields, such as edited arguments, are refused, lest an unapproved call run."""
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
