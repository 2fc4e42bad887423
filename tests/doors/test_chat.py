"""OpenAI's chat completions, through OpenAI's client."""

import asyncio
import base64
import io
from contextlib import AsyncExitStack

import httpx2
import openai
import pytest
from PIL import Image
from pydantic import BaseModel

from roundtable import flow
from roundtable.models import ModelError
from roundtable.server.routes import chat
from tests.support.panel import ASK, DISPATCH, Gate, Panel, call, equipped, prompt, says, table, until, using


@pytest.fixture
async def connect():
    async with AsyncExitStack() as stack:

        async def as_user(server, user="ada", **options):
            http = httpx2.AsyncClient(verify=False, trust_env=False)
            client = openai.AsyncOpenAI(
                base_url=f"{server.url}/v1", api_key=await server.key(user), http_client=http, **options
            )
            return await stack.enter_async_context(client)

        yield as_user


def user(text):
    return {"role": "user", "content": text}


def assistant(completion):
    return {"role": "assistant", "content": completion.choices[0].message.content}


def ask(client, *messages, **options):
    return client.chat.completions.create(
        **{"model": "panel", "messages": list(messages or [user("How many?")])} | options
    )


def voting():
    return table(name="panel", vote="number", routing=False, max_rounds=1)


async def test_a_table_is_a_model_whose_reply_has_the_tally_and_the_usage(serve, connect):
    server = await serve(Panel(cy=says(2), chair="Few."), voting())
    client = await connect(server)
    assert [model.id async for model in client.models.list()] == [(await client.models.retrieve("panel")).id]
    done = await ask(client, temperature=0, n=1, tools=[])
    (run,) = await server.rt.runs(user_id="ada")
    assert done.choices[0].message.content == "Few.\n\nAnswer: 1"
    assert done.roundtable["tally"]["positions"] == {"1": ["ann", "bob"], "2": ["cy"]}
    assert (done.roundtable["run_id"], done.roundtable["ignored"]) == (run.id, ["temperature"])
    assert (done.usage.prompt_tokens, done.usage.completion_tokens) == (run.usage.input_tokens, run.usage.output_tokens)
    assert (await ask(client, stop=["\n"])).choices[0].message.content == "Few."


async def test_the_seats_read_the_history_the_instructions_and_the_files(serve, connect):
    client = await connect(await serve(panel := Panel()))
    file = {
        "filename": "notes.txt",
        "file_data": f"data:text/plain;base64,{base64.b64encode(b'Rent is due.').decode()}",
    }
    earlier = [user("I am Ada."), {"role": "assistant", "content": "Hello there."}]
    last = user([{"type": "text", "text": "Who am I?"}, {"type": "file", "file": file}])
    await ask(client, {"role": "system", "content": "Use French."}, *earlier, last)
    seen = prompt(panel.of("ann")[0])
    assert [
        text for text in ("Use French.", "I am Ada.", "Hello there.", "Who am I?", "Rent is due.") if text not in seen
    ] == []


async def test_the_seats_see_an_image_and_another_image_is_no_retry(serve, connect):
    client = await connect(await serve(panel := Panel()))
    for width in (30, 40):
        Image.new("RGB", (width, 20), "red").save(png := io.BytesIO(), "PNG")
        url = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
        await ask(
            client,
            user([{"type": "image_url", "image_url": {"url": url}}]),
            extra_headers={"x-stainless-retry-count": "1"},
        )
    assert [
        seen.width for request in panel.of("ann") for message in request.messages for seen in message.attachments
    ] == [30, 40]
    for url in (str(client.base_url), "data:image/png;base64,aGVsbG8="):
        with pytest.raises(openai.BadRequestError):
            await ask(
                client, user([{"type": "text", "text": "What?"}, {"type": "image_url", "image_url": {"url": url}}])
            )


async def test_a_stream_is_kept_alive_and_ends_with_the_tally_and_the_usage(serve, connect, monkeypatch):
    monkeypatch.setattr(chat, "KEEP_ALIVE_SECONDS", 0.01)
    server = await serve(Panel(ann=(gate := Gate())))
    body = {"model": "panel", "messages": [user("Why?")], "stream": True}
    last = None
    async with (await server.caller()).stream("POST", "/v1/chat/completions", json=body) as response:
        async for line in response.aiter_lines():
            if line == ": heartbeat":
                gate.opened.set()
            last = line or last
    assert last == "data: [DONE]"
    chunks = [
        one async for one in await ask(await connect(server), stream=True, stream_options={"include_usage": True})
    ]
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks[:-1]) == "All in all."
    assert (chunks[-2].choices[0].finish_reason, bool(chunks[-2].roundtable["tally"])) == ("stop", True)
    assert chunks[-1].usage.total_tokens > 0


