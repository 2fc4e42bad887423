"""The tables that the server offers, and their MCP prompts."""

from pydantic import BaseModel

from roundtable.domain.mcp_prompts import McpPrompt
from roundtable.domain.offers import TableInfo
from roundtable.runtime import mcp_prompts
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
    servers, login = served.services.toolbox.servers, mcp_prompts.login_name(who.tenant_id, who.user_id)
    return Page(items=await mcp_prompts.list_prompts(servers, served.catalog.table(table), login))


@router.post("/tables/{table}/prompts/render")
async def render_prompt(table: str, body: PromptRequest, who: Who, served: Served) -> RenderedPrompt:
    """The text of a prompt, to use as a task."""
    servers, login = served.services.toolbox.servers, mcp_prompts.login_name(who.tenant_id, who.user_id)
    text = await mcp_prompts.render_prompt(servers, served.catalog.table(table), login, body.name, body.arguments)
    return RenderedPrompt(text=text)
