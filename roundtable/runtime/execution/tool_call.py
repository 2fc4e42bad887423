"""One tool call, from its start to its recorded result. One that changes something never starts twice unasked."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import asdict
from functools import cached_property, partial
from typing import Any, NamedTuple

from roundtable.domain.text import clean_json, clean_text, clip, excerpt, fingerprint
from roundtable.domain.tooling import WebConfig
from roundtable.runtime import entries, questions
from roundtable.runtime.execution.context import RunContext
from roundtable.runtime.execution.events import NewEvent
from roundtable.runtime.execution.journal import InterruptedCallError, Start
from roundtable.runtime.execution.tracing import tool_span
from roundtable.telemetry.logs import logger
from roundtable.tools.protocol import (
    Answers,
    InputNeededError,
    InputRequest,
    Invocation,
    OutcomeUnknownError,
    Tool,
    ToolError,
)
from roundtable.workflow.turns import PausedError
from roundtable_store import StoreError
from roundtable_store.journal import Entry

MAX_INPUT_ROUNDS = 10
# A tool that keeps its own deadline gets a moment to report what it has.
_GRACE_SECONDS = 0.05


class ToolUser(NamedTuple):
    """Who calls a tool, and within which bounds."""

    agent_id: str
    scope: tuple[str, ...]
    web: WebConfig
    max_chars: int
    seconds: float
    numbers_lines: bool = False


class JournalledToolCall:
    """Below its key are its attempts: `start/N` if it changes something, and `input/N` if it needs a person."""

    def __init__(self, context: RunContext, user: ToolUser, call: entries.Call) -> None:
        self.call = call
        self.arguments: Mapping[str, Any] = call.arguments if isinstance(call.arguments, Mapping) else {}
        self._context = context
        self._journal = context.journal
        self._user = user
        self._changes = False
        self._invocation = Invocation(
            context.tool_context(call.id),
            context.sources,
            user.web,
            context.workspace,
            max_chars=user.max_chars,
            seconds=user.seconds,
            off_limits=context.services.own_files,
            numbers_lines=user.numbers_lines,
        )

    @property
    def has_begun(self) -> bool:
        return f"{self.call.key}/start/1" in self._journal

    @property
    def repeats_a_doubtful_call(self) -> bool:
        return any(result.data.get("doubtful") == self._fingerprint for result in self._journal.tool_results())

    def doubt(self) -> list[questions.Question]:
        """The question to ask, if the call started and left no outcome because the process stopped."""
        key = self.call.key
        attempt = 1
        while f"{key}/start/{attempt + 1}" in self._journal:
            attempt += 1
        has_outcome = key in self._journal or f"{key}/input/{attempt}" in self._journal
        if has_outcome or not self.has_begun or f"{key}/unknown/{attempt}" in self._context.closed.reruns:
            return []
        return [questions.unknown_outcome(f"{key}/unknown/{attempt}", self._user.agent_id, self.call.shown)]

    async def check(self, tool: Tool) -> str | None:
        """The call's diff, if it has one. Raises `ToolError` if it cannot work."""
        try:
            diff = await tool.check(self.arguments, self._invocation)
            return diff and clean_text(diff)
        except (ToolError, StoreError):
            raise
        except Exception as error:
            raise ToolError(f"{type(error).__name__}: {error}") from error

    async def run(self, tool: Tool, *, changes: bool) -> Entry:
        """The call's recorded result. Raises `PausedError` if the tool needs something from a person first."""
        self._changes = changes
        async with self._context.services.in_flight:
            return await self._record(partial(self._attempts, tool))

    async def answer(self, status: str, text: str, *, assumed: str | None = None) -> None:
        """Record a result without running the tool."""

        async def result() -> Entry:
            return self._result(status, text, assumed, arguments=self.call.arguments)

        await self._record(result)

    async def decline(self, status: str, text: str) -> None:
        """Like `answer`, for a call that was not allowed. The run's result says so."""
        self._changes = True
        await self.answer(status, text.strip())

    @cached_property
    def _fingerprint(self) -> str:
        return fingerprint([self.call.name, self.call.arguments])

    async def _record(self, make: Callable[[], Awaitable[Entry]]) -> Entry:
        completed = NewEvent("tool.completed", self._user.agent_id, self.call.key, scope=self._user.scope)
        return await self._journal.once(self.call.key, make, event=lambda _: completed)

    async def _attempts(self, tool: Tool) -> Entry:
        key = self.call.key
        user = self._user
        started = NewEvent("tool.started", user.agent_id, self.call.reply_key, {"call_id": self.call.id}, user.scope)
        attempt = 0
        while True:
            attempt += 1
            start = Start(f"{key}/start/{attempt}", started) if self._changes else None
            try:
                make = partial(self._attempt, tool, attempt, started)
                entry = await self._journal.once(f"{key}/input/{attempt}", make, start=start)
            except InterruptedCallError:
                # A person has decided, or `doubt` would have kept the call from coming here.
                decision = self._context.closed.reruns[f"{key}/unknown/{attempt}"]
                if decision.approved:
                    continue
                said = "It was interrupted, and may or may not have taken effect. The user chose not to repeat it."
                return self._result("skipped", f"{said} {decision.reason}".strip())
            if entry.kind == entries.RESULT:
                return entry
            self._take_answers(entry)

    async def _attempt(self, tool: Tool, attempt: int, started: NewEvent) -> Entry:
        """Run the tool once. Returns its result, or its request for input."""
        if not self._changes:
            self._context.events.post(started)
        try:
            with tool_span(self.call, self._user.agent_id) as report:
                return self._result("ok", report(await self._within_time(tool)))
        except InputNeededError as needed:
            if attempt > MAX_INPUT_ROUNDS:
                return self._result("error", "The tool kept asking for input, and was given up.")
            data = clean_json({"requests": [asdict(request) for request in needed.requests], "state": needed.state})
            return Entry(f"{self.call.key}/input/{attempt}", entries.INPUT, "", data)
        except ToolError as error:
            return self._result("unknown" if isinstance(error, OutcomeUnknownError) else "error", str(error))

    async def _within_time(self, tool: Tool) -> str:
        seconds = self._invocation.seconds
        timer = asyncio.timeout(seconds + _GRACE_SECONDS)
        try:
            async with timer:
                return await tool.run(self.arguments, self._invocation)
        except (ToolError, InputNeededError, StoreError):
            raise
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise ToolError("The tool cancelled its own call.") from None
        except Exception as error:
            if timer.expired():
                late = f"It timed out after {seconds:g} seconds."
                if self._changes:
                    raise OutcomeUnknownError(f"{late} It may still take effect, so do not just repeat it.") from None
                raise ToolError(late) from None
            logger.debug("The tool %s raised", self.call.name, exc_info=True)
            raise ToolError(f"{type(error).__name__}: {error}") from error

    def _take_answers(self, asked: Entry) -> None:
        """Hand the person's answers to the next attempt. Raises `PausedError` if some are still missing."""
        requests = {f"{asked.key}/{fields['id']}": InputRequest(**fields) for fields in asked.data["requests"]}
        given = self._context.closed.inputs
        if unanswered := [key for key in requests if key not in given]:
            raise PausedError([questions.elicitation(key, self._user.agent_id, requests[key]) for key in unanswered])
        self._invocation.answers = Answers({r.id: given[key] for key, r in requests.items()}, asked.data["state"])

    def _result(self, status: str, text: str, assumed: str | None = None, arguments: object = None) -> Entry:
        """`arguments` are for a call that never starts, so that no other event shows them."""
        call = self.call
        invocation = self._invocation
        warnings = []
        if status == "unknown":
            warnings.append(f"A call of {call.name} by {self._user.agent_id} may or may not have taken effect.")
        elif self._changes and status in ("rejected", "refused", "skipped"):
            warnings.append(f"A call of {call.name} by {self._user.agent_id} was {status}.")
        elif status == "error" and call.id in self._context.closed.approvals:
            warnings.append(f"An approved call of {call.name} by {self._user.agent_id} failed. {excerpt(text, 200)}")
        if len(text) > invocation.max_chars:
            text = f"{clip(text, invocation.max_chars)}\n(Cut from {len(text):,} characters.)"
            warnings.append(f"A long result of {call.name} was cut.")
        about = {"call_id": call.id, "tool": call.name, "status": status}
        more = {
            "sources": invocation.saved_sources,
            "files": sorted(invocation.changed_files),
            "notes": warnings,
            "assumed": assumed,
            "arguments": arguments,
            "doubtful": status in ("unknown", "skipped") and self._fingerprint,
            "by": self._changes and [*self._user.scope, self._user.agent_id],
            "action": self._changes and f"{call.name} {excerpt(json.dumps(call.arguments, ensure_ascii=False), 160)}",
        }
        data = clean_json(about | {name: value for name, value in more.items() if value})
        return Entry(call.key, entries.RESULT, clean_text(text), data)
