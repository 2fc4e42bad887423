"""What each door adds to a run: scripts/benchmark doors [RUNS]

The model answers at once. Each door is called with its official client, whose own time is counted too. The doors take
turns, so that a busy moment slows all alike.
"""

import asyncio
import os
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from statistics import median

import httpx2
from a2a.client import ClientConfig, create_client
from a2a.helpers import new_text_message
from a2a.types import Role, SendMessageRequest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from openai import AsyncOpenAI

from roundtable import Roundtable, Table
from roundtable.server import Limits, create_app
from roundtable.server.serving import serving
from roundtable.testing import FunctionModel

TABLE = 'model = "instant"\nrouting = false\nvote = "number"\n' + "".join(f'[[seats]]\nid = "{s}"\n' for s in "abc")
WARM_UP = 5


def make(db):
    return Roundtable(db, models={"instant": FunctionModel(lambda _: "Six sevens.\nANSWER: 42")})


async def open_doors(stack, folder):
    """Each door as a function from a task to the verdict."""
    table = folder / "panel.toml"
    table.write_text(TABLE)
    rt, served = [await stack.enter_async_context(make(folder / name)) for name in ("own.db", "served.db")]
    app = create_app(served, tables=[table], limits=Limits(requests_per_minute=10**6))
    url = await stack.enter_async_context(serving(app, "127.0.0.1", 0))
    key = (await served.create_key("ada")).key
    http = await stack.enter_async_context(
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {key}"}, trust_env=False)
    )
    openai = AsyncOpenAI(base_url=f"{url}/v1", api_key=key, http_client=http)
    agent = await create_client(f"{url}/a2a/panel", ClientConfig(httpx_client=http, streaming=False))
    words = ["-m", "roundtable", "mcp", "--table", str(table), "--app", "doors:make", "--db", str(folder / "stdio.db")]
    program = StdioServerParameters(command=sys.executable, args=words, cwd=Path(__file__).parent, env=dict(os.environ))
    over_stdio = await stack.enter_async_context(Client(program))
    over_http = await stack.enter_async_context(Client(streamable_http_client(f"{url}/mcp", http_client=http)))
    loaded = Table.load(table)

    async def python(task):
        return (await rt.run(loaded, task)).result.verdict

    async def wait(task):
        return (await http.post(f"{url}/v1/runs?wait=60", json={"task": task})).json()["result"]["verdict"]

    async def chat(task):
        completion = await openai.chat.completions.create(model="panel", messages=[{"role": "user", "content": task}])
        return completion.roundtable["verdict"]

    async def tool(client, task):
        return (await client.call_tool("panel", {"task": task})).structured_content["verdict"]

    async def a2a(task):
        request = SendMessageRequest(message=new_text_message(task, role=Role.ROLE_USER))
        (response,) = [response async for response in agent.send_message(request)]
        return response.task.artifacts[0].parts[1].data.struct_value["verdict"]

    return {
        "Python": python,
        "POST /v1/runs?wait=": wait,
        "Chat completions": chat,
        "MCP over stdio": partial(tool, over_stdio),
        "MCP over HTTP": partial(tool, over_http),
        "A2A": a2a,
    }


async def main(runs):
    async with AsyncExitStack() as stack:
        doors = await open_doors(stack, Path(stack.enter_context(tempfile.TemporaryDirectory())))
        clocks = {"wall": time.perf_counter, "cpu": time.process_time}
        times = {(name, clock): [] for name in doors for clock in clocks}
        for number in range(WARM_UP + runs):
            for name, ask in doors.items():
                began = {clock: read() for clock, read in clocks.items()}
                assert await ask(f"What is six times seven? ({number})") == "42"
                for clock, read in clocks.items():
                    times[name, clock].append((read() - began[clock]) * 1000)
    medians = {key: median(taken[WARM_UP:]) for key, taken in times.items()}
    print(f"Load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores\n")
    print("| Door | A run, ms | Added, ms | Added CPU, ms |\n| --- | --- | --- | --- |")
    for name in doors:
        wall, cpu = (medians[name, clock] - medians["Python", clock] for clock in clocks)
        shown = "" if "stdio" in name else f"{cpu:.1f}"  # That server is another process.
        print(f"| {name} | {medians[name, 'wall']:.1f} | {wall:.1f} | {shown} |")


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 60))
