"""Each type of event in one line. A type that is not here is passed over, or listed with its raw data."""

import json
from collections.abc import Callable
from typing import Any

from rich.text import Text

from roundtable.cli.text import styled, unbroken
from roundtable.domain.events import Event
from roundtable.domain.text import excerpt

Data = dict[str, Any]

_ROUTES = {
    "clarification": "has a question",
    "direct": "answers alone",
    "dispatch": "calls a round",
    "finish": "ends the discussion",
}
_DEEDS = {"seat_round": "answered", "peer_ranking": "ranked the drafts", "synthesis": "wrote the answer"}


def _routed(data: Data) -> str:
    is_skipped = data["source"] in ("caller", "table")
    decision = "is skipped" if is_skipped else _ROUTES.get(data["route"], "decides")
    return f"{decision}: {data['reason']}" if data["reason"] else decision


def _round(data: Data) -> str:
    manner = ", in turn" if data["execution_mode"] == "sequential" else ""
    return f"Round {data['round']}: {', '.join(data['seats'])}{manner}"


def _completed(data: Data) -> str:
    deed = _DEEDS.get(data["stage"], "")
    return f"{deed}: {data['position']}" if data["stage"] == "seat_round" and data["position"] else deed


def _failed(data: Data) -> str:
    return f"{'is absent' if data['stage'] == 'seat_round' else 'failed'}: {data['message']}"


_LINES: dict[str, Callable[[Data], str]] = {
    "run.queued": lambda data: f"Queued for the table {data['table']}.",
    "run.recovered": lambda data: "Going on from where the run stopped.",
    "run.failed": lambda data: f"{data['code']}: {data['message']}",
    "intent.routed": _routed,
    "direct.skipped": lambda data: "The manager gave no answer of its own, so every seat is asked.",
    "round.started": _round,
    "turn.completed": _completed,
    "turn.failed": _failed,
    "turn.discarded": lambda data: f"gave up an attempt: {data['reason']}",
    "clarification.required": lambda data: f"asks: {data['question']}",
    "pause.answered": lambda data: (
        "goes on without an answer"
        if data["action"] == "decline"
        else f"was told: {data['answer'] or json.dumps(data['data'], ensure_ascii=False)}"
    ),
    "validation.failed": lambda data: data["reason"],
}
_WORRYING = {"turn.failed", "turn.discarded", "validation.failed"}


def narrate(event: Event) -> Text | None:
    if not (line := _line(event)):
        return None
    speaker = f"{event.agent_id} " if event.agent_id else ""
    return styled((speaker, "bold"), line, style="yellow" if event.type in _WORRYING else "")


def log_line(event: Event) -> Text:
    detail = _line(event) or (excerpt(json.dumps(event.data, ensure_ascii=False), 160) if event.data else "")
    speaker = f"{event.agent_id} " if event.agent_id else ""
    line = unbroken(f"{event.seq:>4}  {event.at.astimezone():%H:%M:%S}  ", "dim")
    return line.append(styled((f"{event.type:<22}  ", "not dim cyan"), (speaker + detail, "not dim")))


def _line(event: Event) -> str:
    describe = _LINES.get(event.type)
    return excerpt(describe(event.data), 400) if describe else ""
