"""Confirming and correcting results."""

from typing import Any

from pydantic import BaseModel, Field, StrictBool, StrictFloat, StrictInt

from roundtable.domain.batches import ReviewQueue
from roundtable.domain.runs import ReviewOrder, Run
from roundtable.runtime.reviews import MOST_OFFERED, ReviewRequest
from roundtable.server.routing import ServiceDep, Who, api_router

router = api_router("reviews")


class NewReview(BaseModel, extra="forbid"):
    verdict: str | StrictInt | StrictFloat | None = None
    data: Any = Field(default=None, description="The fields to correct, with their right values.")
    note: str | None = None
    replace: StrictBool = Field(default=True, description="If false, a run that has a review already is refused.")


class RowsWanted(BaseModel, extra="forbid"):
    order: ReviewOrder = "random"
    limit: StrictInt = Field(default=10, ge=0, le=MOST_OFFERED, description="0 only frees this reviewer's rows.")
    reviewer: str | None = Field(default=None, description="Tells apart several reviewers with one user's keys.")
    skip: list[str] = Field(default=[], description="The runs that this reviewer has passed over.")


@router.post("/runs/{run_id}/review")
async def review_run(run_id: str, who: Who, service: ServiceDep, body: NewReview | None = None) -> Run:
    """Confirm the result, or with a verdict or data correct it. `result` stays the panel's."""
    return await service.engine.review(run_id, who, **(body or NewReview()).model_dump())


@router.delete("/runs/{run_id}/review")
async def undo_review(run_id: str, who: Who, service: ServiceDep) -> Run:
    return await service.engine.undo_review(run_id, who)


@router.post("/batches/{batch_id}/to-review")
async def rows_to_review(batch_id: str, who: Who, service: ServiceDep, body: RowsWanted | None = None) -> ReviewQueue:
    """The next rows to review. They are kept from other reviewers until this one asks again, or for half an hour."""
    name = await service.batches.name_of(who, batch_id)
    return await service.engine.to_review(name, ReviewRequest(**(body or RowsWanted()).model_dump()), who)
