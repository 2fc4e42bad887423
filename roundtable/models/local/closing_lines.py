"""Small models forget the lines that a reply should end with. Given the start of one, they finish it."""

from dataclasses import replace

from roundtable.models.prose import read_prose
from roundtable.models.protocol import Message, Model, ModelError, ModelRequest, Reply

_ONE_LINE = {
    "max_tokens": 32,
    # Left to itself, the model often ends the line at once.
    "grammar": r'root ::= " " [^ \r\n] [^\r\n]* "\n"?',
    # This line should repeat what the reply said.
    "temperature": 0,
    "dry_multiplier": 0,
    "repeat_penalty": 1,
}


async def add_closing_lines(model: Model, request: ModelRequest, reply: Reply) -> Reply:
    """Ask for each closing line that the reply lacks. `model` must continue a last `assistant` message."""
    if reply.tool_calls or not reply.text.strip():
        return reply
    for label in request.closing_lines:
        if not _has_line(reply, label):
            try:
                reply = await _add_line(model, request, reply, label)
            except ModelError as error:
                if error.code != "context_overflow":
                    raise
                break  # The reply filled the context, and is still worth having.
    return reply


def _has_line(reply: Reply, label: str) -> bool:
    return getattr(read_prose(reply.text, cut_off=reply.cut_off), label.lower()) is not None


async def _add_line(model: Model, request: ModelRequest, reply: Reply, label: str) -> Reply:
    opening = ("\n" if reply.text.endswith("\n") else "\n\n") + f"{label}:"
    start = reply.text + opening
    rest = await model.complete(
        replace(
            request,
            messages=[*request.messages, Message("assistant", start)],
            schema=None,
            tools=(),  # llama.cpp takes no grammar of ours together with tools.
            settings={**request.settings, **_ONE_LINE},
            on_text=None,
        )
    )
    # llama.cpp repeats the start, and may trim it.
    line = rest.text.strip().removeprefix(start.strip()).strip().rpartition("\n")[2]
    addition = f"{opening} {line}\n"
    if request.on_text is not None:
        request.on_text(addition)
    return replace(
        reply,
        text=reply.text + addition,
        input_tokens=_sum(reply.input_tokens, rest.input_tokens),
        output_tokens=_sum(reply.output_tokens, rest.output_tokens),
    )


def _sum(first: int | None, second: int | None) -> int | None:
    return None if first is None or second is None else first + second
