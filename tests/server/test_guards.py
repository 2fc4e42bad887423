from contextlib import AsyncExitStack

import pytest

from roundtable.server import Limits, create_app
from tests.support.panel import refused, until
from tests.support.server import ok, refusal

JSON = {"Content-Type": "application/json"}


async def test_only_known_hosts_are_served(serve):
    anyone = (await serve(hosts=["rt.example", "*.inside.example"])).with_key(None)
    good = ["localhost:1", "127.0.0.1", "[::1]:80", "RT.example", "a.inside.example"]
    bad = ["other.example", "localhost.other.example", "other.example@localhost", "localhost/x", "localhost:x", ""]
    statuses = [(await anyone.get("/healthz", headers={"Host": host})).status_code for host in good + bad]
    assert statuses == [200] * len(good) + [400] * len(bad)


async def test_a_load_balancer_may_ask_with_head(serve):
    assert (await (await serve()).with_key(None).head("/healthz")).status_code == 200


@pytest.mark.parametrize(("origins", "allowed"), [((), None), (["https://app.example/"], "https://app.example")])
async def test_other_origins_may_read_only_if_configured(serve, origins, allowed):
    ada = await (await serve(origins=origins)).caller()
    preflight = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
    for origin, expected in (("https://app.example", allowed), ("https://other.example", None)):
        response = await ada.options("/v1/runs", headers=preflight | {"Origin": origin})
        assert response.headers.get("access-control-allow-origin") == expected
        assert "access-control-allow-credentials" not in response.headers


async def test_a_large_body_is_refused_whether_or_not_it_declares_its_size(serve):
    async def chunks():
        yield b'{"task": "' + b"x" * 600
        yield b"x" * 600 + b'"}'

    ada = await (await serve(limits=Limits(body_bytes=1000, upload_bytes=2000))).caller()
    assert refusal(await ada.do("runs", task="x" * 1000)) == (413, "too_large")
    assert refusal(await ada.post("/v1/runs", content=chunks(), headers=JSON)) == (413, "too_large")
    assert refusal(await ada.post("/v1/sources", files={"file": ("a.txt", b"x" * 2000)})) == (413, "too_large")
    ok(await ada.post("/v1/sources", files={"file": ("a.txt", b"x" * 1500)}), 201)


async def test_a_broken_body_is_invalid_input_and_is_not_read_without_a_key(serve):
    server = await serve()
    ada, anyone = await server.caller(), server.with_key(None)
    for body in (b"{", b"\xff", b"[" * 100_000, b'{"task": "x", "max_cost_usd": NaN}', b"[]", b"", b"1" * 5000):
        assert refusal(await ada.post("/v1/runs", content=body, headers=JSON)) == (422, "invalid_input")
        assert refusal(await anyone.post("/v1/runs", content=body, headers=JSON)) == (401, "unauthorized")
    broken_form = {"content": b"--x\r\nnonsense", "headers": {"Content-Type": "multipart/form-data; boundary=x"}}
    assert refusal(await ada.post("/v1/sources", **broken_form)) == (422, "invalid_input")
    assert refusal(await ada.get("/v1/nothing")) == (404, "not_found")


async def test_what_a_route_would_not_heed_is_refused(serve):
    ada = await (await serve(worker=False)).caller()
    run, sheet = await ada.launch(), {"file": ("t.csv", b"task\nWhy?")}
    responses = {
        "expected_version": await ada.do(f"runs/{run['id']}/cancel", expected_version=7),
        "no body": await ada.post("/v1/sessions", json=["panel"]),
        "cursor": await ada.get(f"/v1/runs/{run['id']}/history?cursor=1"),
        "dry_run": await ada.post("/v1/batches?dry_run=true", files=sheet),
        "title": await ada.post("/v1/sources", files=sheet, data={"title": "T"}),
        "2 fields named 'file'": await ada.post("/v1/sources", files=[*sheet.items()] * 2),
    }
    for named, response in responses.items():
        assert refusal(response) == (422, "invalid_input"), named
        assert named in response.json()["detail"]
    assert (await ada.read("runs"))["items"] == [run]


async def test_a_failure_of_storage_tells_its_path_to_the_log_and_not_the_caller(serve, tmp_path, caplog):
    (tmp_path / "files").write_text("It is no folder.")
    response = await (await (await serve()).caller()).do("runs", task="Why?", workspace=True)
    assert refusal(response) == (503, "storage_error")
    assert (str(tmp_path) in response.text, str(tmp_path) in caplog.text) == (False, True)


async def test_each_user_has_a_rate_of_their_own(serve):
    server = await serve(limits=Limits(requests_per_minute=1))
    ada, bo, anyone = await server.caller("ada"), await server.caller("bo"), server.with_key("guess")
    responses = [await one.get("/v1/me") for one in (anyone, anyone, ada, ada, bo)]
    assert [response.status_code for response in responses] == [401, 429, 200, 429, 200]
    assert refusal(responses[3]) == (429, "rate_limited")
    assert 0 < int(responses[3].headers["retry-after"]) <= 60


async def test_open_streams_are_bounded_and_closing_one_makes_room(serve):
    async def has_room():
        async with ada.stream("GET", "/v1/pauses/stream") as response:
            return response.status_code == 200

    server = await serve(limits=Limits(streams_per_user=1, streams=2))
    ada, bo, cy = [await server.caller(user) for user in ("ada", "bo", "cy")]
    async with AsyncExitStack() as streams:
        for opens, is_refused in ((ada, ada), (bo, cy)):
            await streams.enter_async_context(opens.watching("pauses/stream"))
            assert refusal(await is_refused.get("/v1/pauses/stream")) == (429, "rate_limited")
    await until(has_room)


async def test_an_unforeseen_failure_tells_the_log_and_not_the_caller(serve, caplog):
    async def broken(request):
        raise KeyError("a secret")

    response = await (await serve(authenticate=broken)).with_key(None).get("/v1/me")
    assert refusal(response) == (500, "internal_error")
    assert "a secret" not in response.text
    assert "a secret" in caplog.text


@pytest.mark.parametrize(
    "options",
    [
        {"origins": ["app.example"]},
        {"hosts": "a.example"},
        {"hosts": ["https://a.example"]},
        {"concurrency": 0},
        {"tables": ["default"] * 2},
    ],
)
async def test_a_wrong_setting_is_refused_before_anything_is_served(open_rt, options):
    with refused("invalid_table" if "tables" in options else "invalid_input"):
        create_app(await open_rt(), **options)
