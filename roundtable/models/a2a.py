"""An A2A agent at a seat."""

import asyncio
import json
from contextlib import aclosing, suppress
from typing import Any, cast
from uuid import uuid4

import httpx2
from a2a.client import A2ACardResolver, Client, ClientConfig, ClientFactory
from a2a.types import a2a_pb2 as a2a
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH
from a2a.utils.errors import A2AError
from google.protobuf.json_format import MessageToDict
from pydantic import ValidationError

from roundtable.domain.drafts import as_draft
from roundtable.domain.errors import SetupError
from roundtable.domain.runs import Result, Usage
from roundtable.domain.text import excerpt, fingerprint
from roundtable.models.agents import is_run_cancelled, prompt_of, turn_id
from roundtable.models.hosted.keys import read_key
from roundtable.models.hosted.transport import client_for
from roundtable.models.protocol import ConnectError, ModelError, ModelRequest, Reply, WarnedReply

_GO_ON = "Nobody can answer that here. Go on with your best assumption, and say what it is."
_MOST_QUESTIONS = 3
_POLL_SECONDS = 0.5
_CANCEL_SECONDS = 5
_WORKING = (a2a.TASK_STATE_SUBMITTED, a2a.TASK_STATE_WORKING)


class A2aAgent:
    """Sends each turn as a new task, to the given host and to no other."""

    vision = False

    def __init__(self, address: str, key_variable: str | None) -> None:
        self._address = address.removesuffix(AGENT_CARD_WELL_KNOWN_PATH)  # People paste the address of the card.
        self._key = read_key(address, [key_variable])[1] if key_variable else None
        self._http = client_for(address, {"authorization": f"Bearer {self._key}"} if self._key else {})
        self._http.timeout = httpx2.Timeout(None, connect=10)  # The seat's time limit bounds a turn.
        self._client: Client | None = None
        self._cancelling: set[asyncio.Task[None]] = set()

    async def aclose(self) -> None:
        await asyncio.gather(*self._cancelling, return_exceptions=True)
        await self._http.aclose()

    async def complete(self, request: ModelRequest) -> Reply:
        try:
            return await self._converse(request)
        except A2AError as error:
            self._client = None  # Its card may have changed.
            raise self._as_model_error(error) from None

    async def _converse(self, request: ModelRequest) -> Reply:
        client = self._client = self._client or await self._connect()
        prompt = prompt_of(request)
        message_id = fingerprint([turn_id.get(uuid4().hex), prompt])
        outcome = await self._send(client, a2a.Message(message_id=message_id, parts=[a2a.Part(text=prompt)]))
        warnings: list[str] = []
        while isinstance(outcome, a2a.Task) and outcome.status.state != a2a.TASK_STATE_COMPLETED:
            said = self._hidden(excerpt(_text_of(list(outcome.status.message.parts)), 300))
            if outcome.status.state != a2a.TASK_STATE_INPUT_REQUIRED or len(warnings) == _MOST_QUESTIONS:
                state = a2a.TaskState.Name(outcome.status.state).removeprefix("TASK_STATE_").lower()
                raise ModelError(f"Its task stopped in the state {state}. {said}")
            warnings.append(f"{request.agent_id} asked a question, and was told to go on by itself: {said}")
            go_on = a2a.Message(
                message_id=f"{message_id}-{len(warnings)}",
                task_id=outcome.id,
                context_id=outcome.context_id,
                parts=[a2a.Part(text=_GO_ON)],
            )
            outcome = await self._send(client, go_on)
        return _reply(_parts_of(outcome), request, warnings)

    async def _send(self, client: Client, message: a2a.Message) -> a2a.Task | a2a.Message:
        """The agent's message, or its task once that waits or has ended. Cancelling the run cancels the task."""
        message.role = a2a.ROLE_USER
        task_id = message.task_id
        task = None
        try:
            responses: Any = client.send_message(a2a.SendMessageRequest(message=message))
            async with aclosing(responses):
                async for response in responses:
                    if response.HasField("message"):
                        return cast(a2a.Message, response.message)
                    task = response.task if response.HasField("task") else None
                    task_id = task_id or response.task.id or response.status_update.task_id
                    if response.HasField("status_update") and response.status_update.status.state not in _WORKING:
                        break
            # A stream has the task only in pieces.
            task = task or await client.get_task(a2a.GetTaskRequest(id=task_id))
            while task.status.state in _WORKING:
                await asyncio.sleep(_POLL_SECONDS)
                task = await client.get_task(a2a.GetTaskRequest(id=task.id))
        except asyncio.CancelledError:
            if task_id and is_run_cancelled.get()():
                self._cancelling.add(cancelling := asyncio.create_task(_cancel(client, task_id)))
                cancelling.add_done_callback(self._cancelling.discard)
            raise
        return task

    async def _connect(self) -> Client:
        card = await A2ACardResolver(self._http, self._address).get_agent_card()
        given = httpx2.URL(self._address)
        # To go where a card says would be to follow a redirect, key and all. So only its path counts.
        for interface in card.supported_interfaces:
            if interface.protocol_binding != "GRPC":
                interface.url = str(given.copy_with(path=httpx2.URL(interface.url).path))
        bindings = ["JSONRPC", "HTTP+JSON"]
        # By a stream or by polling, since a request that waits would not tell the task's id in time to cancel it.
        config = ClientConfig(
            streaming=True, polling=True, httpx_client=self._http, supported_protocol_bindings=bindings
        )
        return ClientFactory(config).create(card)

    def _as_model_error(self, error: A2AError) -> Exception:
        cause = error.__cause__
        message = self._hidden(str(error))
        if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout):
            return ConnectError(f"It cannot be reached. {cause}", retryable=True)
        if not isinstance(cause, httpx2.HTTPStatusError):
            return ModelError(message, retryable=isinstance(cause, httpx2.TransportError))
        status = cause.response.status_code
        if cause.response.is_redirect:
            return ModelError(f"It redirects (HTTP {status}), which is never followed. Give the final address.")
        if status in (401, 403):
            advice = "It refused the key" if self._key else "It needs a key. Name its variable in api_key_env"
            return SetupError(f"{advice} (HTTP {status}).", code="bad_key")
        return ModelError(f"{cause.request.url} answered HTTP {status}.", retryable=status == 429 or status >= 500)

    def _hidden(self, text: str) -> str:
        return text.replace(self._key, "[key]") if self._key else text


