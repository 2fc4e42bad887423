"""A run as a chat completion, whole or in chunks, and a refusal as OpenAI's error."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from roundtable.domain.errors import RoundtableError
from roundtable.domain.runs import Run, Usage
from roundtable.doors.replies import answer_text, how_to_answer, question_text, reply_of
from roundtable.report import wording

# A frontend sends back only a message's text, so that must say which question it was.
_QUESTION_ID = re.compile(r"\(Question ([0-9a-f]{20})\)\s*\Z")
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class NoAnswerError(RoundtableError):
    """The run has failed or was cancelled."""

    status = 502


def question_id(text: str) -> str | None:
    """The id of the question that an assistant's message asked, if it asked one."""
    found = _QUESTION_ID.search(text[-100:])
    return found[1] if found else None


def error_body(status: int, code: str, message: str, param: str | None = None) -> dict[str, Any]:
    kind = _ERROR_TYPES.get(status, "invalid_request_error" if status < 500 else "server_error")
    return {"error": {"message": message, "type": kind, "param": param, "code": code}}


@dataclass(frozen=True, kw_only=True)
class Completion:
    """The reply to one request. `began` is the run as the request found it."""

    began: Run
    # What the run had used when it asked the question that this request answers.
    used_before: Usage
    as_json: bool
    stop: Sequence[str]
    ignored: Sequence[str]

    def whole(self, run: Run) -> dict[str, Any]:
        message = {"role": "assistant", "content": self._content(run), "refusal": None}
        choice = {"index": 0, "message": message, "finish_reason": "stop", "logprobs": None}
        return self._head("chat.completion") | {"choices": [choice], "usage": self._usage(run), **self._extra(run)}

    def first_chunk(self) -> dict[str, Any]:
        return self._chunk({"role": "assistant", "content": ""})

    def last_chunks(self, run: Run, *, with_usage: bool) -> Iterator[dict[str, Any]]:
        """The text comes in one piece, since a chair's live text may yet be withdrawn, and a chunk cannot be."""
        yield self._chunk({"content": self._content(run)})
        yield self._chunk({}, "stop") | self._extra(run)
        if with_usage:
            yield self._chunk({}) | {"choices": [], "usage": self._usage(run)}

    def _content(self, run: Run) -> str:
        if run.pauses:
            pause = run.pauses[0]
            return f"{question_text(pause)}\n\n{how_to_answer(pause)} (Question {pause.id})"
        if run.result is None:
            code = run.error.code if run.error else run.status
            raise NoAnswerError(f"{wording.why_it_stopped(run)} (Run {run.id})", code=code)
        if self.as_json:
            return json.dumps(run.result.data, ensure_ascii=False)
        text = answer_text(run.result)
        return text[: min((at for stop in self.stop if stop and (at := text.find(stop)) >= 0), default=len(text))]

    def _head(self, kind: str) -> dict[str, Any]:
        run = self.began
        return {
            "id": f"chatcmpl-{run.id}",
            "object": kind,
            "created": int(run.created_at.timestamp()),
            "model": run.table,
        }

    def _chunk(self, delta: dict[str, str], finish_reason: str | None = None) -> dict[str, Any]:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return self._head("chat.completion.chunk") | {"choices": [choice]}

    def _extra(self, run: Run) -> dict[str, Any]:
        return {"roundtable": reply_of(run).model_dump(mode="json") | {"ignored": list(self.ignored)}}

    def _usage(self, run: Run) -> dict[str, Any]:
        now = run.usage
        before = self.used_before
        read = now.input_tokens - before.input_tokens
        written = now.output_tokens - before.output_tokens
        return {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
            "prompt_tokens_details": {"cached_tokens": now.cached_tokens - before.cached_tokens},
            "completion_tokens_details": {"reasoning_tokens": now.reasoning_tokens - before.reasoning_tokens},
        }
