"""Reading the questions that runs ask, and answering them."""

from typing import Annotated, Any, Literal

from fastapi import Query, Response
from pydantic import BaseModel, Field, StrictInt

from roundtable.domain.errors import InvalidInputError
from roundtable.domain.inbox import PauseGroup
from roundtable.domain.runs import Pause, PauseStatus, Receipt
from roundtable.runtime import answer_forms, answers, queries
from roundtable.runtime.serving import access
from roundtable.server import sse
from roundtable.server.paging import Filters, Page, Paged, page_of
from roundtable.server.routing import Calling, IdempotencyKey, Served, Who, api_router

router = api_router("pauses")


class Answer(BaseModel, extra="forbid"):
    text: str | None = None
    action: Literal["accept", "decline"] = Field("accept", description="Declining goes on with the assumption.")
    data: Any = Field(None, description="It must fit the pause's `answer_schema`.")
    decisions: list[dict[str, Any]] | None = Field(
        None, description='For each call: {"call_id", "decision": "approve" or "reject", "reason"}.'
    )
    expected_version: StrictInt | None = Field(None, description="Refuse if the run's `version` is another.")


class PauseQuery(Paged):
    status: list[PauseStatus] = ["open"]
    run_id: str | None = None


@router.get("/pauses")
async def list_pauses(query: Annotated[PauseQuery, Query()], who: Who, served: Served) -> Page[Pause]:
    """Oldest first."""
    if (where := await access.seen_among(served.store, who, query.keywords())) is None:
        return Page(items=[])
    found = await queries.list_pauses(
        served.store, where, status=query.status, run_id=query.run_id, after=query.after, limit=query.limit + 1
    )
    return page_of(found, query.limit, lambda pause: pause.id)


@router.get("/inbox")
async def inbox(query: Annotated[Filters, Query()], who: Who, served: Served) -> Page[PauseGroup]:
    """All open pauses, with equal questions grouped."""
    where = await access.seen_among(served.store, who, query.keywords())
    return Page(items=[] if where is None else await queries.inbox(served.store, where))


@router.get("/pauses/stream", response_class=Response, responses=sse.documented("a Pause"))
async def stream_pauses(caller: Calling, served: Served) -> Response:
    """The caller's own open pauses, then each as it opens and as it closes. Its `status` says which."""
    return sse.EventStream(served, caller, served.inbox.follow(caller.who), sse.frame_of)


@router.get("/pauses/{pause_id}")
async def get_pause(pause_id: str, who: Who, served: Served) -> Pause:
    return await queries.one_pause(served.store, (await access.seen_pause(served.store, who, pause_id)).id)


@router.post("/pauses/{pause_id}/answer", status_code=202)
async def answer_pause(pause_id: str, body: Answer, who: Who, key: IdempotencyKey, served: Served) -> Receipt:
    """Store the answer. The last of a run's answers queues it."""
    pause = await access.own_pause(served.store, who, pause_id)
    if body.decisions is None:
        content = answer_forms.answer_content(pause, body.text, body.action, body.data)
    elif body.text or body.data is not None or body.action == "decline":
        raise InvalidInputError("Send decisions alone, without text, data or action. Each decision takes a reason.")
    else:
        content = answer_forms.decisions_content(pause, body.decisions)
    return await answers.answer(served.services, pause, content, key, body.expected_version, who.via)
