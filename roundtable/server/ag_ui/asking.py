"""What a client's request asks for."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from ag_ui.core import Message, RunAgentInput, TextPart, UserMessage

from roundtable.domain.errors import InvalidInputError
from roundtable.runtime.serving.threads import Reply, Said
from roundtable.server.ag_ui.interrupts import answer_of


def last_said(messages: Sequence[Message]) -> Said | None:
    """The earlier ones are not needed, since the session has its own record of them."""
    message = next((message for message in reversed(messages) if isinstance(message, UserMessage)), None)
    return Said(message.id, _text(message), message is messages[-1]) if message else None


def replies(asked: RunAgentInput) -> list[Reply]:
    return [
        Reply(entry.interrupt_id, partial(answer_of, entry.payload) if entry.status == "resolved" else None)
        for entry in asked.resume or ()
    ]


def launch_options(asked: RunAgentInput) -> dict[str, Any]:
    """Under a key of their own, since frontends forward other things too."""
    options = asked.forwarded_props.get("roundtable", {}) if isinstance(asked.forwarded_props, dict) else {}
    if not isinstance(options, dict):
        raise InvalidInputError("forwardedProps.roundtable must be an object.")
    if taken := options.keys() & {"task", "table", "session_id", "request_id"}:
        raise InvalidInputError(f"forwardedProps.roundtable cannot set '{min(taken)}', which the request itself gives.")
    return options


def _text(message: UserMessage) -> str:
    """The protocol has other parts skipped. The task says so, or the panel would answer as if it had seen them."""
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
