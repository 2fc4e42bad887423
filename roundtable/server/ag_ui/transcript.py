"""The messages that a client holds, and the events that change them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ag_ui import core as ag

Events = Iterator[ag.BaseEvent]


class Transcript:
    """Turns changes into events. Nothing that the client has is sent again, since it may be repeating a request.

    AG-UI can take text back only by a snapshot of all the messages, which is why they are kept here.
    """

    def __init__(self, messages: Sequence[ag.Message]) -> None:
        self._messages = {message.id: message for message in messages}
        self._open: set[str] = set()
        # The message that each turn has.
        self._of_turn = {turn: message.id for message in messages if (turn := _turn_of(message))}
        self._calls = {
            call.id for said in messages if isinstance(said, ag.AssistantMessage) for call in said.tool_calls or ()
        }

    def write(self, turn: str, message_id: str, name: str | None, text: str) -> Events:
        """Add to a turn's message. It replaces any earlier attempt."""
        if message_id not in self._open:
            if message_id in self._messages:  # Not every client keeps a message's metadata.
                self._of_turn[turn] = message_id
            yield from self.take_back(turn)
            metadata = {"roundtable": {"turn": turn}}
            self._open.add(message_id)
            self._of_turn[turn] = message_id
            self._messages[message_id] = ag.AssistantMessage(id=message_id, name=name, content="", metadata=metadata)
            yield ag.TextMessageStartEvent(message_id=message_id, role="assistant", name=name, metadata=metadata)
        if text:
            self._messages[message_id].content = self._text(message_id) + text
            yield ag.TextMessageContentEvent(message_id=message_id, delta=text)

    def complete(self, turn: str, message_id: str, name: str | None, text: str) -> Events:
        so_far = self._text(message_id)
        if message_id in self._open and text.startswith(so_far):
            yield from self.write(turn, message_id, name, text[len(so_far) :])
        elif so_far != text:
            yield from self.take_back(turn)
            yield from self.write(turn, message_id, name, text)
        elif not text:
            yield from self.take_back(turn)
        yield from self._end(message_id)

    def take_back(self, turn: str) -> Events:
        if message_id := self._of_turn.pop(turn, None):
            yield from self._end(message_id)
            self._messages.pop(message_id, None)
            yield ag.MessagesSnapshotEvent(messages=[message.model_copy() for message in self._messages.values()])

    def take_back_unfinished(self) -> Events:
        for turn in [turn for turn, message_id in self._of_turn.items() if message_id in self._open]:
            yield from self.take_back(turn)

    def keep_unfinished(self) -> Events:
        for message_id in sorted(self._open):
            yield from self._end(message_id)

    def call(self, call: Mapping[str, Any]) -> Events:
        if (call_id := call["call_id"]) not in self._calls:
            function = ag.FunctionCall(name=call["tool"], arguments=json.dumps(call["arguments"], ensure_ascii=False))
            calls = [ag.ToolCall(id=call_id, function=function)]
            self._calls.add(call_id)
            self._messages[call_id] = ag.AssistantMessage(id=call_id, tool_calls=calls)
            yield ag.ToolCallStartEvent(tool_call_id=call_id, tool_call_name=function.name)
            yield ag.ToolCallArgsEvent(tool_call_id=call_id, delta=function.arguments)
            yield ag.ToolCallEndEvent(tool_call_id=call_id)

    def result(self, call_id: str, status: str) -> Events:
        """Tell how a call went. Its output stays out, since a client would send it back with every request."""
        if call_id in self._calls and (message_id := f"{call_id}-result") not in self._messages:
            content = json.dumps({"status": status})
            self._messages[message_id] = ag.ToolMessage(id=message_id, tool_call_id=call_id, content=content)
            yield ag.ToolCallResultEvent(message_id=message_id, tool_call_id=call_id, content=content, role="tool")

    def _end(self, message_id: str) -> Events:
        if message_id in self._open:
            self._open.remove(message_id)
            yield ag.TextMessageEndEvent(message_id=message_id)

    def _text(self, message_id: str) -> str:
        message = self._messages.get(message_id)
        return message.content if message and isinstance(message.content, str) else ""


def _turn_of(message: ag.Message) -> str | None:
    match message.metadata:
        case {"roundtable": {"turn": str(turn)}}:
            return turn
    return None
