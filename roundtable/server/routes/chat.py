"""Tables as the models of OpenAI's protocol. OpenAI's own document describes these routes, so ours leaves them out."""

import json
from collections.abc import AsyncGenerator, Callable, Coroutine, Sequence
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.sse import format_sse_event

from roundtable.domain.access import Principal
from roundtable.domain.errors import ConflictError, NotFoundError, RoundtableError
from roundtable.domain.flow import Definition, Flow
from roundtable.domain.runs import Run, Usage
from roundtable.doors.operations import DoorRequest
from roundtable.doors.replies import answer_in_words, how_to_answer
from roundtable.server import sse
from roundtable.server.chat.replies import Completion, NoAnswerError, error_body, question_id
from roundtable.server.chat.requests import ChatMessage, ChatRequest, OptionError, conversation_of, last_exchange
from roundtable.server.holding import cut_off, held
from roundtable.server.problems import problem_of
from roundtable.server.routing import CallerDep, GuardedRoute, IdempotencyKey, ServiceDep, table_at
from roundtable.server.service import Service

# Chat clients give up on a silent stream sooner than ours do.
KEEP_ALIVE_SECONDS = 2.0
_DONE = "[DONE]"


class _ChatRoute(GuardedRoute):
    """A route whose refusals have OpenAI's shape."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def with_errors(request: Request) -> Response:
            try:
                return await handle(request)
            except (RoundtableError, RequestValidationError) as error:
                return _refusal(request, error)

        return with_errors


router = APIRouter(prefix="/v1", route_class=_ChatRoute, include_in_schema=False)


@router.get("/models")
async def list_models(service: ServiceDep) -> dict[str, Any]:
    return {"object": "list", "data": [_model(table) for table in service.catalog.tables]}


@router.get("/models/{name:path}")
async def get_model(name: str, service: ServiceDep) -> dict[str, Any]:
    return _model(table_at(service, name, "model_not_found"))


@router.post("/responses")
@router.post("/completions")
async def refuse_other_protocol(body: dict[str, Any]) -> None:
    """Some clients use one of these unless they are told otherwise."""
    raise NotFoundError("Of OpenAI's protocols, this server speaks only /v1/chat/completions. Set your client to that.")


@router.post("/chat/completions")
async def complete_chat(
    body: ChatRequest, caller: CallerDep, key: IdempotencyKey, service: ServiceDep, request: Request
) -> Response:
    table = table_at(service, body.model, "model_not_found")
    ignored = body.ignored_options()
    schema = body.output_schema(None if isinstance(table, Flow) else table.output_schema)
    conversation = conversation_of(body.messages)
    service.open_streams.require_room(caller.who)
    answered = await _answer_question(service, caller.who, table, body.messages)
    tries = request.headers.get("x-stainless-retry-count")  # OpenAI's clients send it.
    asked = DoorRequest(
        door="chat",
        table=table.name,
        output_schema=schema,
        may_ask=schema is None,  # A question would not fit the schema.
        metadata=body.metadata or {},
        request_id=key,
        variant=[body.model_extra, body.metadata],
        is_retry=None if tries is None else tries != "0",
        **vars(conversation),
    )
    run = answered or await service.doors.launch(caller.who, asked)
    completion = Completion(
        began=run,
        used_before=answered.usage if answered else Usage(),
        as_json=schema is not None,
        stop=[body.stop] if isinstance(body.stop, str) else body.stop or (),
        ignored=ignored,
    )
    if body.stream:
        chunks = _chunks(service, completion, bool(body.stream_options and body.stream_options.include_usage))
        if_cut = error_body(503, "closed", cut_off().message)
        return sse.EventStream(
            service, caller, chunks, _frame_of, if_cut=if_cut, reconnects=False, heartbeat_seconds=KEEP_ALIVE_SECONDS
        )
    if not (ended := await held(request, lambda: service.doors.wait(run))):
        raise cut_off()
    return JSONResponse(completion.whole(ended))


async def _answer_question(
    service: Service, who: Principal, table: Definition, messages: Sequence[ChatMessage]
) -> Run | None:
    """The run whose question the user's last words answer. None if they answer none, or it takes no such answer now."""
    asked, replies = last_exchange(messages)
    if not replies or not (pause_id := question_id(asked)):
        return None
    pause = await service.engine.pause(pause_id, who)
    # A flow does not read the chat, so a new run of it would take the answer for its task.
    is_flow = isinstance(table, Flow)
    if is_flow or pause.kind != "clarification":
        replies = replies[-1:]  # A frontend keeps a reply that was refused, and sends it before the next.
    if any(reply.has_material for reply in replies):
        if not (pause.calls or is_flow):
            return None  # A run takes no files once it has begun, so a new one takes the whole chat.
        raise OptionError("messages", f"This question takes no file. {how_to_answer(pause)}")
    words = "\n\n".join(reply.text for reply in replies)
    try:
        return await service.doors.answer(who, pause, answer_in_words(pause, words))
    except ConflictError as error:
        if error.code == "approvals_disabled":
            raise
        if is_flow:
            raise ConflictError(f"{error.message} To run the flow again, start a new chat.", code=error.code) from None
        return None  # It has expired, or its user has edited an answer. A new run takes the whole chat.


async def _chunks(service: Service, completion: Completion, with_usage: bool) -> AsyncGenerator[dict[str, Any] | str]:
    yield completion.first_chunk()
    run = await service.doors.wait(completion.began)
    try:
        for chunk in completion.last_chunks(run, with_usage=with_usage):
            yield chunk
    except NoAnswerError as error:
        yield error_body(error.status, error.code, error.message)
    yield _DONE


def _frame_of(chunk: dict[str, Any] | str) -> bytes:
    return format_sse_event(data_str=chunk if isinstance(chunk, str) else json.dumps(chunk))


def _model(table: Definition) -> dict[str, Any]:
    return {
        "id": table.name,
        "object": "model",
        "created": 0,
        "owned_by": "roundtable",
        "description": table.description,
    }


def _refusal(request: Request, error: Exception) -> Response:
    problem, headers = problem_of(request, error)
    status = 400 if problem.status == 422 else problem.status
    param = error.param if isinstance(error, OptionError) else None
    if isinstance(error, RequestValidationError):
        param = next(map(str, error.errors()[0]["loc"][1:]), None)
    if status not in (429, 503):  # OpenAI's clients would retry a conflict or a failed run, to no end.
        headers = {**headers, "x-should-retry": "false"}
    return JSONResponse(error_body(status, problem.code, problem.detail, param), status, headers)
