"""The tables that the server offers, and their MCP prompts."""

from pydantic import BaseModel

from roundtable.domain.offers import McpPrompt, TableInfo
from roundtable.server.paging import Page
from roundtable.server.routing import Served, Who, api_router

router = api_router("tables")


class PromptRequest(BaseModel, extra="forbid"):
    name: str
    arguments: dict[str, str] = {}


class RenderedPrompt(BaseModel):
    text: str


@router.get("/tables")
async def list_tables(who: Who, served: Served) -> Page[TableInfo]:
    """The first is the default."""
    return Page(items=served.catalog.describe())


@router.get("/tables/{table}/prompts")
async def list_prompts(table: str, who: Who, served: Served) -> Page[McpPrompt]:
    return Page(items=await served.engine.prompts(served.catalog.table(table), who))


@router.post("/tables/{table}/prompts/render")
async def render_prompt(table: str, body: PromptRequest, who: Who, served: Served) -> RenderedPrompt:
    """The text of a prompt, to use as a task."""
    text = await served.engine.render_prompt(served.catalog.table(table), body.name, body.arguments, who)
    return RenderedPrompt(text=text)
