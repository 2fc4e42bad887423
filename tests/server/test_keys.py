import asyncio

import pytest

from roundtable.runtime.keys import login_link
from roundtable.server import Principal, open_streams
from tests.support.databases import dump
from tests.support.server import ok, refusal


async def logged_in(server, key):
    browser = server.with_key(None)
    response = await browser.post("/v1/login", headers={"Authorization": f"Bearer {key}"})
    return browser, response


@pytest.mark.databases("sqlite", "postgres")
async def test_revoking_a_key_ends_its_tokens_logins_and_streams(serve, monkeypatch):
    monkeypatch.setattr(open_streams, "KEY_CHECK_SECONDS", 0.05)
    server = await serve()
    admin = await server.caller("root", role="admin")
    key = ok(await admin.do("keys", user_id="bot", role="service", grants=["users:act"]), 201)
    bot = server.with_key(key["key"])
    token = ok(await bot.do("tokens", user_id="ada"), 201)["key"]
    user, (browser, _) = server.with_key(token), await logged_in(server, token)
    assert [(await one.read("me"))["user_id"] for one in (bot, user, browser)] == ["bot", "ada", "ada"]
    async with user.watching("pauses/stream") as pauses:
        assert ok(await admin.delete(f"/v1/keys/{key['id']}"))["revoked_at"]
        assert [pause async for pause in pauses] == []
    assert {refusal(await one.get("/v1/me")) for one in (bot, user, browser)} == {(401, "unauthorized")}


async def test_no_secret_is_stored_or_listed(serve, db):
    server = await serve()
    key = await server.key("root", role="admin")
    _, response = await logged_in(server, key)
    (cookie,) = response.cookies.values()
    listed = await server.with_key(key).get("/v1/keys")
    assert [item["kind"] for item in ok(listed)["items"]] == ["key", "login"]
    assert [secret for secret in (key, cookie) if secret in listed.text + str(dump(db))] == []


async def test_a_token_and_its_login_expire(serve, sql):
    server = await serve()
    token = ok(await (await server.caller("root", role="admin")).do("tokens", user_id="ada", ttl_seconds=60), 201)
    browser, _ = await logged_in(server, token["key"])
    await asyncio.to_thread(sql, "UPDATE rt_keys SET expires_at = expires_at - 61")
    assert [(await one.get("/v1/me")).status_code for one in (server.with_key(token["key"]), browser)] == [401, 401]


async def test_only_an_admin_manages_keys_and_only_in_its_tenant(serve):
    server = await serve()
    key = await server.rt.create_key("ada", role="operator")
    ada, foreign = server.with_key(key.key), await server.caller("root", role="admin", tenant_id="other")
    attempts = [await ada.get("/v1/keys"), await ada.do("keys", user_id="x"), await ada.delete(f"/v1/keys/{key.id}")]
    assert {refusal(response) for response in attempts} == {(403, "forbidden")}
    assert refusal(await foreign.delete(f"/v1/keys/{key.id}")) == (404, "not_found")
    assert ok(await foreign.do("keys", user_id="x"), 201)["tenant_id"] == "other"


async def test_a_cookie_needs_its_own_csrf_token_for_a_change(serve):
    server = await serve()
    (browser, response), (other, _) = [await logged_in(server, await server.key()) for _ in range(2)]
    assert {"HttpOnly", "SameSite=lax"} <= set(response.headers["set-cookie"].split("; "))
    assert refusal(await browser.do("runs", task="Why?")) == (403, "forbidden")
    browser.headers["X-CSRF-Token"] = (await other.read("me"))["csrf_token"]
    assert refusal(await browser.do("runs", task="Why?")) == (403, "forbidden")
    browser.headers["X-CSRF-Token"] = (await browser.read("me"))["csrf_token"]
    await browser.launch()
    cookies = dict(browser.cookies)
    assert (await browser.post("/v1/logout")).status_code == 204
    browser.cookies.update(cookies)
    assert refusal(await browser.get("/v1/me")) == (401, "unauthorized")


async def test_a_link_logs_in_once_and_is_no_key(serve):
    server = await serve()
    link = await login_link(server.rt._engine.services.store, server.url, Principal(user_id="local"))
    assert (await server.with_key(link.partition("=")[2]).get("/v1/me")).status_code == 401
    first, second = server.with_key(None), server.with_key(None)
    await first.get(link)
    await second.get(link)
    assert [(await one.get("/v1/me")).status_code for one in (first, second)] == [200, 401]