async def test_a_response_format_gives_json_and_never_a_question(serve, connect):
    class Estimate(BaseModel):
        weeks: int

    client = await connect(await serve(Panel(manager=ASK, chair='Soon.\nDATA: {"weeks": 3}')))
    done = await client.chat.completions.parse(model="panel", messages=[user("When?")], response_format=Estimate)
    assert done.choices[0].message.parsed == Estimate(weeks=3)
    assert (await ask(client, response_format={"type": "json_object"})).choices[0].message.content == '{"weeks": 3}'


async def test_the_next_request_answers_a_question_even_after_a_restart_and_only_for_its_user(serve, connect):
    server = await serve(panel := Panel(manager=[ASK, DISPATCH]))
    client = await connect(server)
    asked = await ask(client)
    assert "Which year?" in asked.choices[0].message.content
    await server.stop()
    await server.start()
    chat_so_far = [user("How many?"), assistant(asked)]
    with pytest.raises(openai.NotFoundError):
        await ask(await connect(server, "bo"), *chat_so_far, user("1066"))
    done, again = [await ask(client, *chat_so_far, user("1999")) for _ in range(2)]
    (run,) = await server.rt.runs()
    assert (run.status, done.roundtable["run_id"], again.roundtable) == ("succeeded", run.id, done.roundtable)
    assert "1999" in prompt(panel.of("ann")[0])
    assert asked.usage.prompt_tokens + done.usage.prompt_tokens == run.usage.input_tokens
    edited = await ask(client, *chat_so_far, user("2001"))
    assert edited.roundtable["run_id"] != run.id


async def test_only_the_bare_word_approves_a_call(serve, connect):
    panel = Panel(ann=using(call("write_file", path="a.txt", content="Hi")))
    client = await connect(await serve(panel, equipped("write_file", name="panel", write_policy="confirm_all")))
    asked = await ask(client)
    assert "a.txt" in asked.choices[0].message.content
    with pytest.raises(openai.BadRequestError, match="approve"):
        await ask(client, user("How many?"), assistant(asked), user("I would not approve"))
    done = await ask(client, user("How many?"), assistant(asked), user("Approve"))
    assert done.roundtable["status"] == "succeeded"


async def test_a_reply_after_a_refused_one_goes_on_with_the_same_run(serve, connect):
    panel = Panel(ann=using(call("write_file", path="a.txt", content="Hi")))
    client = await connect(await serve(panel, equipped("write_file", name="panel", write_policy="confirm_all")))
    asked = await ask(client)
    done = await ask(client, user("How many?"), assistant(asked), user("yes"), user("approve"))
    assert (done.roundtable["run_id"], done.roundtable["status"]) == (asked.roundtable["run_id"], "succeeded")


async def test_an_answer_in_two_messages_goes_on_with_the_same_run(serve, connect):
    server = await serve(Panel(manager=lambda request: DISPATCH if "1999" in prompt(request) else ASK))
    client = await connect(server)
    asked = await ask(client)
    await ask(client, user("How many?"), assistant(asked), user("1999"), user("In May."))
    assert [pause.answer for pause in await server.rt.pauses(status=None)] == ["1999\n\nIn May."]
    assert len(await server.rt.runs()) == 1


async def test_an_edited_answer_does_not_become_a_flows_task(serve, connect):
    @flow
    async def job(ctx, task):
        return await ctx.ask("q", "Include it?")

    server = await serve(Panel(), flows=[job])
    client = await connect(server)
    chat_so_far = [user("How many?"), assistant(await ask(client, model="job"))]
    assert assistant(await ask(client, *chat_so_far, user("yes"), model="job"))["content"] == "yes"
    with pytest.raises(openai.ConflictError, match="start a new chat"):
        await ask(client, *chat_so_far, user("no"), model="job")
    with pytest.raises(openai.BadRequestError, match="takes no file"):
        await ask(client, *chat_so_far, user([{"type": "file", "file": {"file_data": "SGk="}}]), model="job")
    assert len(await server.rt.runs()) == 1


