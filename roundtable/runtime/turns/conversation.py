"""A turn by a model: call it, run the tools that it asks for, and call it again until it answers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from roundtable.models.calling import Answered, Caller
from roundtable.models.prose import read_prose
from roundtable.models.protocol import Message, ModelError, ModelRequest, ToolCall, ToolSpec
from roundtable.runtime import entries
from roundtable.runtime.revisiting.heritage import DivergedError
from roundtable.runtime.turns.broadcast import Broadcast
from roundtable.runtime.turns.budget import Purse
from roundtable.runtime.turns.equipment import equip
from roundtable.runtime.turns.sitting import Sitting
from roundtable.runtime.turns.tool_calls import ToolCalls
from roundtable.tools.protocol import ToolError
from roundtable.workflow.state import BUDGET, SEAT_ROUND, place_of
from roundtable.workflow.turns import PausedError, StepFailedError, Turn
from roundtable_store.journal import Entry

_NO_MORE_CALLS = "\n\n(That was the last tool call allowed. Answer now, with what you have.)"
# Calls past the limit are answered with an error, but only so many of them.
_SPARE_CALLS = 20


async def converse(sitting: Sitting, turn: Turn, broadcast: Broadcast, purse: Purse) -> Entry:
    """The turn's outcome, not yet recorded. Raises `PausedError` if it needs a person."""
    conversation = _Conversation(sitting, turn, broadcast, purse)
    try:
        return await (conversation.with_tools() if turn.stage == SEAT_ROUND else conversation.without_tools())
    except ModelError as error:
        return entries.failure_entry(turn, error.code, error.message, notes=conversation.notes, passing=error.retryable)
    except StepFailedError as error:
        if error.code != BUDGET:
            raise
        return entries.failure_entry(turn, BUDGET, error.message, notes=conversation.notes)
    except ToolError as error:
        if doubts := ToolCalls(sitting, turn, {}).doubts():
            raise PausedError(doubts) from None
        return entries.failure_entry(turn, "tool_unavailable", str(error), passing=True)


