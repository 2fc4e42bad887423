"""The quick reading of a chat completion gives what pydantic-ai's does, and leaves it whatever is unusual."""

import json

import pytest

from roundtable.models import ModelError
from roundtable.models.hosted import chat_client
from roundtable.models.hosted.plain_completion import plain_response
from tests.models.test_hosted import ask, request
from tests.support.openai_server import Body, OpenAIServer, completion

SAID = {"role": "assistant", "content": "It is 4."}
USAGE = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
PARTS = {
    "prompt_tokens_details": {"cached_tokens": 4, "cache_write_tokens": 3, "audio_tokens": 0},
    "completion_tokens_details": {"reasoning_tokens": 2},
}
CALL = {"id": "1", "type": "function", "function": {"name": "add", "arguments": "{}"}}


def body(message=SAID, finish_reason="stop", usage=USAGE, **fields):
    return completion(message, finish_reason, usage=usage, **fields)


USUAL = {
    "bare": body(),
    "parts of the usage": body(usage=USAGE | PARTS),
    "nulls": body(SAID | {"tool_calls": None, "refusal": None}, usage=USAGE | dict.fromkeys(PARTS)),
    "no calls": body(SAID | {"tool_calls": []}),
    "reasoning beside it": body(SAID | {"reasoning_content": "Two and two."}),
    "reasoning within it": body(SAID | {"content": "<think>Hm.</think> It is 4."}),
    "a special token": body(SAID | {"content": "Write <\u200d|im_end|> last."}),
    "from Ollama": body(system_fingerprint="fp_ollama"),
}
UNUSUAL = {
    "cut off": body(finish_reason="length"),
    "filtered": body(finish_reason="content_filter"),
    "refused": body(SAID | {"refusal": "No."}),
    "empty": body(SAID | {"content": ""}),
    "a call that says stop": body(SAID | {"tool_calls": [CALL]}),
    "no usage": body(usage=None),
    "reasoning only in the total": body(usage=USAGE | {"total_tokens": 20}),
    "a count below zero": body(usage=USAGE | {"prompt_tokens_details": {"cached_tokens": -1}}),
    "a charge": body(usage=USAGE | {"cost": 0.5}),
    "no choice": body() | {"choices": []},
}


async def outcome(sent):
    with OpenAIServer(lambda _: Body(sent)) as server:
        try:
            return await ask(server, request(settings={"top_k": 3}))
        except ModelError as error:
            return error.code


@pytest.mark.parametrize("sent", USUAL.values(), ids=USUAL)
async def test_a_usual_completion_is_read_alike_either_way(sent, monkeypatch):
    assert plain_response(json.dumps(sent).encode())
    quickly = await outcome(sent)
    monkeypatch.setattr(chat_client, "plain_response", lambda _: None)
    assert quickly.input_tokens == 10
    assert quickly == await outcome(sent)


@pytest.mark.parametrize("sent", UNUSUAL.values(), ids=UNUSUAL)
def test_any_other_is_left_to_the_library(sent):
    assert plain_response(json.dumps(sent).encode()) is None
