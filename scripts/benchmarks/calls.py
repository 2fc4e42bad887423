"""The CPU time of one call in each provider's protocol, with the reply whole and in pieces."""

import asyncio
import gc
import time
from collections.abc import Callable
from contextlib import aclosing
from statistics import median

from workload import REPLY_BYTES, model_server

from roundtable.domain.table import ModelConfig
from roundtable.models import Message, Model, ModelRequest
from roundtable.models.providers import connect

AT_ONCE = 40
REPEATS = 3
MODELS = {
    "Chat completions": "m",
    "OpenAI's Responses API": "openai-responses:gpt-6-luna",
    "Anthropic": "anthropic:claude-sonnet-5-5",
    "Gemini": "google:gemini-3-flash",
}


async def milliseconds_of(model: Model, on_text: Callable[[str], None] | None) -> float:
    messages = [Message("user", "Go on. " * 600)]
    # Anthropic's replies are always streamed if they may be long.
    settings = {"max_tokens": 4096}
    request = ModelRequest(
        agent_id="seat", stage="seat_round", round=1, messages=messages, settings=settings, on_text=on_text
    )
    times = []
    for _ in range(REPEATS):
        began = time.process_time()
        replies = await asyncio.gather(*(model.complete(request) for _ in range(AT_ONCE)))
        times.append((time.process_time() - began) / AT_ONCE * 1000)
        assert all(len(reply.text) == REPLY_BYTES for reply in replies)
    return median(times)


async def main(url: str) -> None:
    print("| Milliseconds of CPU | Whole | In pieces |\n| --- | --- | --- |")
    for protocol, name in MODELS.items():
        async with aclosing(connect(ModelConfig(model=name, base_url=url))) as model:
            whole, streamed = await milliseconds_of(model, None), await milliseconds_of(model, lambda _: None)
        print(f"| {protocol} | {whole:.1f} | {streamed:.0f} |")


if __name__ == "__main__":
    gc.set_threshold(100_000)
    with model_server() as address:
        asyncio.run(main(address))
