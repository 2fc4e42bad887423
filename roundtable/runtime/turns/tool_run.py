"""One tool call, from its start to its recorded result. One that changes something never starts twice unasked."""

import asyncio
import json
from collections.abc import Mapping
from dataclasses import asdict
from functools import cached_property
from itertools import count
from typing import Any

from roundtable.domain.text import clean_json, clean_text, excerpt, fingerprint
from roundtable.runtime import entries, questions
from roundtable.runtime.entries import Call
from roundtable.runtime.observing import tool_span
from roundtable.runtime.turns.scribe import Note
from roundtable.runtime.turns.sitting import Sitting
from roundtable.telemetry.logs import logger
from roundtable.tools.protocol import (
    Answers,
    InputNeededError,
    InputRequest,
    Invocation,
    OutcomeUnknownError,
    Tool,
    ToolContext,
    ToolError,
)
from roundtable.workflow.briefing import clip
from roundtable_store import StoreError
from roundtable_store.journal import Entry

MAX_INPUT_ROUNDS = 10
# A tool that keeps its own deadline gets a moment to report what it has.
_GRACE_SECONDS = 0.05


class ToolRun:
    def __init__(self, sitting: Sitting, agent_id: str, call: Call, seconds: float | None) -> None:
        work, table = sitting.work, sitting.cast.place.table
        self.call = call
        self.arguments: Mapping[str, Any] = call.arguments if isinstance(call.arguments, Mapping) else {}
        self._scribe, self._closed, self._agent_id = sitting.scribe, work.record.closed, agent_id
        self.status: str | None = None
        self._work, self._scope = work, sitting.cast.place.scope
        self._changes = False
        self._invocation = Invocation(
            # A copy, so that a tool that edits it does not change what the next one gets.
            ToolContext(clean_json(work.options.context), sitting.state.run_id, work.claim.row.launch.user_id, call.id),
            work.library,
            table.web,
            work.workspace,
            max_chars=table.max_tool_result_chars,
            seconds=seconds or table.tool_timeout_seconds,
            off_limits=work.services.own_files,
        )

    @property
    def has_begun(self) -> bool:
        return self._scribe.find(f"{self.call.key}/start/1") is not None

    @property
    def repeats_a_doubtful_call(self) -> bool:
        return any(result.data.get("doubtful") == self._sameness for result in self._work.tool_results())

    @cached_property
    def _sameness(self) -> str:
        return fingerprint([self.call.name, self.call.arguments])

    def doubt(self) -> list[questions.Question]:
        """The question to ask, if the call started and left no outcome because the process stopped."""
        find, key, attempt = self._scribe.find, self.call.key, 1
        while find(f"{key}/start/{attempt + 1}"):
            attempt += 1
        settled = find(key) or find(f"{key}/input/{attempt}") or f"{key}/unknown/{attempt}" in self._closed.reruns
        if settled or not self.has_begun:
            return []
        return [questions.unknown_outcome(f"{key}/unknown/{attempt}", self._agent_id, self.call.shown)]

    async def check(self, tool: Tool) -> str | None:
        """The call's diff, if it has one. Raises `ToolError` if it cannot work."""
        try:
            diff = await tool.check(self.arguments, self._invocation)
            return diff and clean_text(diff)
        except (ToolError, StoreError):
            raise
        except Exception as error:
            raise ToolError(f"{type(error).__name__}: {error}") from error

    async def complete(self, tool: Tool, *, changes: bool) -> list[questions.Question]:
        """Record the call's result, or return what a person must be asked first."""
        self._changes = changes
        for attempt in count(1):
            wish = self._scribe.find(f"{self.call.key}/input/{attempt}")
            if not wish and self._scribe.find(f"{self.call.key}/start/{attempt}"):
                # A person has ruled on it, or `doubt` would have kept the call from coming here.
                ruling = self._closed.reruns[f"{self.call.key}/unknown/{attempt}"]
                if not ruling.approved:
                    said = "It was interrupted, and may or may not have taken effect. The user chose not to repeat it."
                    await self.turn_down("skipped", f"{said} {ruling.reason}")
                    break
            elif not (wish := wish or await self._try_in_traffic(tool, attempt)):
                break
            elif asked := self._take_answers(wish):
                return asked
        return []

    async def turn_down(self, status: str, text: str) -> None:
        """A call that did not run as asked. The run's result says so."""
        self._changes = True
        await self.finish(status, text.strip(), f"A call of {self.call.name} by {self._agent_id} was {status}.")

    async def finish(self, status: str, text: str, *notes: str, assumed: str | None = None) -> None:
        call, invocation, self.status = self.call, self._invocation, status
        if status == "unknown":
            notes = (*notes, f"A call of {call.name} by {self._agent_id} may or may not have taken effect.")
        if len(text) > invocation.max_chars:
            text = f"{clip(text, invocation.max_chars)}\n(Cut from {len(text):,} characters.)"
            notes = (*notes, f"A long result of {call.name} was cut.")
        about = {"call_id": call.id, "tool": call.name, "status": status}
        more = {
            "sources": invocation.saved_sources,
            "files": sorted(invocation.changed_files),
            "notes": notes,
            "assumed": assumed,
            "doubtful": status in ("unknown", "skipped") and self._sameness,
            "by": self._changes and [*self._scope, self._agent_id],
            "action": self._changes and f"{call.name} {excerpt(json.dumps(call.arguments, ensure_ascii=False), 160)}",
        }
        data = clean_json(about | {name: value for name, value in more.items() if value})
        entry = Entry(call.key, entries.RESULT, clean_text(text), data)
        await self._scribe.write(entry, Note("tool.completed", self._agent_id, call.key))

    async def _try_in_traffic(self, tool: Tool, attempt: int) -> Entry | None:
        async with self._work.services.traffic:
            return await self._try(tool, attempt)

    async def _try(self, tool: Tool, attempt: int) -> Entry | None:
        """Run the tool once. Records its result, or else records and returns its wish for input."""
        call, scribe = self.call, self._scribe
        started = Note("tool.started", self._agent_id, call.reply_key, {"call_id": call.id})
        if self._changes:
            # Awaited and fenced: from here on the approval is used up, whatever happens.
            await scribe.write(Entry(f"{call.key}/start/{attempt}", entries.START, "", {}), started)
        else:
            scribe.check_lease()
            scribe.tell(started)
        try:
            with tool_span(call, self._agent_id) as report:
                status, text = "ok", report(await self._within_time(tool))
        except InputNeededError as needed:
            if attempt <= MAX_INPUT_ROUNDS:
                data = clean_json({"requests": [asdict(request) for request in needed.requests], "state": needed.state})
                return await scribe.write(Entry(f"{call.key}/input/{attempt}", entries.INPUT, "", data))
            status, text = "error", "The tool kept asking for input, and was given up."
        except ToolError as error:
            status, text = "unknown" if isinstance(error, OutcomeUnknownError) else "error", str(error)
        await self.finish(status, text)
        return None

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

    def _take_answers(self, wish: Entry) -> list[questions.Question]:
        """Hand the person's answers to the next attempt, or return the questions that still lack one."""
        requests = {f"{wish.key}/{fields['id']}": InputRequest(**fields) for fields in wish.data["requests"]}
        given = self._closed.inputs
        if unanswered := [key for key in requests if key not in given]:
            return [questions.elicitation(key, self._agent_id, requests[key]) for key in unanswered]
        self._invocation.answers = Answers({r.id: given[key] for key, r in requests.items()}, wish.data["state"])
        return []
