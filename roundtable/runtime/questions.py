"""What a run can ask a person. Each question is the dict that `pauses.park` stores."""

from collections.abc import Mapping, Sequence
from typing import Any

from roundtable.domain.limits import NO_CAP
from roundtable.domain.text import clean_json
from roundtable.tools.protocol import InputRequest

Question = dict[str, Any]

RUN_AGAIN = "run again"
SKIP = "skip"


def approval(key: str, agent_id: str, calls: Sequence[Mapping[str, Any]]) -> Question:
    tools = ", ".join(dict.fromkeys(call["tool"] for call in calls))
    return _question("approval", key, agent_id, f"May {agent_id} run {tools}?", calls=list(calls))


def unknown_outcome(key: str, agent_id: str, call: Mapping[str, Any]) -> Question:
    text = (
        f"The run stopped while {call['tool']} was working, so the call may or may not have taken effect. "
        "Check, then run it again or skip it."
    )
    return _question("unknown_outcome", key, agent_id, text, calls=[call], options=[RUN_AGAIN, SKIP])


def elicitation(key: str, agent_id: str, request: InputRequest) -> Question:
    return _question(
        "elicitation",
        key,
        agent_id,
        request.message,
        answer_schema=request.schema,
        missing_fields=list((request.schema or {}).get("required", ())),
        url=request.url,
        needs_text=request.needs_text,
    )


def budget(key: str, agent_id: str, attempt: int, account: str, cap: str, limit: float) -> Question:
    is_money = cap == "max_cost_usd"
    amount = f"${limit:,.10g}" if is_money else f"{limit:,.0f} tokens"
    text = f"The {account}'s cap of {amount} does not cover another call. Give a higher cap, or decline to stop here."
    field = {"type": "number" if is_money else "integer", "exclusiveMinimum": limit, "maximum": NO_CAP}
    return _question(
        "budget",
        key,
        agent_id,
        text,
        missing_fields=[cap],
        assumption="Answer with what has been paid for.",
        answer_schema={"type": "object", "properties": {cap: field}, "required": [cap], "additionalProperties": False},
        cap=account,
        attempt=attempt,
    )


def _question(kind: str, key: str, agent_id: str, text: str, **more: Any) -> Question:
    return dict(clean_json({"kind": kind, "key": key, "agent_id": agent_id, "question": text, **more}))
