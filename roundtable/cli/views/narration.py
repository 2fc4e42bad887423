"""Each type of event in one line. An unknown type is passed over, or listed with its raw data."""

from rich.text import Text

from roundtable.cli.text import styled, unbroken
from roundtable.cli.views.calls import brief_call, call_outcome
from roundtable.domain.events import Event
from roundtable.domain.text import excerpt
from roundtable.report.wording import as_json, describe, speaker

_FINISHED = {
    "seat_round": "answered",
    "position": "was asked again for its vote",
    "peer_ranking": "ranked the drafts",
    "synthesis": "wrote the answer",
    "code_task": "finished",
    "flow": "replied",
}
_TROUBLE = {"run.retrying", "step.failed", "turn.failed", "turn.discarded", "validation.failed"}


def narrate(event: Event) -> Text | None:
    if not (line := what_happened(event)):
        return None
    is_trouble = event.type in _TROUBLE or (event.type == "tool.completed" and event.data["status"] != "ok")
    indent = "  " if event.type.startswith("tool.") else ""
    return styled(indent, (_subject(event), "bold"), line, style="yellow" if is_trouble else "")


def log_line(event: Event) -> Text:
    detail = what_happened(event) or (excerpt(as_json(event.data, indent=None), 160) if event.data else "")
    line = unbroken(f"{event.seq:>4}  {event.at.astimezone():%H:%M:%S}  ", "dim")
    return line.append(styled((f"{event.type:<22}  ", "not dim cyan"), (_subject(event) + detail, "not dim")))


def what_happened(event: Event) -> str:
    """The event in words, without who did it. Empty if it is not worth a line."""
    return excerpt(str(describe(event) or _progress(event)), 400)


def _progress(event: Event) -> str:
    """Words for the events that the reports and the web app draw, or leave out."""
    match event.type, event.data:
        case "run.queued", {"table": table}:
            return f"Queued for the table {table}."
        case "turn.completed", {"stage": "seat_round" | "position", "position": position} if position:
            return f"answered: {position}"
        case "turn.completed", {"stage": stage}:
            return _FINISHED.get(stage, "")
        case "turn.discarded", {"reason": reason} if reason:  # Without one, the text only gave way to tool calls.
            return f"gave up an attempt: {reason}"
        case "step.started", {"step": step}:
            return f"Step {step} begins."
        case "tool.started", call:
            return f"calls {brief_call(call)}"
        case "tool.completed", call:
            return f"{call['tool']} {call_outcome(call)}"
        case "clarification.required", {"question": question}:
            return f"asks: {question}"
        case "approval.required", {"kind": kind, "calls": calls}:
            need = "was interrupted in" if kind == "unknown_outcome" else "needs approval for"
            return f"{need} {', '.join(map(brief_call, calls))}"
    return "The result passed its checks." if event.type == "validation.passed" else ""


def _subject(event: Event) -> str:
    name = speaker(event.scope, event.agent_id)
    return name and (f"{name} " if event.agent_id and event.type != "pause.closed" else f"{name}: ")
