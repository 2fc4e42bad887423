"""What a frontend needs to show a run's text."""

import asyncio
from functools import partial

from fastapi import Response
from pydantic import BaseModel, Field, StrictBool

from roundtable.domain.errors import TooLargeError
from roundtable.domain.runs import CitedPassage
from roundtable.report import prose
from roundtable.runtime.service import outputs
from roundtable.server import downloads
from roundtable.server.routing import ServiceDep, Who, api_router

MARKDOWN_CHARS = 200_000

router = api_router("showing")


class Markdown(BaseModel, extra="forbid"):
    texts: list[str] = Field(max_length=100, description=f"Up to {MARKDOWN_CHARS:,} characters in all.")
    inline: StrictBool = Field(default=False, description="As a phrase, with no paragraph, list or link.")
    run_id: str | None = Field(default=None, description="Check the quotes against this run's sources, and mark them.")


class Rendered(BaseModel):
    html: list[str]


@router.post("/markdown")
async def render_markdown(body: Markdown, who: Who, service: ServiceDep) -> Rendered:
    """Models' Markdown as HTML that runs nothing and loads nothing, as in reports. It stores nothing."""
    if sum(map(len, body.texts)) > MARKDOWN_CHARS:
        raise TooLargeError(f"Send at most {MARKDOWN_CHARS:,} characters of Markdown at a time.")
    quotes = await outputs.checked_quotes(service.services, who, body.run_id, body.texts) if body.run_id else []
    render = prose.phrase_as_html if body.inline else partial(prose.as_html, citations=quotes)
    return Rendered(html=await asyncio.to_thread(lambda: [str(render(text)) for text in body.texts]))


@router.get("/runs/{run_id}/passage")
async def get_passage(run_id: str, who: Who, service: ServiceDep, citation: int = 0) -> CitedPassage:
    """The text around a verified quote. `citation` is its index in `result.citations`."""
    return await outputs.cited_passage(service.services, who, run_id, citation)


@router.get("/runs/{run_id}/picture", response_class=Response, responses=downloads.A_PICTURE)
async def get_picture(run_id: str, who: Who, service: ServiceDep, number: int = 0) -> Response:
    """An attached image or page, as the models were shown it. `number` counts those of all attachments from 0."""
    picture = await outputs.attached_picture(service.services, who, run_id, number)
    return Response(picture.data, media_type=picture.media_type)
