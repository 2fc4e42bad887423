"""How OpenAI, Anthropic and Gemini write one request, one reply and one error, whether direct or in a batch."""

import json
from dataclasses import dataclass
from typing import Any

# By HTTP status: Anthropic's type, and gRPC's code.
_ERRORS = {
    400: ("invalid_request_error", 3),
    401: ("authentication_error", 16),
    429: ("rate_limit_error", 8),
    503: ("overloaded_error", 14),
}


@dataclass(frozen=True)
class Call:
    """A request. `protocol` is chat, responses, anthropic or gemini."""

    protocol: str
    model: str
    body: dict[str, Any]
    deferred: bool

    @property
    def prompt(self):
        """All the text that the model reads, tools' results included."""
        fields = ("instructions", "system", "systemInstruction", "messages", "input", "contents")
        return "\n\n".join(_texts([self.body.get(field) for field in fields]))

    @property
    def max_tokens(self):
        settings = self.body | self.body.get("generationConfig", {})
        names = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens")
        return next((settings[name] for name in names if name in settings), None)


def _texts(node):
    if isinstance(node, str):
        yield node
    elif isinstance(node, list):
        for item in node:
            yield from _texts(item)
    elif isinstance(node, dict):
        for name in ("content", "text", "parts", "output", "functionResponse", "response", "return_value"):
            yield from _texts(node.get(name))


def reply_body(call, reply):
    """The JSON of a whole `Text`."""
    return {"chat": _chat, "responses": _responses, "anthropic": _anthropic, "gemini": _gemini}[call.protocol](
        call, reply
    )


def error_body(protocol, failure):
    kind, code = _ERRORS.get(failure.status, ("api_error", 13))
    if protocol == "anthropic":
        return {"type": "error", "error": {"type": kind, "message": failure.message}}
    if protocol == "gemini":
        return {"error": {"code": code, "message": failure.message, "status": failure.code}}
    return {"error": {"message": failure.message, "type": failure.code, "code": failure.code}}


def _chat(call, reply):
    return reply.whole().content | {"model": call.model}


def _responses(call, reply):
    said = {"type": "output_text", "text": reply.text, "annotations": []}
    output = [{"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [said]}]
    output += [
        {"type": "function_call", "id": f"fc_{n}", "call_id": f"call_{n}", "name": name, "arguments": json.dumps(given)}
        for n, (name, given) in enumerate(reply.tool_calls)
    ]
    read, written = reply.usage
    usage = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
    end = {"status": "completed"}
    if reply.finish_reason == "length":
        end = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    about = {"id": "resp_1", "object": "response", "created_at": 1_800_000_000, "model": call.model}
    return about | end | {"output": output, "usage": usage}


def _anthropic(call, reply):
    content = [{"type": "text", "text": reply.text}] if reply.text else []
    content += [
        {"type": "tool_use", "id": f"toolu_{n}", "name": name, "input": given}
        for n, (name, given) in enumerate(reply.tool_calls)
    ]
    reason = "max_tokens" if reply.finish_reason == "length" else "tool_use" if reply.tool_calls else "end_turn"
    usage = dict(zip(("input_tokens", "output_tokens"), reply.usage, strict=True))
    about = {"id": "msg_1", "type": "message", "role": "assistant", "model": call.model}
    return about | {"content": content, "stop_reason": reason, "stop_sequence": None, "usage": usage}


def anthropic_events(message):
    """A whole message as a stream."""
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": message["usage"]}
    yield {"type": "message_stop"}


def _gemini(call, reply):
    parts = [{"text": reply.text}] if reply.text else []
    parts += [{"functionCall": {"name": name, "args": given}} for name, given in reply.tool_calls]
    reason = "MAX_TOKENS" if reply.finish_reason == "length" else "STOP"
    read, written = reply.usage
    return {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reason}],
        "usageMetadata": {"promptTokenCount": read, "candidatesTokenCount": written, "totalTokenCount": read + written},
        "modelVersion": call.model,
    }
