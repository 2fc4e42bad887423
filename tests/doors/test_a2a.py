"""Tables as A2A agents, through the official client."""

import asyncio
from contextlib import AsyncExitStack
from uuid import uuid4

import httpx2
import pytest
from a2a.client import A2AClientError, ClientConfig, create_client
from a2a.types import a2a_pb2 as a2a
from a2a.utils import errors
from google.protobuf.json_format import MessageToDict

from roundtable import Roundtable, Table
from roundtable.models import ModelError
from roundtable.testing import Reply
from tests.support.databases import set_up
from tests.support.panel import ASK, DISPATCH, Gate, Panel, prompt, says, table
from tests.support.server import ok, refusal


@pytest.fixture
async def connect():
    async with AsyncExitStack() as stack:

        async def as_user(server, user="ada", *, name="panel", key=None, **config):
            headers = {"Authorization": f"Bearer {key or await server.key(user)}"}
            http = await stack.enter_async_context(
                httpx2.AsyncClient(headers=headers, verify=False, trust_env=False, timeout=120)
            )
            return await create_client(
                f"{server.url}/a2a/{name}", ClientConfig(httpx_client=http, **{"streaming": False} | config)
            )

        yield as_user


def message(text="How many?", *parts, **ids):
    sent = a2a.Message(message_id=uuid4().hex, role=a2a.ROLE_USER, parts=[a2a.Part(text=text), *parts], **ids)
    return a2a.SendMessageRequest(message=sent)


async def send(client, request):
    return [response async for response in client.send_message(request)][-1].task


async def test_a_stream_has_the_task_its_progress_and_the_answer_with_its_tally(serve, connect):
    panel = Panel(cy=says(2), chair='1 [notes.txt: "Only one"].')
    server = await serve(panel, table(name="my panel", vote="number", max_rounds=1))
    client = await connect(server, name="my%20panel", streaming=True)
    request = message("Count.", a2a.Part(raw=b"Only one.", filename="notes.txt"))
    first, *progress, answer, last = [response async for response in client.send_message(request)]
    assert first.task.id == (await server.rt.runs(user_id="ada"))[0].id
    assert "ann has answered" in [one.status_update.status.message.parts[0].text for one in progress]
    text, data = answer.artifact_update.artifact.parts
    result = MessageToDict(data.data)
    assert (text.text, result["citations"][0]["verified"]) == ('1 [notes.txt: "Only one"].', True)
    assert result["tally"]["positions"] == {"1": ["ann", "bob"], "2": ["cy"]}
    assert last.status_update.status.state == a2a.TASK_STATE_COMPLETED


async def test_questions_survive_a_restart_and_a_repeated_message_changes_nothing(serve, connect):
    server = await serve(
        panel := Panel(manager=[ASK, ASK | {"question": "Where?", "missing_fields": ["place"]}, DISPATCH])
    )
    client = await connect(server)
    task = await send(client, first := message())
    assert (task.status.state, task.status.message.parts[0].text[:11]) == (a2a.TASK_STATE_INPUT_REQUIRED, "Which year?")
    await server.stop()
    await server.start()
    assert (await send(client, first)).id == task.id
    year = message("1999", task_id=task.id, context_id=task.context_id)
    for _ in range(2):
        assert (await send(client, year)).status.message.parts[0].text.startswith("Where?")
    assert (await send(client, message("Oslo", task_id=task.id))).status.state == a2a.TASK_STATE_COMPLETED
    assert all(answer in prompt(panel.of("ann")[0]) for answer in ("1999", "Oslo"))
    assert (await client.get_task(a2a.GetTaskRequest(id=task.id))).artifacts[0].parts[0].text == "All in all."


@pytest.mark.parametrize("context_id", ["", "my-chat"])
async def test_a_context_is_a_session_and_its_users_alone(serve, connect, context_id):
    server = await serve(panel := Panel())
    ada, bo = await connect(server), await connect(server, "bo")
    first = await send(ada, message("I am Ada.", context_id=context_id))
    await send(bo, message("Who am I?", context_id=first.context_id))
    assert "I am Ada." not in prompt(panel.of("ann")[-1])
    second = await send(ada, message("Who am I?", context_id=first.context_id))
    assert "I am Ada." in prompt(panel.of("ann")[-1])
    assert second.context_id == first.context_id == (context_id or first.context_id)
    page = await ada.list_tasks(a2a.ListTasksRequest(context_id=first.context_id, page_size=1))
    rest = await ada.list_tasks(a2a.ListTasksRequest(page_token=page.next_page_token))
    assert [task.id for task in (*page.tasks, *rest.tasks)] == [second.id, first.id]


async def test_only_its_user_finds_a_task_and_a_cancel_ends_its_stream(serve, connect):
    server = await serve(Panel(ann=(gate := Gate())), table(name="panel"), table(name="other"))
    ada = await connect(server, streaming=True)
    task = await send(await connect(server, polling=True), message())
    await gate.reached.wait()
    for stranger in (await connect(server, "bo"), await connect(server, name="other")):
        for attempt in (
            stranger.get_task(a2a.GetTaskRequest(id=task.id)),
            stranger.cancel_task(a2a.CancelTaskRequest(id=task.id)),
            send(stranger, message(task_id=task.id)),
        ):
            with pytest.raises(errors.TaskNotFoundError):
                await attempt
        assert not (await stranger.list_tasks(a2a.ListTasksRequest())).tasks
    updates = ada.subscribe(a2a.SubscribeToTaskRequest(id=task.id))
    assert (await anext(updates)).task.status.state == a2a.TASK_STATE_WORKING
    assert (await ada.cancel_task(a2a.CancelTaskRequest(id=task.id))).status.state == a2a.TASK_STATE_CANCELED
    assert [one async for one in updates][-1].status_update.status.state == a2a.TASK_STATE_CANCELED
    await gate.abandoned.wait()


