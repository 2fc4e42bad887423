"""Each type of event in one line. A type that is not here is passed over, or listed with its raw data."""

import json
from collections.abc import Callable
from typing import Any

from rich.text import Text

from roundtable.cli.text import styled, unbroken
from roundtable.cli.views.calls import ending, glimpse
from roundtable.cli.views.wording import speaker
from roundtable.domain.events import Event
from roundtable.domain.text import excerpt
from roundtable.report.wording import routed

Data = dict[str, Any]

_DEEDS = {
    "seat_round": "answered",
    "peer_ranking": "ranked the drafts",
    "synthesis": "wrote the answer",
    "code_task": "finished",
}
_NOT_DIRECT = {
    "code_task": "The manager cannot do a code task alone",
    "expected_files": "The manager cannot write the expected files alone",
}


def _routed(data: Data) -> str:
    decision = routed(data["route"], data["source"])
    return f"{decision}: {data['reason']}" if data["reason"] else decision


def _round(data: Data) -> str:
    manner = ", in turn" if data["execution_mode"] == "sequential" else ""
    return f"Round {data['round']}: {', '.join(data['seats'])}{manner}"


def _completed(data: Data) -> str:
    deed = _DEEDS.get(data["stage"], "")
    return f"{deed}: {data['position']}" if data["stage"] == "seat_round" and data["position"] else deed


def _failed(data: Data) -> str:
    return f"{'is absent' if data['stage'] == 'seat_round' else 'failed'}: {data['message']}"


def _not_direct(data: Data) -> str:
    cause = _NOT_DIRECT.get(data["reason"], "The manager gave no answer of its own")
    return f"{cause}, so every seat is asked."


def _retrying(data: Data) -> str:
    return f"Attempt {data['attempt']} follows in {data['delay_seconds']:g}s, after {data['code']}: {data['message']}"


def _approval(data: Data) -> str:
    need = "was interrupted in" if data["kind"] == "unknown_outcome" else "needs approval for"
    return f"{need} {', '.join(map(glimpse, data['calls']))}"


def _answered(data: Data) -> str:
    if data["decisions"]:
        rulings = (
            " ".join(filter(None, [one["decision"], one["call_id"], one["reason"] and f"({one['reason']})"]))
            for one in data["decisions"]
        )
        return f"was told: {', '.join(rulings)}"
    if data["action"] == "decline":
        return "goes on without an answer"
    if not (data["answer"] or data["data"]):
        return "was told to go on"
    return f"was told: {data['answer'] or json.dumps(data['data'], ensure_ascii=False)}"


_LINES: dict[str, Callable[[Data], str]] = {
    "run.queued": lambda data: f"Queued for the table {data['table']}.",
    "run.recovered": lambda data: "Going on from where the run stopped.",
    "run.retrying": _retrying,
    "session.escalated": lambda data: "The last answer was the manager's alone. This one goes to the panel.",
    "run.interjected": lambda data: f"A note for the manager: {data['text']}",
    "run.failed": lambda data: f"{data['code']}: {data['message']}",
    "intent.routed": _routed,
    "direct.skipped": _not_direct,
    "round.started": _round,
    "turn.completed": _completed,
    "turn.failed": _failed,
    # Without a reason nothing failed: the text gave way to tool calls.
    "turn.discarded": lambda data: f"gave up an attempt: {data['reason']}" if data["reason"] else "",
    "tool.started": lambda data: f"calls {glimpse(data)}",
    "tool.completed": lambda data: f"{data['tool']} {ending(data)}",
    "clarification.required": lambda data: f"asks: {data['question']}",
    "approval.required": _approval,
    "pause.answered": _answered,
    "validation.passed": lambda data: "The result passed its checks.",
    "validation.failed": lambda data: f"The result failed its checks: {data['reason']}",
}
_WORRYING = {"run.retrying", "turn.failed", "turn.discarded", "validation.failed"}


def narrate(event: Event) -> Text | None:
    if not (line := told(event)):
        return None
    is_worrying = event.type in _WORRYING or (event.type == "tool.completed" and event.data["status"] != "ok")
    indent = "  " if event.type.startswith("tool.") else ""
    return styled(indent, (_subject(event), "bold"), line, style="yellow" if is_worrying else "")


def log_line(event: Event) -> Text:
    detail = told(event) or (excerpt(json.dumps(event.data, ensure_ascii=False), 160) if event.data else "")
    line = unbroken(f"{event.seq:>4}  {event.at.astimezone():%H:%M:%S}  ", "dim")
    return line.append(styled((f"{event.type:<22}  ", "not dim cyan"), (_subject(event) + detail, "not dim")))


def told(event: Event) -> str:
    """What happened, without who did it. Empty if it is not worth telling."""
    describe = _LINES.get(event.type)
    return excerpt(describe(event.data), 400) if describe else ""


def _subject(event: Event) -> str:
    name = speaker(event.scope, event.agent_id)
    return name and (f"{name} " if event.agent_id else f"{name}: ")