class _Conversation:
    def __init__(self, sitting: Sitting, turn: Turn, broadcast: Broadcast, purse: Purse) -> None:
        self._sitting, self._turn, self._broadcast = sitting, turn, broadcast
        self._table = sitting.cast.place.table
        self._purse, chain = purse, sitting.cast.models.get(turn.agent_id, ())
        self._caller = Caller(chain, self._table.seat_timeout_seconds, broadcast, purse, sitting.work.services.traffic)
        self._tool_names: list[str] = []
        self._so_far: list[Message] = []
        self.notes: list[str] = []
        self._assumptions: list[str] = []

    async def without_tools(self) -> Entry:
        return await self._inherited("") or self._outcome(await self._ask(()))

    async def with_tools(self) -> Entry:
        tools, step = await self._tools(), 0
        while True:
            # Not below the attempt's key: a turn made again after a failure must keep what it has done.
            key = f"{place_of(self._turn.key)}/model/{(step := step + 1)}"
            entry = self._sitting.scribe.find(key) or await self._inherited(key) or await self._reply(key, tools)
            if entry.kind != entries.CALLS:
                return entry
            self._take_in(entry, await tools.settle(entry), is_last=not tools.calls_left)

    async def _tools(self) -> ToolCalls:
        sitting, turn, heritage = self._sitting, self._turn, self._sitting.work.heritage
        if heritage and heritage.offline:
            tools, first = (ToolCalls(sitting, turn, {}), heritage.next_call(f"{place_of(turn.key)}/model/1", turn.key))
            self._tool_names = first.data.get("tools", []) if first else []
        else:
            tools = ToolCalls(sitting, turn, await equip(sitting, turn, self.notes))
            self._tool_names = [spec.name for spec in tools.offered]
        if self._tool_names:
            self._turn = replace(
                turn, facts={**turn.facts, "tools": self._tool_names, "actions": tools.earlier_actions()}
            )
        return tools

    async def _reply(self, key: str, tools: ToolCalls) -> Entry:
        """The model's next reply: its tool calls, recorded, or else the turn's outcome."""
        answered = await self._ask(tools.offered if tools.calls_left else ())
        if not answered.reply.tool_calls or not tools.calls_left:
            return self._outcome(answered)
        self._broadcast.withdraw()
        calls, run_id = (answered.reply.tool_calls[: tools.calls_left + _SPARE_CALLS], self._sitting.state.run_id)
        entry = entries.calls_entry(key, run_id, self._turn, calls, answered, tools=self._tool_names)
        return await self._sitting.scribe.write(entry, purse=self._purse)

    async def _inherited(self, key: str) -> Entry | None:
        """What another run got for this very request."""
        if not (heritage := self._sitting.work.heritage):
            return None
        entry = heritage.next_call(key, self._turn.key)
        adopted = entry and heritage.take(entry, map(entries.request_hash, self._requests(())))
        if entry and not adopted:
            self.notes.append(f"The fork changed an earlier prompt of {self._turn.agent_id}, so it was paid for anew.")
        # A call on record without its result is where an unfinished run stands.
        if heritage.offline and not (adopted and _is_settled(adopted)):
            raise DivergedError(entry.key if entry else self._turn.key, missing=True)
        if adopted and adopted[0].kind == entries.CALLS:
            await self._sitting.scribe.inherit(adopted)
        return adopted[0] if adopted else None

    async def _ask(self, tools: Sequence[ToolSpec]) -> Answered:
        self._sitting.scribe.check_lease()
        return await self._caller.call(lambda: self._requests(tools))

    def _requests(self, tools: Sequence[ToolSpec]) -> Iterator[ModelRequest]:
        turn = self._turn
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

    def _take_in(self, reply: Entry, results: Sequence[Entry], *, is_last: bool) -> None:
        # The provider's id goes back to it, unless that would make two calls look alike.
        taken, calls = {"", *(message.tool_call_id for message in self._so_far)}, []
        for call in entries.calls_of(reply):
            calls.append(
                ToolCall(call.name, call.arguments, call.id if call.provider_id in taken else call.provider_id)
            )
            taken.add(call.provider_id)
        self._so_far.append(Message("assistant", reply.text, calls, provider_data=reply.data.get("provider_data")))
        for sent, result in zip(calls, results, strict=True):
            text = result.text + (_NO_MORE_CALLS if is_last and result is results[-1] else "")
            self._so_far.append(Message("tool", text, tool_call_id=sent.id, is_error=result.data["status"] != "ok"))
        self.notes += [note for entry in (reply, *results) for note in entry.data.get("notes", ())]
        self._assumptions += [result.data["assumed"] for result in results if "assumed" in result.data]
        if is_last:
            self.notes.append(f"{self._turn.agent_id} reached the limit of {self._table.max_tool_calls} tool calls.")

    def _outcome(self, answered: Answered) -> Entry:
        turn, reply = self._turn, answered.reply
        # A short reply may be nothing but closing lines.
        has_text = read_prose(reply.text).text if len(reply.text) < 500 else reply.text.strip()
        if has_text or turn.schema is not None:
            return entries.reply_entry(
                turn, reply.text, answered, notes=self.notes, assumptions=self._assumptions, tools=self._tool_names
            )
        if reply.tool_calls:
            cause = "called tools when it could not, and gave no answer"
        else:
            cause = "used up max_tokens before it wrote anything" if reply.cut_off else "sent an empty reply"
        return entries.failure_entry(
            turn, "empty_reply", f"{answered.model} {cause}.", answered, notes=self.notes, tools=self._tool_names
        )


def _is_settled(adopted: Sequence[Entry]) -> bool:
    return sum(entry.kind == entries.RESULT for entry in adopted) == len(adopted[0].data.get("calls", ()))
