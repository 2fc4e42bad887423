"""A turn by a model: call it, run the tools that it asks for, and call it again until it answers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

from roundtable.models.calling import Answered, Caller
from roundtable.models.prose import read_prose
from roundtable.models.protocol import Message, ModelError, ModelRequest, ToolCall, ToolSpec
from roundtable.runtime import entries
from roundtable.runtime.turns.broadcast import Broadcast
from roundtable.runtime.turns.equipment import equip
from roundtable.runtime.turns.sitting import Sitting
from roundtable.runtime.turns.tool_calls import ToolCalls
from roundtable.tools.protocol import ToolError
from roundtable.workflow.state import SEAT_ROUND, place_of
from roundtable.workflow.turns import PausedError, Turn
from roundtable_store.journal import Entry

_NO_MORE_CALLS = "\n\n(That was the last tool call allowed. Answer now, with what you have.)"
# Calls past the limit are answered with an error, but only so many of them.
_SPARE_CALLS = 20


async def converse(sitting: Sitting, turn: Turn, broadcast: Broadcast) -> Entry:
    """The turn's outcome, not yet recorded. Raises `PausedError` if it needs a person."""
    conversation = _Conversation(sitting, turn, broadcast)
    try:
        return await (conversation.with_tools() if turn.stage == SEAT_ROUND else conversation.without_tools())
    except ModelError as error:
        return entries.failure_entry(turn, error.code, error.message, notes=conversation.notes)
    except ToolError as error:
        if doubts := ToolCalls(sitting, turn, {}).doubts():
            raise PausedError(doubts) from None
        return entries.failure_entry(turn, "tool_unavailable", str(error))


class _Conversation:
    def __init__(self, sitting: Sitting, turn: Turn, broadcast: Broadcast) -> None:
        self._sitting, self._turn, self._broadcast = sitting, turn, broadcast
        self._table = sitting.cast.place.table
        self._caller = Caller(sitting.cast.models[turn.agent_id], self._table.seat_timeout_seconds, broadcast)
        self._so_far: list[Message] = []
        self.notes: list[str] = []
        self._assumptions: list[str] = []

    async def without_tools(self) -> Entry:
        return self._outcome(await self._ask(()))

    async def with_tools(self) -> Entry:
        sitting, scribe = self._sitting, self._sitting.scribe
        tools = ToolCalls(sitting, self._turn, await equip(sitting, self._turn, self.notes))
        if tools.offered:
            facts = {"tools": [spec.name for spec in tools.offered], "actions": tools.earlier_actions()}
            self._turn = replace(self._turn, facts={**self._turn.facts, **facts})
        for step in count(1):
            # Not below the attempt's key: a turn made again after a failure must keep what it has done.
            key = f"{place_of(self._turn.key)}/model/{step}"
            if not (entry := scribe.find(key)):
                answered = await self._ask(tools.offered if tools.calls_left else ())
                if not answered.reply.tool_calls or not tools.calls_left:
                    return self._outcome(answered)
                self._broadcast.withdraw()
                calls = answered.reply.tool_calls[: tools.calls_left + _SPARE_CALLS]
                entry = await scribe.write(
                    entries.calls_entry(key, sitting.state.run_id, self._turn, calls, answered)
                )
            self._take_in(entry, await tools.settle(entry), is_last=not tools.calls_left)
        raise AssertionError("unreachable")

    async def _ask(self, tools: Sequence[ToolSpec]) -> Answered:
        turn = self._turn

        def requests() -> Iterator[ModelRequest]:
            for messages in self._sitting.briefing.versions(turn, self._so_far):
                yield ModelRequest(
                    agent_id=turn.agent_id,
                    stage=turn.stage,
                    round=turn.round,
                    messages=messages,
                    tools=tools,
                    schema=turn.schema,
                    closing_lines=turn.closing_lines,
                    reasoning_effort=self._sitting.state.reasoning_effort,
                )

        self._sitting.scribe.check_lease()
        return await self._caller.call(requests)

    def _take_in(self, reply: Entry, results: Sequence[Entry], *, is_last: bool) -> None:
        # The provider's id goes back to it, unless that would make two calls look alike.
        taken, calls = {"", *(message.tool_call_id for message in self._so_far)}, []
        for call in entries.calls_of(reply):
            calls.append(
                ToolCall(
                    call.name, call.arguments, call.id if call.provider_id in taken else call.provider_id
                )
            )
            taken.add(call.provider_id)
        self._so_far.append(
            Message("assistant", reply.text, calls, provider_data=reply.data.get("provider_data"))
        )
        for sent, result in zip(calls, results, strict=True):
            text = result.text + (_NO_MORE_CALLS if is_last and result is results[-1] else "")
            self._so_far.append(
                Message("tool", text, tool_call_id=sent.id, is_error=result.data["status"] != "ok")
            )
        self.notes += [note for entry in (reply, *results) for note in entry.data.get("notes", ())]
        self._assumptions += [result.data["assumed"] for result in results if "assumed" in result.data]
        if is_last:
            self.notes.append(
                f"{self._turn.agent_id} reached the limit of {self._table.max_tool_calls} tool calls."
            )

    def _outcome(self, answered: Answered) -> Entry:
        turn, reply = self._turn, answered.reply
        # A short reply may be nothing but closing lines.
        has_text = read_prose(reply.text).text if len(reply.text) < 500 else reply.text.strip()
        if has_text or turn.schema is not None:
            return entries.reply_entry(
                turn, reply.text, answered, notes=self.notes, assumptions=self._assumptions
            )
        if reply.tool_calls:
            cause = "called tools when it could not, and gave no answer"
        else:
            cause = "used up max_tokens before it wrote anything" if reply.cut_off else "sent an empty reply"
        return entries.failure_entry(
            turn, "empty_reply", f"{answered.model} {cause}.", answered, notes=self.notes
        )
