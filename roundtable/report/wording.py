"""Numbers and states in words, the same in every format."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from roundtable.domain.runs import Run, Usage

STATES = {
    "succeeded": "Answered",
    "waiting_input": "Waiting",
    "failed": "Failed",
    "cancelled": "Cancelled",
    "running": "Running",
    "queued": "Queued",
    "pending": "Pending",
}
_STOPS = {
    "direct": "The manager answered alone",
    "unanimous": "The seats agreed",
    "finished": "No further round was needed",
    "stalled": "No seat changed its position",
    "max_rounds": "The last round was reached",
    "budget": "The spending cap was reached",
}
PAUSES = {
    "clarification": "has a question",
    "elicitation": "passes on a tool's question",
    "approval": "needs approval",
    "unknown_outcome": "was interrupted in a tool call",
    "budget": "reached the spending cap",
}
ROUTES = {
    "clarification": "decides to ask",
    "direct": "answers alone",
    "dispatch": "calls a round",
    "finish": "ends the discussion",
    "code": "hands the task to the table's code program",
}
OVERRULED = {"rule": " (by the table's rules)", "fallback": " (as a fallback)"}
DEEDS = {"peer_ranking": "ranks the drafts", "synthesis": "writes the answer", "code_task": "reports"}


def routed(route: str, source: str) -> str:
    """What the manager did."""
    return "is skipped" if source in ("caller", "table") and route != "code" else ROUTES.get(route, "decides")


def why_it_ended(run: Run) -> str:
    assert run.result
    return "The code program finished" if run.kind == "code" and not run.round else _STOPS[run.result.stop_reason]


def cost(usage: Usage | None, per: float = 1) -> str:
    if usage is None or usage.cost_usd is None:
        return "unknown"
    dollars = usage.cost_usd / per
    if dollars < 0.0001:
        return "under $0.0001" if dollars else "$0"
    return f"{_about(usage)}${dollars:,.{2 if dollars >= 1 else 4}f}"


def tokens(usage: Usage | None, per: int = 1) -> str:
    if usage is None:
        return "unknown"
    return f"{_about(usage)}{(usage.input_tokens + usage.output_tokens) / per:,.0f}"


def percent(share: float, places: int = 0) -> str:
    return f"{share:.{places}%}"


def p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def moment(at: datetime) -> str:
    return f"{at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def some(items: Sequence[object], limit: int = 20) -> str:
    """The first few, and how many more there are."""
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(map(str, items[:limit])) + more


def speaker(scope: Sequence[str], agent_id: str | None) -> str:
    return " / ".join(filter(None, [*scope, agent_id]))


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2)


def _about(usage: Usage) -> str:
    return "≈" if usage.estimated else ""
