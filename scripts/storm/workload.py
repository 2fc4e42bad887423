"""The cases, and the worker process that plays their model and tools.

A manager may ask for a fee. A clerk looks up a price, files a note, and pays once that is approved. Three seats
disagree, and agree in a second round. So the right verdict needs the case's own task, answer and tool result.

Every third case is a flow, which has that table among steps, a model call, a question and a change of its own.
"""

import asyncio
import logging
import random
import re
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

from roundtable import FlowContext, Result, Roundtable, RoundtableError, Table, flow, tool
from roundtable.models import ModelRequest
from roundtable.runtime import leases
from roundtable.runtime.workers.pool import RunPool
from roundtable.testing import FunctionModel, Reply, ToolCall
from roundtable_store import postgres
from scripts.storm.notebook import TOKEN, Notebook

# The product's waits are cut short, so that a freeze of a few seconds costs a worker its runs.
LEASE_SECONDS = 2.0
TABLE = Table(
    model="main",
    vote="number",
    max_rounds=2,
    seats=[{"id": "clerk", "tools": ["price", "file_note", "pay"]}, {"id": "ann"}, {"id": "bob"}],
)


def fee(case: int) -> int:
    """What the person answers. A case with no fee asks nothing."""
    return case % 2 * (case % 97 + 1)


def is_approved(case: int) -> bool:
    return case % 5 != 4


def is_flow(case: int) -> bool:
    return case % 3 == 2


def total(case: int, fee: int) -> int:
    return 1000 * (case + 1) + fee


async def _a_moment() -> None:
    await asyncio.sleep(random.uniform(0.005, 0.05))


def model(notebook: Notebook) -> FunctionModel:
    async def reply(request: ModelRequest) -> Any:
        text = "\n".join(message.content for message in request.messages)
        case, told = _number("Case", text), _number("The fee is", text)
        place = f"{request.agent_id} {request.stage} {request.round} {told} {len(request.messages)}"
        stamp = notebook.write("call", case, place, shown=text)
        await _a_moment()
        if request.agent_id == "manager":
            if fee(case) and not told:
                return {"decision": "clarification", "reason": stamp, "question": "What is the fee?"}
            return {"decision": "dispatch", "reason": stamp}
        if request.agent_id == "clerk" and request.round == 1:
            return _clerk(request, case, _number("The price is", text) + told, stamp)
        # The others guess, and then take the clerk's word.
        return f"{stamp}\nANSWER: {_number('The total is', text) or len(request.agent_id) + ord(request.agent_id[0])}"

    return FunctionModel(reply)


def _clerk(request: ModelRequest, case: int, amount: int, stamp: str) -> Reply:
    given = {"case": case, "stamp": stamp}
    match sum(message.role == "assistant" for message in request.messages):
        case 0:
            return Reply(tool_calls=[ToolCall("price", given, "a"), ToolCall("file_note", given, "b")])
        case 1:
            return Reply(tool_calls=[ToolCall("pay", given, "c")])
    return Reply(f"{stamp} The total is {amount}.\nANSWER: {amount}")


def _number(after: str, text: str) -> int:
    return int(found[1]) if (found := re.search(rf"{after} (\d+)", text)) else 0


def tools(notebook: Notebook) -> list[Any]:
    @tool(risk="read")
    async def price(case: int, stamp: str) -> str:
        own = notebook.write("call", case, "price", shown=stamp)
        await _a_moment()
        return f"{own} The price is {total(case, 0)}."

    return [price, _changing(notebook, "file_note", "write"), _changing(notebook, "pay", "high")]


def _changing(notebook: Notebook, name: str, risk: Any) -> Any:
    async def change(case: int, stamp: str) -> str:
        notebook.write("began", case, name, shown=stamp)
        await _a_moment()
        notebook.write("changed", case, name)
        await _a_moment()
        return "Done."

    return tool(name=name, risk=risk)(change)


async def _add(notebook: Notebook, case: int, number: int, so_far: tuple[int, str]) -> tuple[int, str]:
    stamp = notebook.write("call", case, f"add {number}", shown=so_far[1])
    await _a_moment()
    return so_far[0] + number, stamp


@flow(model="main")
async def audit(ctx: FlowContext, task: str) -> Result:
    case = _number("Case", task)

    async def add_up() -> tuple[int, str]:
        so_far = (case, "")
        for number in (1, 2, 3):
            so_far = await ctx.step(f"add-{number}", _add, ctx.deps, case, number, so_far)
        return so_far

    calls = ctx.table("panel", TABLE, task), ctx.model("gist", "main", task), ctx.ask("fee", "What was the fee?")
    result, gist, said, (added, stamp) = await ctx.gather(*calls, add_up())
    if (added, _number("The fee is", said)) != (case + 6, fee(case)):
        raise ValueError(f"The steps gave {added}, and the person said: {said}")
    await ctx.step("archive", _changing(ctx.deps, "archive", "write"), case, f"{gist} {stamp}")
    return result


def work(db: str, temporal: str | None, folder: Path) -> None:
    """A worker's whole life."""
    logging.basicConfig(filename=folder / "workers.log", format="%(asctime)s %(process)d %(levelname)s %(message)s")
    _hurry(with_temporal=bool(temporal))
    _tell_tokens()
    notebook = Notebook(folder / "notebook")

    async def serve() -> None:
        rt = Roundtable(db, models={"main": model(notebook)}, tools=tools(notebook), flows=[audit], deps=notebook)
        await _supervised(rt.__aenter__, "storage_error")
        try:
            # One run may be struck many times in a row.
            working = partial(rt.work, temporal=temporal, max_attempts=50, retry_delays=[0.5])
            await _supervised(working, "temporal_error")
        finally:
            await rt.close()

    asyncio.run(serve())


async def _supervised(start: Callable[[], Awaitable[object]], code: str) -> object:
    """Starting while a server is away is an error, after which a supervisor would try again."""
    while True:
        try:
            return await start()
        except RoundtableError as error:
            if error.code != code:
                raise
            logging.warning("Starting again: %s", error)
            await asyncio.sleep(0.5)


def _hurry(*, with_temporal: bool) -> None:
    leases.LEASE_SECONDS, leases.HEARTBEAT_SECONDS = LEASE_SECONDS, LEASE_SECONDS / 4
    postgres.IDLE_IN_TRANSACTION_SECONDS = int(LEASE_SECONDS)
    if with_temporal:
        from roundtable.runtime.workers.temporal import dispatcher, workflow

        workflow.SILENCE_SECONDS = dispatcher.LEASE_SECONDS = 2 * LEASE_SECONDS


def _tell_tokens() -> None:
    work_on = RunPool.work_on

    def telling(pool: RunPool, claim: leases.Claim) -> asyncio.Task[None]:
        TOKEN.set(claim.lease.token)  # The run's task takes a copy.
        return work_on(pool, claim)

    RunPool.work_on = telling
