"""Reading the questions that runs ask, and answering them."""

from typing import Annotated, Any, Literal

from fastapi import Query, Response
from pydantic import BaseModel, Field, StrictBool, StrictInt

from roundtable.domain.errors import InvalidInputError
from roundtable.domain.inbox import PauseGroup, cursor_of, groups_after
from roundtable.domain.limits import HTTP_PAGE
from roundtable.domain.runs import Pause, PauseStatus, Receipt
from roundtable.runtime.answer_forms import Decisions, Reply
from roundtable.runtime.group_answers import GroupAnswer
from roundtable.server import sse
from roundtable.server.routing import (
    CallerDep,
    Filters,
    IdempotencyKey,
    Page,
    Paged,
    ServiceDep,
    Who,
    api_router,
    page_of,
)

router = api_router("pauses")


class Answer(BaseModel, extra="forbid"):
    text: str | None = None
    action: Literal["accept", "decline"] = Field("accept", description="Declining goes on with the assumption.")
    data: Any = Field(None, description="It must fit the pause's `answer_schema`.")
    decisions: list[dict[str, Any]] | None = Field(
        None, description='For each call: {"call_id", "decision": "approve" or "reject", "reason"}.'
    )
    expected_version: StrictInt | None = Field(None, description="Refuse if the run's `version` is another.")


class AnswerForAll(BaseModel, extra="forbid"):
    question: str = Field(description="Its text, or the id of one pause that asks it.")
    text: str | None = None
    action: Literal["accept", "decline"] = "accept"
    data: Any = None
    batch: str | None = Field(None, description="Only the questions of the batch with this id.")
    standing: StrictBool = Field(False, description="Also answer that batch whenever it asks this later.")


class PauseQuery(Paged):
    status: list[PauseStatus] = ["open"]
    run_id: str | None = None


class InboxQuery(Filters):
    limit: int | None = Field(None, ge=1, le=HTTP_PAGE, description="So many groups. By default all.")
    after: str | None = None


@router.get("/pauses")
async def list_pauses(query: Annotated[PauseQuery, Query()], who: Who, service: ServiceDep) -> Page[Pause]:
    """Oldest first."""
    found = await service.engine.pauses(
        query.keywords(), who, status=query.status, run_id=query.run_id, after=query.after, limit=query.limit + 1
    )
    return page_of(found, query.limit, lambda pause: pause.id)


@router.get("/inbox")
async def inbox(query: Annotated[InboxQuery, Query()], who: Who, service: ServiceDep) -> Page[PauseGroup]:
    """The open pauses, with equal questions grouped, and the largest group first."""
    groups = await service.engine.inbox(query.keywords(), who)
    rest = groups if query.after is None else groups_after(groups, query.after)
    return page_of(rest, query.limit or len(rest), cursor_of)


@router.get("/pauses/stream", response_class=Response, responses=sse.documented("a Pause"))
async def stream_pauses(caller: CallerDep, service: ServiceDep) -> Response:
    """The caller's own open pauses, then each as it opens and as it closes. Its `status` says which."""
    return sse.EventStream(service, caller, service.inbox.follow(caller.who), sse.frame_of)


@router.get("/pauses/{pause_id}")
async def get_pause(pause_id: str, who: Who, service: ServiceDep) -> Pause:
    return await service.engine.pause(pause_id, who)


@router.post("/pauses/answer", status_code=202)
async def answer_all_pauses(body: AnswerForAll, who: Who, key: IdempotencyKey, service: ServiceDep) -> Page[Receipt]:
    """Store one answer for all the caller's equal open questions, in one commit."""
    batch = None if body.batch is None else await service.batches.own_id(who, body.batch)
    given = GroupAnswer(body.question, Reply(body.text, body.action, body.data), batch, body.standing)
    return Page(items=await service.engine.answer_all(given, who, key=key))


@router.post("/pauses/{pause_id}/answer", status_code=202)
async def answer_pause(pause_id: str, body: Answer, who: Who, key: IdempotencyKey, service: ServiceDep) -> Receipt:
    """Store the answer. The last of a run's answers queues it."""
    if body.decisions is not None and (body.text or body.data is not None or body.action == "decline"):
        raise InvalidInputError("Send decisions alone, without text, data or action. Each decision takes a reason.")
    given = Reply(body.text, body.action, body.data) if body.decisions is None else Decisions(body.decisions)
    return await service.engine.answer(pause_id, given, who, key=key, expected_version=body.expected_version)
