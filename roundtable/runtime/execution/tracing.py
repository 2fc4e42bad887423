"""What an operator sees of a run: a span and two log lines for each claim, and spans for its turns and tools."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from roundtable.models.observing import as_convention
from roundtable.models.protocol import Message
from roundtable.runtime import entries
from roundtable.runtime.leases import Claim
from roundtable.telemetry import logs
from roundtable.telemetry.logs import logger
from roundtable.telemetry.tracing import code_of, if_traced, tracing
from roundtable.tools.protocol import InputNeededError
from roundtable.workflow.turns import PausedError, StepFailedError, Turn
from roundtable_store.errors import LeaseLostError
from roundtable_store.journal import Entry
from roundtable_store.runs import RunRow

if TYPE_CHECKING:
    from roundtable.telemetry.spans import RunTrace, Span

_HARMLESS = (PausedError, InputNeededError, LeaseLostError)
_OUTCOMES = {"waiting_input": "waiting", "queued": "retrying"}
_WORDS = {
    "waiting": "is waiting for a person",
    "retrying": "will be retried",
    "handed_back": "was handed back",
    "cancelled": "was cancelled",
    "lost": "was lost to another owner",
    "interrupted": "was interrupted",
}


class ClaimTrace:
    """The work on a run from a claim until it waits, ends or is given up."""

    def __init__(self, claim: Claim, span: "Span | None") -> None:
        self._claim = claim
        self._span = span
        self._began = time.monotonic()

    def ended(self, row: RunRow, failure: StepFailedError | None) -> None:
        if self._span and failure:
            self._span.fail(failure.code, failure.message)
        if self._span and row.answer:
            answer = Message("assistant", entries.shown(row.answer).text)
            self._span.reveal("gen_ai.output.messages", [as_convention(answer, finish_reason="stop")])
        self._report(_OUTCOMES.get(row.head.status, row.head.status), failure.code if failure else None)

    def broke_off(self, error: BaseException) -> None:
        if isinstance(error, asyncio.CancelledError):
            self._report(self._claim.ended_by or "handed_back")
        elif isinstance(error, LeaseLostError):
            self._report(self._claim.ended_by or "lost")
        else:
            self._report("interrupted", code_of(error))

    def _report(self, outcome: str, code: str | None = None) -> None:
        if self._span:
            self._span.set({"roundtable.run.outcome": outcome})
        words = _WORDS.get(outcome, outcome) + (f" ({code})" if code else "")
        logger.info("Run %s %s, after %.2f s of work.", self._claim.row.head.id, words, time.monotonic() - self._began)


def log_fields(row: RunRow) -> dict[str, str]:
    """The `extra` of a log record about a run, made outside `traced`."""
    return {"run_id": row.head.id, "session_id": row.launch.session_id}


@contextmanager
def traced(claim: Claim) -> Iterator[ClaimTrace]:
    run, launch, _ = claim.row
    first = claim.lease.token == 1
    span = None
    with ExitStack() as stack:
        stack.enter_context(logs.working_on(run.id, launch.session_id))
        if trace := stack.enter_context(tracing(run.id, launch.session_id, _HARMLESS)):
            attributes = {
                # The conventions are moving from the first name to the second.
                "gen_ai.workflow.name": launch.table_name,
                "gen_ai.agent.name": launch.table_name,
                "roundtable.run.attempt": run.attempts,
                "roundtable.batch": launch.batch,
            }
            span = stack.enter_context(trace.stretch(launch.table_name, attributes, first=first))
            span.reveal("gen_ai.input.messages", [as_convention(Message("user", launch.task))])
        logger.info("Run %s %s (attempt %d).", run.id, "started" if first else "resumed", run.attempts)
        claim_trace = ClaimTrace(claim, span)
        try:
            yield claim_trace
        except BaseException as error:
            claim_trace.broke_off(error)
            raise


@if_traced
def turn_span(trace: "RunTrace", turn: Turn) -> Iterator[Callable[[Entry], Entry]]:
    def report(outcome: Entry) -> Entry:
        if outcome.kind == entries.FAILURE:
            span.fail(outcome.data["code"], outcome.text)
        return outcome

    attributes = {
        "gen_ai.agent.name": turn.agent_id,
        "roundtable.turn.stage": turn.stage,
        "roundtable.turn.round": turn.round,
    }
    with trace.span("invoke_agent", turn.agent_id, attributes) as span:
        yield report


@if_traced
def step_span(trace: "RunTrace", key: str, function: str) -> Iterator[Callable[[Entry], Entry]]:
    def report(outcome: Entry) -> Entry:
        if outcome.kind == entries.STEP_FAILURE:
            span.fail(outcome.data["code"], outcome.text)
        return outcome

    with trace.span("execute_tool", function, {"gen_ai.tool.name": function, "roundtable.step": key}) as span:
        yield report


@if_traced
def tool_span(trace: "RunTrace", call: entries.Call, agent_id: str) -> Iterator[Callable[[str], str]]:
    def report(result: str) -> str:
        span.reveal("gen_ai.tool.call.result", result)
        return result

    attributes = {
        "gen_ai.tool.name": call.name,
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": call.id,
        "gen_ai.agent.name": agent_id,
    }
    with trace.span("execute_tool", call.name, attributes) as span:
        span.reveal("gen_ai.tool.call.arguments", call.arguments)
        yield report
