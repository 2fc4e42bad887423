"""Calls of the tools, as operations on runs."""

from collections.abc import Callable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from pydantic import ValidationError

from roundtable.domain.access import Principal
from roundtable.domain.errors import (
    ConflictError,
    ForbiddenError,
    InvalidInputError,
    NotFoundError,
    RoundtableError,
    nearest,
)
from roundtable.domain.runs import Pause, Run
from roundtable.domain.text import clean_text, excerpt
from roundtable.doors.mcp import tools
from roundtable.doors.mcp.asking import CallAgainError, ClientChannel
from roundtable.doors.mcp.folders import allowed_path, folders_at
from roundtable.doors.operations import DoorRequest, Doors
from roundtable.doors.replies import DECLINE, REJECT, answer_in_words, fit_to_show
from roundtable.runtime.answer_forms import Reply

Context = ServerRequestContext[Any]

_DOOR = "mcp"
_ARGUMENTS: dict[str, type[tools.TaskArguments | tools.AnswerArguments | tools.ResultArguments]] = {
    tools.ANSWER: tools.AnswerArguments,
    tools.RESULT: tools.ResultArguments,
}


@dataclass(frozen=True, slots=True)
class Client:
    """Who makes a call. `folders` is None if the client is elsewhere, so that its `files` are ids of uploads."""

    who: Principal
    folders: Sequence[Path] | None = None
    has_left: Callable[[], bool] = bool


def mcp_server(doors: Doors, client_of: Callable[[Context], Client], about_files: str) -> Server[Any]:
    tables = tools.by_tool_name(doors.catalog.tables)
    listed = tools.tool_list(tables, about_files)
    schemas = {tool.name: tool.input_schema for tool in listed}

    async def list_tools(_: Context, __: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=listed)

    async def call_tool(
        context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        if params.name not in schemas:
            message = f"There is no tool '{excerpt(params.name, 80)}'. {nearest(params.name, schemas)}"
            raise MCPError(types.INVALID_PARAMS, message)
        call = _Call(doors, client_of(context), context, ClientChannel(context, params))
        table = tables[params.name].name if params.name in tables else None
        # Models often write null for an argument that they mean to leave out.
        given = {name: value for name, value in (params.arguments or {}).items() if value is not None}
        try:
            return await call.make(params.name, table, given)
        except CallAgainError as again:
            return again.result
        except ValidationError as error:
            return _refusal(" ".join(f"{'.'.join(map(str, one['loc']))}: {one['msg']}." for one in error.errors()[:5]))
        except RoundtableError as error:
            return _refusal(fit_to_show(error).message)

    return Server(
        "roundtable",
        version=version("roundtable-orchestrator"),
        get_tool_input_schema=schemas.get,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


@dataclass(slots=True)
class _Call:
    doors: Doors
    client: Client
    context: Context
    channel: ClientChannel
    steps: int = 0

    async def make(self, tool: str, table: str | None, given: dict[str, Any]) -> types.CallToolResult:
        engine = self.doors.engine
        who = self.client.who
        if tool == tools.CANCEL:
            return tools.tool_result(await engine.cancel(tools.CancelArguments(**given).run_id, who))
        arguments = _ARGUMENTS.get(tool, tools.TaskArguments)(**given)
        if self.channel.question_id is not None:
            pause = await engine.pause(self.channel.question_id, who)
            return await self._go_on(await engine.get(pause.run_id, who), arguments.wait_seconds)
        match arguments:
            case tools.TaskArguments():
                run = await self._launch(table or tool, arguments)
            case tools.AnswerArguments():
                run = await self._answer_for_model(await engine.pause(arguments.question_id, who), arguments.answer)
            case _:
                run = await (self._latest() if arguments.run_id is None else engine.get(arguments.run_id, who))
        return await self._go_on(run, arguments.wait_seconds)

    async def _go_on(self, run: Run, seconds: float) -> types.CallToolResult:
        """Wait for the run, and put its questions to the user for as long as they are answered."""
        while True:
            run = await self._wait(run, seconds)
            if not run.pauses or run.user_id != self.client.who.user_id:
                return tools.tool_result(run)
            pause = run.pauses[0]
            if (words := await self.channel.answer(pause)) is None:
                return tools.tool_result(run)
            try:
                run = await self.doors.answer(self.client.who, pause, answer_in_words(pause, words))
            except (InvalidInputError, ConflictError) as error:
                run = await self.doors.wait(run, seconds)
                return tools.tool_result(run, f"The user's answer was not taken. {error.message}")

    async def _wait(self, run: Run, seconds: float) -> Run:
        if "progress_token" not in (self.context.meta or {}):
            run = await self.doors.wait(run, seconds)
        else:
            async with aclosing(self.doors.follow(run, seconds)) as steps:
                async for step in steps:
                    if isinstance(step, Run):
                        run = step
                    else:
                        self.steps += 1
                        await self.context.session.report_progress(self.steps, None, step)
        if self.client.has_left():
            self.doors.repeats.deliveries[run.id] = "missed"
        return run

    async def _launch(self, table: str, arguments: tools.TaskArguments) -> Run:
        is_local = self.client.folders is not None
        asked = DoorRequest(
            door=_DOOR,
            table=table,
            task=arguments.task,
            texts=[(source.name, source.text) for source in arguments.sources],
            paths=await self._paths(arguments.files) if is_local else (),
            upload_ids=() if is_local else arguments.files,
            session_id=arguments.session_id,
            request_id=arguments.request_id,
        )
        return await self.doors.launch(self.client.who, asked)

    async def _paths(self, names: Sequence[str]) -> list[str]:
        folders = [*(self.client.folders or ()), *folders_at(await self.channel.roots() if names else ())]
        return [allowed_path(name, folders) for name in names]

    async def _answer_for_model(self, pause: Pause, words: str) -> Run:
        given = answer_in_words(pause, DECLINE if pause.calls and words == REJECT else words)
        if tools.needs_a_person(pause) and given != Reply(action="decline"):
            raise ForbiddenError(f'Only a person may agree to this, in the inbox. You may answer "{DECLINE}".')
        return await self.doors.answer(self.client.who, pause, given)

    async def _latest(self) -> Run:
        who = self.client.who
        filters = {"user_id": who.user_id, "metadata": {"door": _DOOR}}
        for run in await self.doors.engine.runs(filters, who, status=None, after=None, limit=1):
            return run
        raise NotFoundError("No panel has been asked through MCP yet.")


def _refusal(message: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=clean_text(message))], is_error=True)
