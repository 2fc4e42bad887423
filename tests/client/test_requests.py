"""What only a client has: a network that fails, a key, and users to act for."""

import asyncio
import socket
import subprocess
import sys
import traceback
from pathlib import Path

import pytest

from roundtable import RoundtableError
from roundtable.client import RemoteRoundtable
from roundtable.domain.errors import RateLimitedError, StorageError
from roundtable.models import ModelError
from tests.client.faults import answering
from tests.client.reading import SOLO
from tests.support.panel import ASK, DISPATCH, Gate, Panel, call, equipped, events_of, refused, table, using

EMPTY = answering({"items": []})


def problem(status, code, detail="No.", **headers):
    return answering({"code": code, "detail": detail}, status, **headers)


async def test_a_change_whose_reply_is_lost_is_done_once(connect):
    rt = await connect(Panel(manager=[ASK, ModelError("No.")]))
    lost = rt.network.lost
    lost += [b"POST /v1/sessions", b"POST /v1/runs ", b"/interject", b"/answer", b"/resume", b"/fork"]
    session_id = (await rt.subscribe()).session_id
    run = await rt.run("panel", "Go", session_id=session_id)
    await rt.interject(run.id, "Once.")
    await rt.answer(run.pauses[0].id, "2025")
    failed = await rt.wait(run.id)
    resumed = await rt.resume(run.id)
    fork = await rt.fork(run.id, pause_id=run.pauses[0].id)
    assert (lost, failed.status, resumed.attempts) == ([], "failed", failed.attempts + 1)
    assert [found.id for found in await rt.runs()] == [fork.id, run.id]
    assert len(await events_of(rt, run.id, "run.interjected")) == 1


async def test_a_key_whose_reply_is_lost_is_not_made_twice(connect):
    rt = await connect(role="admin")
    rt.network.lost.append(b"POST /v1/keys")
    with refused("unreachable", "may have done"):
        await rt.create_key("bob")
    assert [key.user_id for key in await rt.keys()].count("bob") == 1


async def test_a_batch_whose_reply_is_lost_does_not_retry_its_failed_rows_twice(connect, tmp_path):
    rt = await connect(panel := Panel(ann=ModelError("No.")), SOLO)
    rt.network.lost.append(b"POST /v1/batches")
    summary = await rt.batch(["Why?"], out=tmp_path / "out.csv", retry_failed=True)
    assert (rt.network.sent.count(b"POST /v1/batches"), summary.failed, panel.calls) == (2, 1, {"ann": 1})


async def test_passing_refusals_are_retried_under_one_key_and_after_the_wait_that_is_asked(pretend, monkeypatch):
    waits, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: (waits.append(seconds), sleep(0))[1])
    busy = [answering("<h1>Oops</h1>", 502), problem(503, "storage_error"), answering("", 504)]
    rt = await pretend({"runs": [*busy, problem(429, "rate_limited", Retry_After=7), problem(409, "session_busy")]})
    with refused("session_busy"):
        await rt.start("panel", "Go")
    keys = [headers["idempotency-key"] for _, headers in rt.impostor.asked]
    assert (len(keys), len(set(keys)), max(waits)) == (5, 1, 7)


async def test_retries_end_with_the_servers_own_error(pretend):
    routes = {"runs": [problem(503, "storage_error")], "pauses": [problem(429, "rate_limited", Retry_After=60)]}
    rt = await pretend(routes | {"inbox": [problem(500, "internal_error"), EMPTY]}, retry_seconds=0.05)
    with pytest.raises(StorageError):
        await rt.runs()
    with pytest.raises(RateLimitedError) as caught:
        await rt.pauses()
    with refused("internal_error"):
        await rt.inbox()
    assert (caught.value.retry_after, [path for path, _ in rt.impostor.asked].count("pauses")) == (60, 1)


async def test_an_address_where_nothing_listens_is_soon_given_up(monkeypatch):
    monkeypatch.setattr("roundtable.client.api.FIRST_CONTACT_SECONDS", 0.02)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        async with RemoteRoundtable(url, api_key="k", retry_seconds=10_000) as rt:
            with refused("unreachable", f"{url}.*roundtable serve"):
                await rt.runs()


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (problem(401, "unauthorized", "Bad key: rt_made_up"), "unauthorized"),
        (answering("<p>Authorization: Bearer rt_made_up</p>", 400), "bad_response"),
        (answering("Authorization: Bearer rt_made_up"), "bad_response"),
        (answering({"items": [{"id": "rt_made_up"}]}), "bad_response"),
        (answering("", 302, Location="/v1/elsewhere"), "bad_response"),
        (answering("", "rt_made_up"), "unreachable"),
    ],
)
async def test_the_key_is_in_no_error_and_follows_no_redirect(pretend, reply, code):
    rt = await pretend({"runs": [reply]}, retry_seconds=0)
    with pytest.raises(RoundtableError) as caught:
        await rt.runs()
    assert (caught.value.code, len(rt.impostor.asked)) == (code, 1)
    assert "rt_made_up" not in "".join([*traceback.format_exception(caught.value), repr(rt), repr(vars(rt))])


