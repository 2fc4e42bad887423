"""The tables that the server offers, and their MCP prompts."""

from pydantic import BaseModel

from roundtable.domain.offers import McpPrompt, TableInfo
from roundtable.server.routing import Page, ServiceDep, Who, api_router

router = api_router("tables")


class PromptRequest(BaseModel, extra="forbid"):
    name: str
    arguments: dict[str, str] = {}


class RenderedPrompt(BaseModel):
    text: str


@router.get("/tables")
async def list_tables(who: Who, service: ServiceDep) -> Page[TableInfo]:
    """The first is the default."""
    return Page(items=service.catalog.describe())


@router.get("/tables/{table}/prompts")
async def list_prompts(table: str, who: Who, service: ServiceDep) -> Page[McpPrompt]:
    return Page(items=await service.engine.prompts(service.catalog.table(table), who))


@router.post("/tables/{table}/prompts/render")
async def render_prompt(table: str, body: PromptRequest, who: Who, service: ServiceDep) -> RenderedPrompt:
    """The text of a prompt, to use as a task."""
    text = await service.engine.render_prompt(service.catalog.table(table), body.name, body.arguments, who)
    return RenderedPrompt(text=text)
