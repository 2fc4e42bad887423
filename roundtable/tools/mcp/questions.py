"""A server's questions in one call, and a person's answers to them, carried from pause to pause."""

from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from mcp import types
from pydantic import BaseModel, ValidationError

from roundtable.domain.schemas import check_schema
from roundtable.domain.text import clean_json, excerpt, fingerprint
from roundtable.tools.mcp.environment import Secrets
from roundtable.tools.protocol import Answers, InputAnswer, InputNeededError, InputRequest, ToolError

MAX_PAUSES = 10
MAX_AT_ONCE = 20
_MESSAGE_CHARS = 4000


class Progress(BaseModel):
    """How far a call has come. It is the `state` of an `InputNeededError`."""

    pauses: int = 0
    # Every question put to the person so far, by id, with its answer once there is one.
    answers: dict[str, InputAnswer | None] = {}
    # How often each wording has come up since the tool last began.
    seen: dict[str, int] = {}
    # The server's own state, and our ids for the questions that it awaits, by its keys for them.
    request_state: str | None = None
    awaited: dict[str, str] = {}
    # The ids of visits without which the server would not begin.
    visits: list[str] = []


class Questions:
    """The questions of one call, and their answers.

    A question's id is its wording and how often that came before. So when a tool begins again, each
    question that it repeats gets the answer that it had, and any other goes to the person.
    """

    def __init__(self, answers: Answers | None, secrets: Secrets) -> None:
        self.progress = Progress.model_validate(answers.state if answers and answers.state else {})
        self.unanswered: list[InputRequest] = []
        self._secrets = secrets
        for question_id, answer in answers.by_id.items() if answers else ():
            if question_id in self.progress.answers:
                self.progress.answers[question_id] = answer

    @property
    def is_visit_declined(self) -> bool:
        answers = map(self.progress.answers.get, self.progress.visits)
        return any(answer and not answer.accepted for answer in answers)

    def begin_again(self) -> None:
        self.progress = Progress(pauses=self.progress.pauses, answers=self.progress.answers)
        self.unanswered = []

    def add(self, question: types.ElicitRequestParams, *, remark: str = "") -> str:
        """Take in a question, and return its id. It joins `unanswered` unless its answer is known."""
        schema = None
        url = None
        if isinstance(question, types.ElicitRequestURLParams):
            url = web_address(question.url)
        else:
            schema = _form(question.requested_schema)
        wording = ("visit-" if url else "form-") + fingerprint([question.message, schema, url])[:16]
        self.progress.seen[wording] = self.progress.seen.get(wording, 0) + 1
        question_id = f"{wording}-{self.progress.seen[wording]}"
        if not self.progress.answers.get(question_id):
            message = self._secrets.hide_keys(question.message)[:_MESSAGE_CHARS]
            self.unanswered.append(InputRequest(question_id, f"{message} {remark}".strip(), schema, url))
        return question_id

    def demand(self, visits: Sequence[types.ElicitRequestURLParams], *, remark: str) -> None:
        """Take in visits that must come before the call. One that was made before did not work."""
        for visit in visits:
            while self.progress.answers.get(question_id := self.add(visit, remark=remark)):
                continue
            self.progress.visits.append(question_id)

    def reply(self, question_id: str) -> types.ElicitResult | None:
        if not (answer := self.progress.answers.get(question_id)):
            return None
        if not answer.accepted:
            return types.ElicitResult(action="decline")
        content = (answer.data or {}) if question_id.startswith("form-") else None
        try:
            return types.ElicitResult(action="accept", content=content)
        except ValidationError:
            raise ToolError("The answer cannot be sent: a form takes only plain values by name.") from None

    def pause(self) -> InputNeededError | ToolError:
        """The error that puts `unanswered` to the person, unless the server asks too much."""
        if self.progress.pauses >= MAX_PAUSES or len(self.unanswered) > MAX_AT_ONCE:
            return ToolError("The tool keeps asking for input, so the call was given up.")
        self.progress.pauses += 1
        self.progress.answers |= {request.id: None for request in self.unanswered}
        return InputNeededError(self.unanswered, self.state())

    def state(self) -> dict[str, Any]:
        return self.progress.model_dump(mode="json")


def web_address(url: str) -> str:
    """`url`, if it is fit to show: a person will click it, and other schemes start programs."""
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and url.isprintable() and " " not in url:
            return url
    except ValueError:
        pass
    raise ToolError("The MCP server asked for a visit to something that is not an http or https address.")


def _form(schema: Mapping[str, Any]) -> dict[str, Any]:
    try:
        form: dict[str, Any] = clean_json(schema)
        check_schema(form)
    except ValueError as error:
        raise ToolError(f"The MCP server sent a broken form: {excerpt(str(error), 200)}") from None
    return form
