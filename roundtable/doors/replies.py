"""A run as every door tells of it, in data and in words, and a person's words as the answer to its question."""

import re
from typing import Any

from pydantic import BaseModel

from roundtable.domain.errors import InvalidInputError, RoundtableError, SetupError, StorageError
from roundtable.domain.events import Event
from roundtable.domain.runs import (
    Absence,
    Citation,
    Dissent,
    FieldResult,
    Pause,
    Result,
    Run,
    RunError,
    RunStatus,
    StopReason,
    Tally,
    Usage,
)
from roundtable.models.pricing import HOW_TO_GIVE_A_PRICE
from roundtable.report import wording
from roundtable.runtime.answer_forms import Decisions, Reply
from roundtable.telemetry.logs import logger

APPROVE = "approve"
REJECT = "reject"
DECLINE = "decline"


class RunReply(BaseModel):
    """Where a run stands: its answer with all that qualifies it, its next question, or its error."""

    run_id: str
    session_id: str
    status: RunStatus
    usage: Usage
    question: Pause | None = None
    error: RunError | None = None
    answer: str | None = None
    verdict: str | None = None
    data: Any = None
    agreement: float | None = None
    confidence: float | None = None
    accepted: bool | None = None
    tally: Tally | None = None
    fields: dict[str, FieldResult] = {}
    citations: list[Citation] = []
    dissent: list[Dissent] = []
    absent: list[Absence] = []
    assumptions: list[str] = []
    warnings: list[str] = []
    stop_reason: StopReason | None = None


def reply_of(run: Run) -> RunReply:
    return RunReply(
        run_id=run.id,
        session_id=run.session_id,
        status=run.status,
        usage=run.usage,
        question=run.pauses[0] if run.pauses else None,
        error=run.error,
        **{name: value for name, value in run.result or () if name in RunReply.model_fields},
    )


def answer_text(result: Result) -> str:
    """The answer, and the verdict that code counted if the answer does not give it."""
    counted = result.verdict if result.tally and result.tally.counted_by == "code" else None
    if counted and not re.search(rf"(?<!\w){re.escape(counted)}(?!\w)", result.answer, re.IGNORECASE):
        return f"{result.answer}\n\nAnswer: {counted}"
    return result.answer or ("" if result.data is None else wording.as_json(result.data))


def answer_with_facts(result: Result) -> str:
    """The answer with its data, its tally, its quotes and its doubts, for a reader who gets only text."""
    facts = [*wording.figures(result), *wording.tally_lines(result), *wording.qualifications(result)]
    lines = [f"{fact.label}: {fact}" for fact in facts]
    for citation in result.citations:
        source = wording.quote_source(citation)
        lines.append(f'{source.label}: {source.text}: "{citation.quote}"')
    if result.data is not None and (data := wording.as_json(result.data, indent=None)) != result.answer:
        lines.append(f"Data: {data}")
    return "\n\n".join(filter(None, [result.answer, "\n".join(lines)]))


def question_text(pause: Pause) -> str:
    """The question, with all that a person needs to decide it."""
    lines = [pause.question, pause.url]
    for call in pause.calls:
        lines += [f"{call.tool} {wording.as_json(call.arguments, indent=None)}", call.diff]
    lines += [f"{fact.label}: {fact}" for fact in wording.choices(pause.options, pause.assumption)]
    if pause.kind == "elicitation" and pause.answer_schema:
        lines.append(f"The answer's form: {wording.as_json(pause.answer_schema, indent=None)}")
    return "\n\n".join(filter(None, lines))


def how_to_answer(pause: Pause) -> str:
    if pause.calls:
        return f'Reply "{APPROVE}" or "{REJECT}".'
    return f'Reply with your answer, or with "{DECLINE}" to go on without one.'


def answer_in_words(pause: Pause, text: str) -> Reply | Decisions:
    """A message as an answer. Only the bare word approves, so that no remark can."""
    word = text.strip().strip("\"'.!").lower()
    if pause.calls and word in (APPROVE, REJECT):
        return Decisions([{"call_id": call.call_id, "decision": word} for call in pause.calls])
    if word == DECLINE:
        return Reply(action="decline")
    if pause.calls and word not in pause.options:
        raise InvalidInputError(f"This question is about tool calls. {how_to_answer(pause)}")
    return Reply(word if pause.calls else text)


def progress_text(event: Event) -> str | None:
    """A line for an event that shows the run moving on."""
    speaker = wording.speaker(event.scope, event.agent_id)
    if event.type == "turn.completed":
        return f"{speaker} has answered"
    if event.type in ("round.started", "turn.failed") and (description := wording.describe(event)):
        return f"{speaker} {description}" if event.type == "turn.failed" else str(description)
    return None


def fit_to_show(error: RoundtableError) -> RoundtableError:
    """Word an error for a server's caller, who cannot edit its tables and must not learn where its data is."""
    if error.code == "unknown_price":
        advice = "Cap tokens instead, or ask whoever runs this server to give the model a price."
        return SetupError(error.message.replace(HOW_TO_GIVE_A_PRICE, advice), code=error.code)
    if error.code not in (StorageError.code, "disk_full"):
        return error
    logger.warning("A request has failed. %s", error.message)
    return StorageError("The server cannot use its storage just now. Its log has the cause.", code=error.code)
