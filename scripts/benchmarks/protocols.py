"""A text as each provider's protocol sends it: whole, and as the events of a stream."""

import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

PIECE_BYTES = 5
READ, WRITTEN = 1000, 500


class Protocol(NamedTuple):
    whole: Callable[[str], object]
    events: Callable[[str], Iterator[str]]


def _pieces(text: str) -> Iterator[str]:
    return (text[start : start + PIECE_BYTES] for start in range(0, len(text), PIECE_BYTES))


def _data(content: object) -> str:
    return f"data: {json.dumps(content)}"


def _named(kind: str, **content: object) -> str:
    return f"event: {kind}\n{_data({'type': kind, **content})}"


def _chat(kind: str, choice: dict[str, Any], **more: object) -> object:
    return {"id": "c", "created": 1, "model": "m", "object": kind, "choices": [{"index": 0, **choice}], **more}


_CHAT_USAGE = {"prompt_tokens": READ, "completion_tokens": WRITTEN, "total_tokens": READ + WRITTEN}


def _chat_whole(text: str) -> object:
    choice = {"finish_reason": "stop", "message": {"role": "assistant", "content": text}}
    return _chat("chat.completion", choice, usage=_CHAT_USAGE)


def _chat_events(text: str) -> Iterator[str]:
    for piece in _pieces(text):
        yield _data(_chat("chat.completion.chunk", {"delta": {"content": piece}}))
    yield _data(_chat("chat.completion.chunk", {"delta": {}, "finish_reason": "stop"}, usage=_CHAT_USAGE))
    yield "data: [DONE]"


def _responses_whole(text: str) -> dict[str, Any]:
    said = {"type": "output_text", "text": text, "annotations": []}
    return {
        "id": "r",
        "object": "response",
        "created_at": 1,
        "model": "m",
        "status": "completed",
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "output": [{"type": "message", "id": "msg", "role": "assistant", "status": "completed", "content": [said]}],
        "usage": {
            "input_tokens": READ,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": WRITTEN,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": READ + WRITTEN,
        },
    }


def _responses_events(text: str) -> Iterator[str]:
    whole = _responses_whole(text)
    begun = whole | {"status": "in_progress", "output": [], "usage": None}
    yield _named("response.created", response=begun, sequence_number=0)
    place = {"item_id": "msg", "output_index": 0, "content_index": 0, "logprobs": []}
    for number, piece in enumerate(_pieces(text), 1):
        yield _named("response.output_text.delta", delta=piece, sequence_number=number, **place)
    yield _named("response.completed", response=whole, sequence_number=len(text))


def _anthropic_whole(text: str) -> dict[str, Any]:
    about = {"id": "msg", "type": "message", "role": "assistant", "model": "m", "stop_sequence": None}
    usage = {"input_tokens": READ, "output_tokens": WRITTEN}
    return about | {"content": [{"type": "text", "text": text}], "stop_reason": "end_turn", "usage": usage}


def _anthropic_events(text: str) -> Iterator[str]:
    whole = _anthropic_whole(text)
    yield _named("message_start", message=whole | {"content": [], "stop_reason": None})
    yield _named("content_block_start", index=0, content_block={"type": "text", "text": ""})
    for piece in _pieces(text):
        yield _named("content_block_delta", index=0, delta={"type": "text_delta", "text": piece})
    yield _named("content_block_stop", index=0)
    yield _named("message_delta", delta={"stop_reason": "end_turn"}, usage=whole["usage"])
    yield _named("message_stop")


def _gemini(text: str, **more: object) -> object:
    usage = {"promptTokenCount": READ, "candidatesTokenCount": WRITTEN, "totalTokenCount": READ + WRITTEN}
    candidate = {"content": {"role": "model", "parts": [{"text": text}]}, **more}
    return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "m"}


def _gemini_whole(text: str) -> object:
    return _gemini(text, finishReason="STOP")


def _gemini_events(text: str) -> Iterator[str]:
    for piece in _pieces(text):
        yield _data(_gemini(piece))
    yield _data(_gemini_whole(""))


# By a word in the path of the request.
PROTOCOLS = {
    b"/chat/completions": Protocol(_chat_whole, _chat_events),
    b"/responses": Protocol(_responses_whole, _responses_events),
    b"/messages": Protocol(_anthropic_whole, _anthropic_events),
    b"enerateContent": Protocol(_gemini_whole, _gemini_events),
}
