import asyncio
import socket

import pytest
import uvicorn
from fastapi import FastAPI

from roundtable.server import Principal, create_app
from tests.support.panel import Panel, table
from tests.support.server import Caller, ok, refusal


@pytest.fixture
async def mounted(open_rt):
    """A caller of an application that knows its users by a cookie, and passes no lifespan on."""

    async def by_cookie(request):
        return Principal(user_id=user, tenant_id="shop") if (user := request.cookies.get("user")) else None

    rt, outer = await open_rt(Panel()), FastAPI()
    outer.mount("/panel", inner := create_app(rt, tables=[table()], authenticate=by_cookie))
    server = uvicorn.Server(uvicorn.Config(outer, log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(server.serve([listener]))
        async with Caller(base_url=f"http://127.0.0.1:{listener.getsockname()[1]}/panel", trust_env=False) as caller:
            yield rt, caller
        server.should_exit = True
        await serving
    await inner.state.service.stop()


async def test_a_mounted_app_works_for_the_users_of_its_host(mounted):
    rt, caller = mounted
    assert refusal(await caller.get("/v1/runs")) == (401, "unauthorized")
    key = {"Authorization": f"Bearer {(await rt.create_key('bo')).key}"}
    assert ok(await caller.get("/v1/me", headers=key))["user_id"] == "bo"
    caller.cookies["user"] = "ada"
    run = await caller.run()
    assert (run["status"], run["user_id"], run["tenant_id"]) == ("succeeded", "ada", "shop")


async def test_another_sites_page_cannot_use_the_hosts_cookie(mounted):
    _, caller = mounted
    caller.cookies["user"], caller.headers["Origin"] = "ada", "https://other.example"
    assert refusal(await caller.do("runs", task="Why?")) == (403, "forbidden")
    caller.headers["Origin"] = f"http://127.0.0.1:{caller.base_url.port}"
    await caller.launch()