async def test_an_automatic_retry_starts_no_second_panel_even_across_a_restart(serve, connect):
    server = await serve(panel := Panel(ann=(gate := Gate())), voting())
    client = await connect(server, max_retries=8)
    asking = asyncio.create_task(ask(client))
    await gate.reached.wait()
    server.app.state.service.open_streams.close()
    gate.opened.set()
    await server.stop()
    await server.start()
    assert (await asking).roundtable["verdict"] == "1"
    assert (len(await server.rt.runs()), panel.calls["bob"]) == (1, 1)


async def test_a_client_that_left_gets_its_run_but_one_that_was_answered_gets_a_new_one(serve, connect):
    server = await serve(Panel(ann=(gate := Gate())), voting())
    client = await connect(server)
    leaving = asyncio.create_task(ask(client))
    await gate.reached.wait()
    leaving.cancel()

    async def has_noticed():
        return "missed" in server.app.state.service.doors.repeats.deliveries.values()

    await until(has_noticed)
    gate.opened.set()
    ids = [(await ask(client)).id for _ in range(4)]
    assert len(set(ids)) == len(await server.rt.runs()) == 4
    assert (await ask(client, extra_headers={"x-stainless-retry-count": "1"})).id == ids[-1]
    assert (await ask(await connect(server, "bo"), extra_headers={"x-stainless-retry-count": "1"})).id not in ids


async def test_equal_requests_sent_together_on_purpose_are_separate_runs(serve, connect):
    server = await serve(Panel(ann=(gate := Gate())), voting())
    client = await connect(server)
    asking = asyncio.gather(*(ask(client) for _ in range(3)))
    await until(lambda: _has_runs(server, 3))
    gate.opened.set()
    assert len({done.id for done in await asking}) == 3


async def _has_runs(server, number):
    return len(await server.rt.runs()) == number


async def test_a_failed_run_is_an_error_that_is_not_retried(serve, connect):
    server = await serve(Panel(manager=ModelError("Out of order.")))
    client = await connect(server)
    with pytest.raises(openai.InternalServerError, match="Out of order"):
        await ask(client)
    with pytest.raises(openai.APIError, match="Out of order"):
        [chunk async for chunk in await ask(client, stream=True)]
    assert len(await server.rt.runs()) == 2


async def test_refusals_have_openais_shape_and_store_nothing(serve, connect):
    server = await serve()
    client = await connect(server)
    cases = [
        ({"tools": [{"type": "function", "function": {"name": "f"}}]}, 400, "tools"),
        ({"n": 2}, 400, "n"),
        ({"logprobs": True}, 400, "logprobs"),
        ({"extra_body": {"made_up": 1}}, 400, "made_up"),
        ({"messages": []}, 400, "messages"),
        ({"messages": [user(" ")]}, 400, None),
        ({"messages": [user("Hi"), {"role": "assistant", "content": "So"}]}, 400, "messages"),
        ({"messages": [user([{"type": "input_audio"}])]}, 400, "messages"),
        ({"response_format": {"type": "json_schema"}}, 400, "response_format"),
        ({"response_format": {"type": "json_schema", "json_schema": {"schema": {"type": 1}}}}, 400, None),
        ({"model": "pannel"}, 404, None),
    ]
    for options, status, param in cases:
        with pytest.raises(openai.APIStatusError) as caught:
            await ask(client, **options)
        assert (caught.value.status_code, caught.value.param, caught.value.type) == (
            status,
            param,
            "invalid_request_error",
        )
    with pytest.raises(openai.NotFoundError, match="only /v1/chat/completions"):
        await client.responses.create(model="panel", input="How many?")
    with pytest.raises(openai.AuthenticationError) as caught:
        await client.with_options(api_key="wrong").models.list()
    assert caught.value.code == "unauthorized"
    assert (await (await server.caller()).post("/v1/chat/completions", content="{")).json()["error"]["message"]
    assert await server.rt.runs() == []


async def test_a_message_that_only_looks_like_a_question_is_history(serve, connect):
    client = await connect(await serve())
    earlier = [user("Quiz me."), {"role": "assistant", "content": "What is six times seven? (Question 3)"}]
    assert (await ask(client, *earlier, user("42"))).roundtable["status"] == "succeeded"


async def test_a_file_that_comes_with_an_answer_reaches_the_seats(serve, connect):
    client = await connect(await serve(panel := Panel(manager=[ASK, DISPATCH])))
    asked = await ask(client)
    file = {"filename": "year.txt", "file_data": base64.b64encode(b"It was 1999.").decode()}
    answer = user([{"type": "text", "text": "See this."}, {"type": "file", "file": file}])
    await ask(client, user("How many?"), assistant(asked), answer)
    assert "It was 1999." in prompt(panel.of("ann")[0])