@pytest.mark.parametrize(
    "given",
    [
        {"url": "hush"},
        {"url": "ftp://127.0.0.1/hush"},
        {"url": "http://me:hush@127.0.0.1"},
        {"url": "http://127.0.0.1/?key=hush"},
        {"url": "http://127.0.0.1:99999"},
        {"url": None},
        {"api_key": "hush\r\nX: y"},
        {"api_key": ""},
        {"api_key": None},
        {"retry_seconds": -1},
        {"user_id": " "},
    ],
)
def test_bad_settings_are_refused_without_being_repeated(given):
    with pytest.raises(RoundtableError) as caught:
        RemoteRoundtable(**{"url": "http://127.0.0.1:1", "api_key": "k"} | given)
    assert (caught.value.code, "hush" in caught.value.message) == ("invalid_input", False)


async def test_a_proxy_in_the_environment_is_not_used_for_loopback(pretend, monkeypatch):
    proxy = (await pretend({})).impostor
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "")
    assert (await (await pretend({"runs": [EMPTY]}, retry_seconds=0)).runs(), proxy.asked) == ([], [])


async def test_a_service_acts_for_its_users(connect):
    rt = await connect(Panel(manager=[ASK, DISPATCH]), role="service", grants=["users:act"])
    run = await rt.run("panel", "Go", user_id=(user := "Zoë\r\nX: 100%"))
    assert (run.user_id, await rt.runs(), await rt.runs(user_id=user)) == (user, [], [run])
    with refused("not_found"):
        await rt.acting_for("bob").answer(run.pauses[0].id, "2025")
    await rt.acting_for(user).answer(run.pauses[0].id, "2025")
    key = await rt.server.key("bot", role="service", grants=["users:act"])
    async with RemoteRoundtable(rt.server.url + "/", api_key=key + "\n", user_id=user) as theirs:
        pause = await theirs.pause(run.pauses[0].id)
    assert (pause.answered_by, pause.answered_via) == (user, "local")


async def test_a_users_key_does_only_what_a_user_may(connect):
    rt = await connect()
    for act in (rt.start("panel", "Go", user_id="bob"), rt.start("panel", "Go", tenant_id="b"), rt.queue(), rt.keys()):
        with refused("forbidden"):
            await act
    async with RemoteRoundtable(rt.server.url, api_key="wrong") as stranger:
        with refused("unauthorized"):
            await stranger.tables()
    assert (await rt.runs(), [info.name for info in await rt.tables()]) == ([], ["panel"])


async def test_what_cannot_be_remote_says_so_and_sends_nothing(pretend, tmp_path):
    rt = await pretend({})
    for act in (
        rt.prune(30),
        rt.import_run({}),
        rt.work(),
        rt.recover(),
        rt.start(table(), "Go"),
        rt.start(Path("t.toml"), "Go"),
        rt.replay("r", table=table()),
        rt.start("panel", "Go", workspace=tmp_path),
        rt.start("panel", "Go", sources=f"{rt.impostor.url}/a.pdf"),
        rt.batch(["Go"], out=tmp_path / "out.csv", source_column="file"),
    ):
        with refused("not_remote", "does not work over HTTP"):
            await act
    assert rt.impostor.asked == []


async def test_an_artifact_is_downloaded(connect):
    name = "out/a b#%41?é.md"
    rt = await connect(Panel(ann=using(call("write_file", path=name, content="42\n"))), equipped("write_file"))
    run = await rt.run(None, "Go", workspace=True, expected_files=Path(name))
    assert await rt.artifact(run.id, run.result.artifacts[0].path) == b"42\n"
    for path in ("other.md", "../export", "/etc/passwd"):
        with refused("not_found"):
            await rt.artifact(run.id, path)


async def test_what_was_typed_into_a_batchs_output_is_kept(connect, tmp_path):
    rt = await connect(Panel(), SOLO)
    (out := tmp_path / "out.csv").write_text("My notes")
    assert "out.1.csv" in (await rt.batch(["Go"], out=out)).warnings[0]
    assert (await rt.batch(["Go"], out=out)).warnings == []
    assert [file.read_text() for file in tmp_path.glob("out.*.csv")] == ["My notes"]


async def test_closing_ends_a_wait_and_the_run_goes_on(connect):
    rt = await connect(Panel(ann=(gate := Gate())), SOLO)
    events = rt.events((run := await rt.start(None, "Go")).id, follow=True)
    await gate.reached.wait()
    await anext(events)
    await rt.interject(run.id, "This comes by the stream.")
    while (await anext(events)).type != "run.interjected":
        pass
    waiting = asyncio.ensure_future(anext(events))
    await asyncio.sleep(0)
    await rt.close()
    with refused("closed"):
        await waiting
    gate.opened.set()
    async with rt:
        assert (await rt.wait(run.id)).status == "succeeded"


def test_the_client_imports_no_server_and_no_database():
    code = "import sys, roundtable.client; print(*sys.modules)"
    imported = set(subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split())
    assert imported & {"httpx2", "fastapi", "sqlalchemy", "pydantic_ai", "roundtable.runtime"} == {"httpx2"}
