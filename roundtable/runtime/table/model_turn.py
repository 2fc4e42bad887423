"""A turn by a model: call it, run the tools that it asks for, and call it again until it answers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from roundtable.models.calling import CompletedCall
from roundtable.models.prose import read_prose
from roundtable.models.protocol import LastRequest, Message, ModelError, ModelRequest, ToolCall, ToolSpec
from roundtable.runtime import entries
from roundtable.runtime.execution.budget import Reservation
from roundtable.runtime.execution.deferring import DeferredCall
from roundtable.runtime.execution.journal import Reuse
from roundtable.runtime.execution.model_calls import caller_for, failed_turn, postpone_in_batch
from roundtable.runtime.table.context import TableContext
from roundtable.runtime.table.live_text import LiveText
from roundtable.runtime.table.seat_tools import seat_tools, tools_by_seat
from roundtable.runtime.table.tool_calls import ToolCalls
from roundtable.tools.protocol import ToolError
from roundtable.workflow.state import MANAGER_DISPATCH, SEAT_ROUND, place_of
from roundtable.workflow.turns import PausedError, StepFailedError, Turn
from roundtable_store.journal import Entry

_NO_MORE_CALLS = "\n\n(That was the last tool call allowed. Answer now, with what you have.)"
# Calls past the limit are answered with an error, but only so many of them.
_SPARE_CALLS = 20


class ModelTurn:
    def __init__(self, context: TableContext, turn: Turn, text: LiveText, reservation: Reservation) -> None:
        self._context = context
        self._turn = turn
        if turn.stage == MANAGER_DISPATCH:
            self._turn = replace(turn, facts={**turn.facts, "seat_tools": tools_by_seat(context, turn.key)})
        self._text = text
        self._reservation = reservation
        chain = context.resolved.models.get(turn.agent_id, ())
        seconds = context.snapshot.table.seat_timeout_seconds
        self._caller = caller_for(context.run, chain, seconds, text, reservation)
        self._tool_names: list[str] = []
        self._tool_use: list[Message] = []
        self._warnings: list[str] = []
        self._assumptions: list[str] = []

    async def outcome(self) -> Entry:
        """The turn's reply or failure, not yet recorded. Raises `PausedError` if it needs a person."""
        turn = self._turn
        try:
            return await self._converse(await self._tools() if turn.stage == SEAT_ROUND else None)
        except (ModelError, StepFailedError) as error:
            return failed_turn(self._context.run, turn, error, self._warnings)
        except ToolError as error:
            if doubts := ToolCalls(self._context, turn, {}).doubts():
                raise PausedError(doubts) from None
            postpone_in_batch(self._context.run, StepFailedError("tool_unavailable", str(error), passing=True), None)
            return entries.failure_entry(turn, "tool_unavailable", str(error), passing=True)

    async def _converse(self, tools: ToolCalls | None) -> Entry:
        journal = self._context.run.journal
        reuse = Reuse(self._turn.key, self._request_hashes, self._warn_of_change) if journal.parent else None
        step = 0
        while True:
            step += 1
            # Not below the attempt's key: a turn made again after a failure must keep what it has done.
            key = f"{place_of(self._turn.key)}/model/{step}"
            entry = await journal.once(key, partial(self._call, key, tools), reservation=self._reservation, reuse=reuse)
            if not tools or entry.kind != entries.CALLS:
                return entry
            self._add_tool_use(entry, await tools.results(entry), is_last=not tools.calls_left)

    async def _tools(self) -> ToolCalls:
        context = self._context
        turn = self._turn
        if context.run.claim.is_replay and (parent := context.run.journal.parent):
            tools = ToolCalls(context, turn, {})
            first = parent.recorded.get(f"{place_of(turn.key)}/model/1") or parent.recorded.get(turn.key)
            self._tool_names = first.data.get("tools", []) if first else []
        else:
            tools = ToolCalls(context, turn, await seat_tools(context, turn.agent_id, self._warnings))
            self._tool_names = [spec.name for spec in tools.offered]
        if self._tool_names:
            facts = {"tools": self._tool_names, "actions": tools.earlier_actions()}
            self._turn = replace(turn, facts={**turn.facts, **facts})
        return tools

    async def _call(self, key: str, tools: ToolCalls | None) -> Entry:
        """Call the model. Returns its tool calls under `key`, or else the turn's outcome."""
        offered = tools.offered if tools else ()
        is_last = tools is not None and not tools.calls_left
        run = self._context.run
        deferral = DeferredCall(run.services.store, run.claim, run.deferred, key, self._reservation)
        call = await self._caller.call(lambda: self._requests(offered, is_last=is_last), deferral)
        if not (tools and tools.calls_left and call.reply.tool_calls):
            return self._last_entry(call)
        self._text.withdraw()
        wanted = call.reply.tool_calls[: tools.calls_left + _SPARE_CALLS]
        return entries.calls_entry(key, self._context.state.run_id, self._turn, wanted, call, tools=self._tool_names)

    def _requests(self, tools: Sequence[ToolSpec], *, is_last: bool = False) -> Iterator[ModelRequest]:
        turn = self._turn
        request = partial(LastRequest, withdrawn_tools=tools) if is_last else partial(ModelRequest, tools=tools)
        for messages in self._context.messages.versions(turn, self._tool_use):
            yield request(
                agent_id=turn.agent_id,
                stage=turn.stage,
                round=turn.round,
                messages=messages,
                schema=turn.schema,
                closing_lines=turn.closing_lines,
                reasoning_effort=self._context.state.reasoning_effort,
            )

    def _request_hashes(self) -> Iterator[str]:
        return map(entries.request_hash, self._requests(()))

    def _warn_of_change(self) -> None:
        if self._context.run.options.fork:
            agent_id = self._turn.agent_id
            self._warnings.append(f"The fork changed an earlier prompt of {agent_id}, so it was paid for anew.")

    def _add_tool_use(self, reply: Entry, results: Sequence[Entry], *, is_last: bool) -> None:
        # The provider's id goes back to it, unless that would make two calls look alike.
        taken = {"", *(message.tool_call_id for message in self._tool_use)}
        calls = []
        for call in entries.calls_of(reply):
            sent_id = call.id if call.provider_id in taken else call.provider_id
            calls.append(ToolCall(call.name, call.arguments, sent_id))
            taken.add(call.provider_id)
        self._tool_use.append(Message("assistant", reply.text, calls, provider_data=reply.data.get("provider_data")))
        for sent, result in zip(calls, results, strict=True):
            text = result.text + (_NO_MORE_CALLS if is_last and result is results[-1] else "")
            self._tool_use.append(Message("tool", text, tool_call_id=sent.id, is_error=result.data["status"] != "ok"))
        self._warnings += [warning for entry in (reply, *results) for warning in entries.warnings_of(entry)]
        self._assumptions += [result.data["assumed"] for result in results if "assumed" in result.data]
        if is_last:
            limit = self._context.snapshot.table.max_tool_calls
            self._warnings.append(f"{self._turn.agent_id} reached the limit of {limit} tool calls.")

    def _last_entry(self, call: CompletedCall) -> Entry:
        reply = call.reply
        about = {
            "warnings": self._warnings,
            "tools": self._tool_names,
            "seat_tools": self._turn.facts.get("seat_tools"),
        }
        # A short reply may be nothing but closing lines.
        has_text = read_prose(reply.text).text if len(reply.text) < 500 else reply.text.strip()
        if has_text or self._turn.schema is not None:
            return entries.reply_entry(self._turn, reply.text, call, assumptions=self._assumptions, **about)
        if reply.tool_calls:
            cause = "called tools when it could not, and gave no answer"
        else:
            cause = "used up max_tokens before it wrote anything" if reply.cut_off else "sent an empty reply"
        return entries.failure_entry(self._turn, "empty_reply", f"{call.model} {cause}.", call, **about)
