"""The manager's reply: the schema that asks for it, and a lenient reading of what comes back."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from roundtable.domain.text import excerpt
from roundtable.models.json_replies import json_values

KINDS = ("clarification", "direct", "dispatch", "finish")
GENERAL_QUESTION = "What else should I know about the goal, the constraints or the result that you want?"

# These go into checkpoints and events, which must stay small whatever a model writes.
_REASON_CHARS = 200
_TEXT_CHARS = 4000
_MAX_ITEMS = 20


@dataclass(slots=True)
class Decision:
    kind: str
    reason: str = ""
    source: str = "manager"
    question: str = ""
    missing_fields: Sequence[str] = ()
    options: Sequence[str] = ()
    assumption: str = ""
    answer: str = ""
    sequential: bool = False
    # The seats as the manager named them, each with its brief.
    seats: Sequence[tuple[str, str]] = field(default=())


def decision_schema(kinds: Sequence[str], seat_ids: Sequence[str]) -> dict[str, Any]:
    """Offers only what the manager may do now. `reason` is first, so that the model thinks before it picks."""
    text = {"type": "string"}
    texts = {"type": "array", "items": {"type": "string"}}
    seat = _object({"id": {"type": "string", "enum": list(seat_ids)}, "brief": text}, ["id"])
    properties: dict[str, Any] = {"reason": text, "decision": {"type": "string", "enum": list(kinds)}}
    if "clarification" in kinds:
        properties |= {"question": text, "missing_fields": texts, "options": texts}
    properties["assumption"] = text
    if "direct" in kinds:
        properties["answer"] = text
    properties["execution_mode"] = {"type": "string", "enum": ["parallel", "sequential"]}
    properties["seats"] = {"type": "array", "items": seat}
    return _object(properties, ["reason", "decision"])


def read_decision(text: str, *, cut_off: bool = False) -> Decision | None:
    for value in json_values(text, cut_off=cut_off, lenient=True):
        reply = value[0] if isinstance(value, list) and len(value) == 1 else value
        if isinstance(reply, dict):
            reply = {key.strip().lower(): item for key, item in reply.items()}
            if (kind := _text(reply.get("decision")).lower()) in KINDS:
                return _decision(kind, reply)
    return None


def clarification_question(fields: Mapping[str, Any]) -> dict[str, Any]:
    """A seat's question, held to the same bounds as the manager's."""
    asked = _decision("clarification", fields)
    return {
        "question": asked.question or GENERAL_QUESTION,
        "missing_fields": asked.missing_fields,
        "options": asked.options,
        "assumption": asked.assumption or None,
    }


def match_seat(name: str, seat_ids: Sequence[str]) -> str | None:
    """The one seat that a name can mean, whatever its case, quotes and spaces."""
    if name in seat_ids:
        return name
    matches = [seat for seat in seat_ids if _plain(seat) == _plain(name)]
    return matches[0] if len(matches) == 1 else None


def _decision(kind: str, reply: Mapping[str, Any]) -> Decision:
    seats = [seat if isinstance(seat, dict) else {"id": seat} for seat in _items(reply.get("seats"))]
    return Decision(
        kind,
        reason=excerpt(_text(reply.get("reason"))[: 2 * _REASON_CHARS], _REASON_CHARS),
        question=_bounded(reply.get("question")),
        missing_fields=_texts(reply.get("missing_fields")),
        options=_texts(reply.get("options")),
        assumption=_bounded(reply.get("assumption")),
        answer=_text(reply.get("answer")),
        sequential=_text(reply.get("execution_mode")).lower() == "sequential",
        seats=[(_text(seat.get("id") or seat.get("name")), _bounded(seat.get("brief"))) for seat in seats],
    )


def _object(properties: dict[str, Any], required: list[str]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def _text(value: Any) -> str:
    return str(value).strip() if isinstance(value, str | int | float) else ""


def _bounded(value: Any) -> str:
    text = _text(value)
    return text if len(text) <= _TEXT_CHARS else text[: _TEXT_CHARS - 1] + "…"


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []


def _texts(value: Any) -> list[str]:
    return list(dict.fromkeys(filter(None, map(_bounded, _items(value)))))[:_MAX_ITEMS]