@pytest.mark.parametrize("streaming", [False, True])
async def test_bad_input_gets_the_protocols_errors(serve, connect, streaming):
    server = await serve(Panel(manager=ModelError("Out of order.")))
    client = await connect(server, streaming=streaming)
    failed = await send(await connect(server), message())
    assert (failed.status.state, "Out of order" in failed.status.message.parts[0].text) == (a2a.TASK_STATE_FAILED, True)
    for request, error in [
        (message(" "), errors.InvalidParamsError),
        (message("Why?", a2a.Part(url=f"{server.url}/healthz")), errors.ContentTypeNotSupportedError),
        (message(task_id=failed.id), errors.UnsupportedOperationError),
        (message(task_id=failed.id[:4]), errors.TaskNotFoundError),
    ]:
        with pytest.raises(error):
            await send(client, request)
    with pytest.raises(errors.TaskNotCancelableError):
        await client.cancel_task(a2a.CancelTaskRequest(id=failed.id))
    with pytest.raises(A2AClientError, match="401"):
        await send(await connect(server, key="wrong", streaming=streaming), message())
    ada = await server.caller()
    assert ok(await ada.post("/a2a/panel", content="{"))["error"]["code"] == -32700
    assert refusal(await ada.post("/a2a/none", json={})) == (404, "not_found")
    assert len(await server.rt.runs()) == 1


async def test_a_client_of_protocol_0_3_is_served(serve):
    sent = {"kind": "message", "messageId": "1", "role": "user", "parts": [{"kind": "text", "text": "Why?"}]}
    body = {"jsonrpc": "2.0", "id": 1, "method": "message/send", "params": {"message": sent}}
    assert (
        ok(await (await (await serve()).caller()).post("/a2a/panel/", json=body))["result"]["status"]["state"]
        == "completed"
    )


async def test_a_table_seats_another_roundtable_and_after_a_stop_finds_its_task_again(serve, tmp_path, monkeypatch):
    gate = Gate(Reply(says(7), cost_usd=0.25))
    inner = Panel(ann=gate, chair=Reply("Seven.", cost_usd=0.25))
    server = await serve(inner, table(["ann"], name="panel", vote="number", routing=False))
    monkeypatch.setenv("OTHER_KEY", await server.key())
    seats = [{"id": "guest", "a2a": f"{server.url}/a2a/panel", "api_key_env": "OTHER_KEY"}]
    outer = Table(model="main", vote="number", routing=False, seats=seats)
    rt = Roundtable(set_up(tmp_path / "outer.db"), models={"main": Panel(chair=Reply("Seven.", cost_usd=0))})
    async with rt:
        running = asyncio.create_task(rt.run(outer, "How many?", request_id="q"))
        await gate.reached.wait()
        running.cancel()
    gate.opened.set()
    async with rt:
        run = await rt.run(outer, "How many?", request_id="q")
    (theirs,) = await server.rt.runs()
    assert (run.result.tally.positions, run.usage.cost_usd) == ({"7": ["guest"]}, theirs.usage.cost_usd)
    assert theirs.usage.cost_usd > 0


async def test_cancelling_a_run_cancels_the_task_of_its_a2a_seat(serve, tmp_path, monkeypatch):
    server = await serve(Panel(ann=(gate := Gate())), table(["ann"], name="panel", routing=False))
    monkeypatch.setenv("OTHER_KEY", await server.key())
    seats = [{"id": "guest", "a2a": f"{server.url}/a2a/panel", "api_key_env": "OTHER_KEY"}]
    async with Roundtable(set_up(tmp_path / "outer.db"), models={"main": Panel()}) as rt:
        running = asyncio.create_task(rt.run(Table(model="main", routing=False, seats=seats), "How many?"))
        await gate.reached.wait()
        await rt.cancel((await rt.runs())[0].id)
        assert (await running).status == "cancelled"
    assert [run.status for run in await server.rt.runs()] == ["cancelled"]


async def test_a_seat_may_give_the_address_of_the_card_itself(serve, tmp_path, monkeypatch):
    server = await serve(Panel(), table(["ann"], name="panel", routing=False))
    monkeypatch.setenv("OTHER_KEY", await server.key())
    seats = [{"id": "guest", "a2a": f"{server.url}/a2a/panel/.well-known/agent-card.json", "api_key_env": "OTHER_KEY"}]
    async with Roundtable(set_up(tmp_path / "outer.db"), models={"main": Panel()}) as rt:
        run = await rt.run(Table(model="main", routing=False, seats=seats), "How many?")
    assert (run.error, [draft.seat for draft in run.result.drafts]) == (None, ["guest"])


async def test_without_a_key_a_card_tells_nothing_but_how_to_send_one(serve):
    server = await serve(Panel(), table(name="merger", description="Weighs the bid for Acme."))
    card = "/a2a/{}/.well-known/agent-card.json".format
    assert ok(await (await server.caller()).get(card("merger")))["description"] == "Weighs the bid for Acme."
    async with httpx2.AsyncClient(base_url=server.url, verify=False, trust_env=False) as stranger:
        public = await stranger.get(card("merger"))
        missing = await stranger.get(card("merge"))
    assert "key" in ok(public)["securitySchemes"]
    assert ("Acme" in public.text, missing.status_code, "merger" in missing.text) == (False, 404, False)
