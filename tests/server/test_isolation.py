"""Every route, as someone else. A new route is walked without being named here, or makes these tests fail."""

import re
from types import SimpleNamespace

import pytest

from roundtable.server.pages import routes as pages
from roundtable.testing import Reply
from tests.support import pictures
from tests.support.panel import ASK, Panel, call, equipped, prompt, results, says, until
from tests.support.server import ok
from tests.support.voters import fitted, pilot

SECRET = "Ada's secret"
KEYLESS = {"GET /healthz"}
# Requests that would be valid, were they Ada's.
BODIES = {
    "answer_pause": {"text": "2026"},
    "interject": {"text": "Hello."},
    "take_over": {"expected_control_version": 0},
    "apply_calibration": {"calibration": fitted(pilot(range(10))).model_dump(mode="json")},
    "render_prompt": {"name": "x"},
}
OF_THE_SERVER = {"table"}


@pytest.fixture
async def world(serve):
    """Ada has a run with an artifact, a citation and a picture, a run that waits, a batch and a key."""

    def manager(request):
        return ASK if "Vaguely" in prompt(request) else {"decision": "dispatch"}

    def ann(request):
        if results(request):
            return says(1, f'[notes.txt: "{SECRET}"]')
        return Reply(tool_calls=[call("write_file", path="a.txt", content=SECRET)])

    panel = Panel(manager=manager, ann=ann)
    server = await serve(panel, equipped("write_file", name="panel", routing=True))
    key = await server.rt.create_key("ada", name=SECRET)
    ada = server.with_key(key.key)
    source = ok(await ada.post("/v1/sources", files={"file": ("notes.txt", SECRET.encode())}), 201)
    picture = ok(await ada.post("/v1/attachments", files={"file": ("chart.png", pictures.plain())}), 201)
    done = await ada.run(SECRET, sources=[source["id"]], attachments=[picture["id"]])
    waiting = await ada.run(f"Vaguely: {SECRET}")
    batch = ok(await ada.post("/v1/batches", files={"file": (f"{SECRET}.csv", f"task\n{SECRET}".encode())}), 202)

    async def batch_is_through():
        return (await ada.read(f"batches/{batch['id']}"))["status"] != "working"

    await until(batch_is_through)
    ids = {"run_id": done["id"], "pause_id": waiting["pauses"][0]["id"], "session_id": waiting["session_id"]}
    ids |= {"batch_id": batch["id"], "key_id": key.id, "table": "panel", "path": "a.txt"}
    return SimpleNamespace(server=server, ada=ada, ids=ids)


def routes(world):
    for path, methods in world.server.app.openapi()["paths"].items():
        for method, operation in methods.items():
            yield method.upper(), path, operation


async def attempt(caller, world, method, path, operation, **params):
    """The status, and the body unless it is a stream."""
    body = BODIES.get(operation["operationId"]) or ({} if "requestBody" in operation else None)
    async with caller.stream(method, path.format(**world.ids), json=body, params=params) as response:
        is_stream = "event-stream" in response.headers.get("content-type", "")
        return response.status_code, "" if is_stream else (await response.aread()).decode(errors="replace")


def names_a_thing(path):
    return bool(set(re.findall(r"{(\w+)}", path)) - OF_THE_SERVER)


async def test_no_route_shows_or_changes_what_is_someone_elses(world):
    strangers = [
        await world.server.caller("bo"),
        await world.server.caller("bot", role="service", grants=["users:act"]),
        await world.server.caller("ada", tenant_id="other"),
        await world.server.caller("ada", tenant_id="other", role="admin"),
    ]
    before = [await world.ada.read(path) for path in ("runs", "pauses", "batches")]
    for route in routes(world):
        method, path, operation = route
        filters = {item["name"] for item in operation.get("parameters", ()) if item["in"] == "query"}
        known = world.ids | {"user_id": "ada", "batch": world.ids["batch_id"], "search": "secret"}
        for stranger in strangers:
            for params in [{}, *({name: known[name]} for name in filters & known.keys())]:
                status, text = await attempt(stranger, world, *route, **params)
                assert "secret" not in text, (method, path, params)
                if names_a_thing(path):
                    assert status == 404 or (status, "key_id" in path) == (403, True), (method, path, text)
    assert [await world.ada.read(path) for path in ("runs", "pauses", "batches")] == before


async def test_no_page_shows_what_is_someone_elses(world):
    strangers = [await world.server.caller("bo"), await world.server.caller("ada", tenant_id="other", role="admin")]
    owner, anyone = await world.server.caller("ada", role="operator"), world.server.with_key(None)
    for route in pages.router.routes:
        path = route.path.format(**world.ids)
        own = await owner.get(path)
        assert (own.status_code, "secret" in own.text) == (200, names_a_thing(route.path)), path
        assert (await anyone.get(path)).headers["location"].startswith("/login"), path
        for stranger in strangers:
            response = await stranger.get(path)
            assert ("secret" in response.text, response.status_code == 404) == (False, names_a_thing(route.path)), path


async def test_the_walk_names_things_that_their_owner_finds(world):
    owner = await world.server.caller("ada", role="admin")
    lost = [route[:2] for route in routes(world) if (await attempt(owner, world, *route))[0] == 404]
    assert [route for route in lost if names_a_thing(route[1])] == []


async def test_every_route_needs_a_key_and_every_change_by_cookie_a_csrf_token(world):
    anyone, browser = world.server.with_key(None), world.server.with_key(None)
    ok(await browser.post("/v1/login", headers=world.ada.headers))
    for route in routes(world):
        method, path, _ = route
        assert (await attempt(anyone, world, *route))[0] == (200 if f"{method} {path}" in KEYLESS else 401), path
        if method != "GET":
            status, text = await attempt(browser, world, *route)
            assert (status, "CSRF" in text) == (403, True), path


async def test_a_prefix_is_not_made_ambiguous_by_someone_elses_runs(serve):
    server = await serve(worker=False)
    ada, bo = await server.caller("ada"), await server.caller("bo")
    run = await ada.launch()
    while (await bo.launch())["id"][0] != run["id"][0]:
        pass
    assert (await ada.read(f"runs/{run['id'][0]}"))["id"] == run["id"]
