"""Asking the client for something during a call.

Before protocol 2026-07-28 the server sends a request and waits. Since then it ends the call with the request, and the
client calls again with the response and the `state`. That is only a question's id, so any process can go on from it.
"""

from typing import TypeVar

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.shared.message import ServerMessageMetadata

from roundtable.domain.runs import Pause
from roundtable.doors.replies import APPROVE, DECLINE, REJECT, question_text

R = TypeVar("R", types.ElicitResult, types.ListRootsResult)

ROOTS = "roots"
_FIELD = "answer"
_ASKS_BY_RESULT = "2026-07-28"


class CallAgainError(Exception):
    """Ends the call with a request to the client."""

    def __init__(self, state: str, request: types.ElicitRequest | types.ListRootsRequest) -> None:
        self.result = types.InputRequiredResult(input_requests={state: request}, request_state=state)


class ClientChannel:
    def __init__(self, context: ServerRequestContext[object], params: types.CallToolRequestParams) -> None:
        self._context = context
        self._responses = params.input_responses or {}
        self._capabilities = context.session.client_capabilities or types.ClientCapabilities()
        self._asks_by_result = context.protocol_version >= _ASKS_BY_RESULT
        # The question that this call comes back to answer, if it does.
        self.question_id = None if params.request_state == ROOTS else params.request_state

    async def roots(self) -> list[str]:
        """The addresses of the client's folders."""
        response = self._responses.get(ROOTS)
        if response is None and self._capabilities.roots is not None:
            response = await self._ask(ROOTS, types.ListRootsRequest(), types.ListRootsResult)
        return [str(root.uri) for root in response.roots] if isinstance(response, types.ListRootsResult) else []

    async def answer(self, pause: Pause) -> str | None:
        """The user's answer in words. None if the client cannot ask, or the user has put the question aside."""
        response = self._responses.get(pause.id)
        elicitation = self._capabilities.elicitation
        if response is None and elicitation is not None and (elicitation.form is not None or elicitation.url is None):
            response = await self._ask(pause.id, _elicitation(pause), types.ElicitResult)
        if not isinstance(response, types.ElicitResult) or response.action == "cancel":
            return None
        return DECLINE if response.action == "decline" else str((response.content or {}).get(_FIELD, ""))

    async def _ask(self, state: str, request: types.ElicitRequest | types.ListRootsRequest, kind: type[R]) -> R | None:
        if self._asks_by_result:
            raise CallAgainError(state, request)
        metadata = ServerMessageMetadata(related_request_id=self._context.request_id)
        try:
            return await self._context.session.send_request(request, kind, metadata=metadata)
        except MCPError:
            return None


def _elicitation(pause: Pause) -> types.ElicitRequest:
    field = {"type": "string", "title": "Answer"} | ({"enum": [APPROVE, REJECT]} if pause.calls else {})
    form = {"type": "object", "properties": {_FIELD: field}, "required": [_FIELD]}
    return types.ElicitRequest(
        params=types.ElicitRequestFormParams(message=question_text(pause), requested_schema=form)
    )
