"""Trying a table's models with one tiny call each, and finding its tools, as `roundtable check` does."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from roundtable.domain.errors import RoundtableError
from roundtable.domain.runs import ModelCheck, RunError
from roundtable.domain.table import Table, outside_agent_of
from roundtable.models.calling import ModelCaller
from roundtable.models.protocol import Message, ModelRequest
from roundtable.models.registry import Endpoint, ModelRegistry
from roundtable.runtime.mcp_prompts import server_errors
from roundtable.runtime.table.panel import check_calibrations
from roundtable.runtime.table.resolve import ResolvedTable, default_model, resolve
from roundtable.tools.protocol import InputNeededError
from roundtable.tools.registry import RunFeatures, ToolRegistry, select_mcp_tools
from roundtable.tools.workspace.program import check_program
from roundtable.workflow.prompts import prompt_texts

OnLoading = Callable[[str, str, int | None, int | None], None]
_Connect = Callable[[], Awaitable[Endpoint]]


class _LoadingObserver:
    def __init__(self, on_loading: OnLoading | None) -> None:
        self._on_loading = on_loading

    def listen(self) -> None:
        return None

    def discard(self, reason: str) -> None:
        pass

    def loading(self, model: str, step: str, done: int | None, total: int | None) -> None:
        if self._on_loading:
            self._on_loading(model, step, done, total)


async def check_table(
    models: ModelRegistry, tools: ToolRegistry, table: Table, model: str | None, user: str, on_loading: OnLoading | None
) -> list[ModelCheck]:
    """Try every model that an agent uses, fallbacks too, each alone and without retries.

    Raises for a missing tool, or for a calibration that was fitted on another table.
    """
    used: dict[str, tuple[ResolvedTable, _Connect]] = {}
    resolved = resolve(table, default_model(table, model))
    check_calibrations(resolved)
    for at in resolved.all():
        prompt_texts(short=False, overrides=at.table.prompts_dir)
        await _find_tools(tools, at.table, user)
        for name in (name for first in at.model_names() for name in models.names(first, at.configs)):
            used[name] = at, partial(models.endpoint, name, at.configs)
        for seat in at.outside_seats():
            used[outside_agent_of(seat) or ""] = at, partial(models.outside_agent, seat, at.configs)
    return await asyncio.gather(*(_try(name, *found, on_loading) for name, found in used.items()))


async def _find_tools(tools: ToolRegistry, table: Table, user: str) -> None:
    if table.code:
        check_program(table.code)
    for seat in table.seats:
        for server, wanted in tools.for_seat(table, seat, RunFeatures()).mcp.items():
            # A server that asks for a login is there, and a run will ask.
            with server_errors(server), suppress(InputNeededError):
                select_mcp_tools(server, await tools.servers.tools(server, table.mcp[server], user=user), wanted)


async def _try(name: str, at: ResolvedTable, connect: _Connect, on_loading: OnLoading | None) -> ModelCheck:
    request = ModelRequest(agent_id="check", stage="check", round=0, messages=[Message("user", "Say OK.")])
    try:
        endpoint = await connect()
        endpoint = replace(endpoint, config=endpoint.config.model_copy(update={"max_retries": 0}))
        caller = ModelCaller([endpoint], at.table.seat_timeout_seconds, _LoadingObserver(on_loading))
        call = await caller.call(lambda: iter([request]))
    except RoundtableError as error:
        return ModelCheck(model=name, error=RunError(code=error.code, message=error.message))
    return ModelCheck(model=name, usage=call.usage)
