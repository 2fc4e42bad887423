import asyncio
import socket

import uvicorn
from fastapi import FastAPI
from playwright.async_api import expect

from roundtable import Roundtable
from roundtable.runtime.keys import login_link
from roundtable.server import Principal, create_app, open_streams
from tests.support.panel import ASK, DISPATCH, Panel, table
from tests.web.visitor import button, check_page, in_the_browsers_loop

pytestmark = in_the_browsers_loop


async def test_a_link_logs_in_once_and_then_says_what_to_do(serve, visit):
    server = await serve()
    link = await login_link(server.rt._engine.services.store, server.url, Principal(user_id="ada"))
    visitor = await visit(server.url)
    visitor.expect_failed_requests("401")
    page = await visitor.context.new_page()
    await page.goto(link)
    await expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    (cookie,) = await visitor.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Lax")

    await page.get_by_role("link", name="Start a run").click()
    await page.wait_for_url("**/new")
    await page.get_by_label("Task").fill("Something private")
    await button(page, "Log out").click()
    await expect(page.get_by_role("heading", name="Log in")).to_be_visible()
    assert await page.evaluate("localStorage.length") == 0
    await page.goto(link)
    await expect(page.get_by_role("heading", name="This link no longer works")).to_be_visible()
    await expect(page.get_by_text(f"roundtable keys link --at {server.url}")).to_be_visible()
    await check_page(page)


async def test_a_lost_login_is_told_and_a_new_one_returns_to_the_draft(serve, visit, monkeypatch):
    monkeypatch.setattr(open_streams, "KEY_CHECK_SECONDS", 0.05)
    server = await serve()
    visitor, key = await visit(server.url), await server.rt.create_key("ada")
    visitor.expect_failed_requests("401", "403")
    page = await visitor.open("new")
    await page.get_by_label("Your key").fill("rt_wrong")
    await button(page, "Log in").click()
    await expect(page.get_by_role("alert")).to_contain_text("unknown, revoked or expired")
    await page.get_by_label("Your key").fill(f" {key.key} ")
    await button(page, "Log in").click()
    await page.wait_for_url(f"{server.url}/new")
    await page.get_by_label("Task").fill("Half a task")

    await server.rt.revoke_key(key.id)
    await page.get_by_role("link", name="Log in again").click()
    await page.wait_for_url("**/login?*")
    await page.get_by_label("Your key").fill(await server.key("ada"))
    await button(page, "Log in").click()
    await expect(page.get_by_label("Task")).to_have_value("Half a task")

    await visitor.log_in(await server.key("ada"))  # As another tab would, which outdates this one's CSRF token.
    await button(page, "Start the run").click()
    await expect(page.locator(".answer")).to_be_visible()

    await page.goto(f"{server.url}/login?next=//localhost:{server.port}/")
    await page.get_by_label("Your key").fill(await server.key("ada"))
    await button(page, "Log in").click()
    await expect(page).to_have_url(f"{server.url}/")


async def test_the_pages_work_mounted_in_an_application_that_knows_its_users(db, visit):
    async def by_cookie(request):
        return Principal(user_id=user) if (user := request.cookies.get("user")) else None

    async with Roundtable(db, models={"main": Panel(manager=[ASK, DISPATCH])}) as rt:
        outer, inner = FastAPI(), create_app(rt, tables=[table()], authenticate=by_cookie)
        outer.mount("/tools/panel", inner)
        server = uvicorn.Server(uvicorn.Config(outer, log_config=None))
        with socket.create_server(("127.0.0.1", 0)) as listener:
            serving = asyncio.create_task(server.serve([listener]))
            visitor = await visit(f"http://127.0.0.1:{listener.getsockname()[1]}/tools/panel")
            try:
                page = await visitor.open("new")
                await expect(page.get_by_text("Log in to the application")).to_be_visible()
                await visitor.context.add_cookies([{"name": "user", "value": "ada", "url": f"{visitor.url}/"}])
                await page.get_by_role("link", name="try again").click()
                await page.wait_for_url(f"{visitor.url}/new")
                await page.get_by_label("Task").fill("How many?")
                await button(page, "Start the run").click()
                await button(page, "2026").click()
                await expect(page.locator(".answer")).to_have_text("All in all.")
                await expect(button(page, "Log out")).to_have_count(0)
            finally:
                await visitor.context.close()
                server.should_exit = True
                await serving
                await inner.state.service.stop()
