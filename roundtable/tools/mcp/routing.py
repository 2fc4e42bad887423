"""Giving a question to its call, when it comes in the middle of one, as from servers before 2026-07-28.

Such a question does not say which call it belongs to. It is only ever given to a call that is the
only one in flight, so calls that could not simply be made again take turns.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import anyio
from mcp import types
from mcp.client.session import ClientRequestContext

from roundtable.tools.protocol import ToolError

# How long a call stays open after a question, for those that the server asks along with it.
GATHER_SECONDS = 0.25

Answerer = Callable[[types.ElicitRequestParams], types.ElicitResult | None]

_NO_ANSWER = types.ErrorData(code=types.INVALID_REQUEST, message="Nobody can answer now.")


class AmbiguousQuestionError(ToolError):
    """The call was ended, because a question came while others were in flight too."""


@dataclass(eq=False)
class OpenCall:
    answer: Answerer
    # The caller sets this. A question that comes earlier is left over from a call that was given up.
    is_sent: bool = False
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    over: asyncio.Event = field(default_factory=asyncio.Event)
    failure: ToolError | None = None

    def fail(self, failure: ToolError) -> None:
        self.failure = failure
        self.scope.cancel()


class QuestionRouter:
    def __init__(self) -> None:
        self.is_needed = False
        self._admission = asyncio.Lock()
        self._calls: set[OpenCall] = set()

    @asynccontextmanager
    async def receiving(self, answer: Answerer, *, alone: bool) -> AsyncIterator[OpenCall]:
        """Pass questions to `answer` during a call. If `answer` has nothing for one, the block is cut short."""
        call = OpenCall(answer)
        try:
            async with self._admitted(call, alone and self.is_needed):
                with call.scope:
                    yield call
        finally:
            call.over.set()
        if call.failure:
            raise call.failure

    async def on_question(
        self, context: ClientRequestContext, params: types.ElicitRequestParams
    ) -> types.ElicitResult | types.ErrorData:
        calls = [call for call in self._calls if call.is_sent]
        if len(calls) == 1:
            if reply := self._put(params, calls[0]):
                return reply
        else:
            for call in calls:
                call.fail(AmbiguousQuestionError("The call was ended by a question that may have been another call's."))
        # Cancel first and refuse after, or the tool might take the refusal for an answer and carry on.
        for call in calls:
            await call.over.wait()
        return _NO_ANSWER

    def _put(self, question: types.ElicitRequestParams, call: OpenCall) -> types.ElicitResult | None:
        try:
            if reply := call.answer(question):
                return reply
            call.scope.deadline = min(call.scope.deadline, anyio.current_time() + GATHER_SECONDS)
        except ToolError as error:
            call.fail(error)
        return None

    @asynccontextmanager
    async def _admitted(self, call: OpenCall, alone: bool) -> AsyncIterator[None]:
        try:
            async with self._admission:
                while alone and self._calls:
                    await next(iter(self._calls)).over.wait()
                self._calls.add(call)
                if alone:
                    yield
            if not alone:
                yield
        finally:
            self._calls.discard(call)
