"""One call of a tool, through the server's questions, to its result or to the next pause."""

import asyncio
from collections.abc import Mapping
from functools import partial
from typing import Any

from mcp import types
from mcp.shared.exceptions import UrlElicitationRequiredError

from roundtable.tools.mcp.client import RefusedError, ServerClient
from roundtable.tools.mcp.connection import Connection
from roundtable.tools.mcp.questions import Questions
from roundtable.tools.mcp.routing import AmbiguousQuestionError, OpenCall
from roundtable.tools.protocol import Answers, InputNeededError, ToolError

MAX_ROUNDS = 50
POLL_SECONDS = 0.25

_RUNS_AGAIN = "(Once you answer, the tool starts again, and repeats whatever it did before it asked.)"

Reply = types.CallToolResult | types.InputRequiredResult


class Call:
    def __init__(
        self,
        client: ServerClient,
        tool: str,
        arguments: Mapping[str, Any],
        answers: Answers | None,
        *,
        repeatable: bool,
    ) -> None:
        self._client = client
        self._tool = tool
        self._arguments = dict(arguments)
        self._answers = answers
        self._repeatable = repeatable
        self._questions = Questions(answers, client.secrets)
        self._remark = "" if repeatable else _RUNS_AGAIN
        self._may_begin_again = True

    async def result(self) -> types.CallToolResult:
        if self._questions.is_visit_declined:
            raise ToolError("The user declined a step in the browser that the tool needs.")
        for _ in range(MAX_ROUNDS):
            match await self._round():
                case types.CallToolResult() as result:
                    return result
                case types.InputRequiredResult() as needs:
                    await self._take_in(needs)
            if self._questions.unanswered:
                raise self._questions.pause()
        raise ToolError(f"{self._client.title} did not finish the call in {MAX_ROUNDS} rounds.")

    async def _round(self) -> Reply | None:
        try:
            return await self._attempt(alone=not self._repeatable or self._questions.progress.pauses > 0)
        except InputNeededError as login:
            raise InputNeededError(login.requests, self._questions.state()) from None
        except RefusedError as refusal:
            if refusal.error.code == types.URL_ELICITATION_REQUIRED:
                self._ask_for_visits(refusal)
            elif self._is_state_expired(refusal):
                self._may_begin_again = False
                self._questions.begin_again()
            else:
                raise
        return None

    async def _attempt(self, *, alone: bool) -> Reply | None:
        try:
            async with self._client.router.receiving(self._answer_now, alone=alone) as call:
                return await self._client.send(partial(self._send, call), self._answers, repeatable=self._repeatable)
        except AmbiguousQuestionError:
            if alone:
                raise
            return await self._attempt(alone=True)
        return None  # The call was ended for a question.

    async def _send(self, call: OpenCall, connection: Connection) -> Reply:
        call.is_sent = True
        if connection.is_legacy:
            self._questions.begin_again()
        progress = self._questions.progress
        replies: types.InputResponses = {
            key: reply for key, asked in progress.awaited.items() if (reply := self._questions.reply(asked))
        }
        return await connection.session.call_tool(
            self._tool,
            self._arguments,
            input_responses=replies or None,
            request_state=progress.request_state,
            allow_input_required=True,
        )

    def _answer_now(self, question: types.ElicitRequestParams) -> types.ElicitResult | None:
        return self._questions.reply(self._questions.add(question, remark=self._remark))

    async def _take_in(self, needs: types.InputRequiredResult) -> None:
        progress = self._questions.progress
        progress.request_state = needs.request_state
        progress.awaited = {}
        for key, request in (needs.input_requests or {}).items():
            if not isinstance(request, types.ElicitRequest):
                raise ToolError(f"{self._client.title} asked for {request.method}, which is not offered.")
            progress.awaited[key] = self._questions.add(request.params)
        if not progress.awaited:  # The server is still at work, and wants to be asked again.
            await asyncio.sleep(POLL_SECONDS)

    def _ask_for_visits(self, refusal: RefusedError) -> None:
        try:
            visits = UrlElicitationRequiredError.from_error(refusal.error).elicitations
        except (ValueError, TypeError, AttributeError):
            visits = []
        if not visits:
            raise refusal
        self._questions.demand(visits, remark=self._remark)

    def _is_state_expired(self, refusal: RefusedError) -> bool:
        # The protocol has no code of its own for this. A server that was restarted says the same.
        sent_state = self._questions.progress.request_state is not None
        return refusal.error.code == types.INVALID_PARAMS and sent_state and self._may_begin_again
