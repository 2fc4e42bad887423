from urllib.parse import quote

import pytest

from tests.support.panel import ASK, DISPATCH, Panel
from tests.support.server import ok, refusal


@pytest.fixture
async def waiting(serve):
    """A server, and Ada's run that waits for her."""
    server = await serve(Panel(manager=[ASK, DISPATCH]))
    ada = await server.caller("ada")
    return server, ada, await ada.run()


def answer_path(run):
    return f"pauses/{run['pauses'][0]['id']}/answer"


@pytest.mark.parametrize("role", ["operator", "admin"])
async def test_an_overseer_sees_a_users_run_but_cannot_speak_in_it(waiting, role):
    server, _, run = waiting
    boss = await server.caller("boss", role=role)
    assert (await boss.read("runs"))["items"] == [run]
    assert (await boss.read("queue"))["counts"]["waiting_input"] == 1
    attempts = [
        await boss.do(answer_path(run), text="2026"),
        await boss.do(f"runs/{run['id']}/interject", text="Hello."),
        await boss.do(f"runs/{run['id']}/fork"),
        await boss.do("runs", task="And?", session_id=run["session_id"]),
    ]
    assert {refusal(response) for response in attempts} == {(403, "forbidden")}
    assert (await boss.get(f"/v1/runs/{run['id']}/export")).status_code == (200 if role == "admin" else 403)


@pytest.mark.databases("sqlite", "postgres")
async def test_a_takeover_at_the_right_version_cancels_the_run(waiting):
    server, ada, run = waiting
    operator, path = await server.caller("op", role="operator"), f"sessions/{run['session_id']}/takeover"
    assert refusal(await ada.do(path, expected_control_version=0)) == (403, "forbidden")
    assert refusal(await operator.do(path, expected_control_version=1)) == (409, "version_conflict")
    assert (await ada.read(f"runs/{run['id']}"))["status"] == "waiting_input"
    for _ in range(2):
        session = ok(await operator.do(path, key="k", expected_control_version=0))
        assert (session["control_version"], session["taken_over_by"], session["pauses"]) == (1, "op", [])
    assert refusal(await operator.do(path, expected_control_version=0)) == (409, "version_conflict")
    assert refusal(await ada.do(answer_path(run), text="2026")) == (409, "pause_not_open")
    assert (await ada.read(f"runs/{run['id']}"))["status"] == "cancelled"


async def test_a_service_wakes_a_run_only_with_the_grant_and_the_receipt(waiting):
    server, ada, run = waiting
    await server.stop()
    server.options["worker"] = False
    await server.start()
    receipt, path = ok(await ada.do(answer_path(run), text="2026"), 202)["input_id"], f"runs/{run['id']}/resume"
    plain = await server.caller("bot", role="service")
    granted = await server.caller("bot", role="service", grants=["runs:resume"])
    foreign = await server.caller("bot", role="service", grants=["runs:resume"], tenant_id="other")
    assert [refusal(await one.do(path, input_id=receipt))[0] for one in (plain, foreign, ada)] == [404, 404, 403]
    assert refusal(await granted.do(path, input_id="another")) == (409, "receipt_mismatch")
    assert refusal(await granted.do(path)) == (404, "not_found")
    assert ok(await granted.do(path, input_id=receipt), 202)["status"] == "queued"
    await ada.do(f"runs/{run['id']}/cancel")
    assert refusal(await granted.do(path, input_id=receipt)) == (409, "run_not_resumable")


@pytest.mark.parametrize("way", ["header", "token"])
async def test_a_service_acts_for_a_user_and_the_answer_records_both(serve, way):
    server, user = await serve(Panel(manager=[ASK, DISPATCH])), "Zoë 100%"
    bot = await server.caller("bot", role="service", grants=["users:act"], tenant_id="acme")
    if way == "header":
        bot.headers["On-Behalf-Of"] = quote(user)
    else:
        bot = server.with_key(ok(await bot.do("tokens", user_id=user, ttl_seconds=60), 201)["key"])
    run = await bot.run()
    ok(await bot.do(answer_path(run), text="2026"), 202)
    pause = await bot.read(f"pauses/{run['pauses'][0]['id']}")
    assert (run["user_id"], run["tenant_id"]) == (user, "acme")
    assert (pause["answered_by"], pause["answered_via"]) == (user, "bot")
    assert refusal(await bot.do("tokens", user_id="boss")) == (403, "forbidden")


async def test_nobody_else_acts_for_a_user(waiting):
    server, _, run = waiting
    for role in ("user", "operator", "service"):
        caller = await server.caller("eve", role=role)
        assert refusal(await caller.do("tokens", user_id="ada")) == (403, "forbidden")
        assert refusal(await caller.get("/v1/runs", headers={"On-Behalf-Of": "ada"})) == (403, "forbidden")
    foreign = await server.caller("bot", role="service", grants=["users:act"], tenant_id="other")
    assert refusal(await foreign.get(f"/v1/runs/{run['id']}", headers={"On-Behalf-Of": "ada"})) == (404, "not_found")