async def _cancel(client: Client, task_id: str) -> None:
    """Ask once. The run has ended whatever the agent says."""
    with suppress(A2AError, TimeoutError):
        async with asyncio.timeout(_CANCEL_SECONDS):
            await client.cancel_task(a2a.CancelTaskRequest(id=task_id))


def _parts_of(outcome: a2a.Task | a2a.Message) -> list[a2a.Part]:
    if isinstance(outcome, a2a.Message):
        return list(outcome.parts)
    return [part for artifact in outcome.artifacts for part in artifact.parts] or list(outcome.status.message.parts)


def _text_of(parts: list[a2a.Part]) -> str:
    """The text, or else the data as JSON."""
    data = (json.dumps(MessageToDict(part.data), ensure_ascii=False) for part in parts if part.HasField("data"))
    return "\n".join([part.text for part in parts if part.text] or data)


def _reply(parts: list[a2a.Part], request: ModelRequest, warnings: list[str]) -> Reply:
    """The agent's text. Another Roundtable also sends its result as data, with its verdict and its cost."""
    for data in (MessageToDict(part.data) for part in parts if part.data.HasField("struct_value")):
        with suppress(ValidationError):
            result = Result.model_validate(data)
            usage = Usage.model_validate(data.get("usage"))
            text, about = as_draft(result, request.agent_id, as_fields=request.schema is not None)
            return WarnedReply(
                text,
                input_tokens=usage.input_tokens,
                output_tokens=usage.output_tokens,
                cost_usd=usage.cost_usd,
                warnings=(*warnings, *about),
            )
    return WarnedReply(_text_of(parts), warnings=tuple(warnings))
