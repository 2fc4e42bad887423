"""The CPU time of a call whose reply comes in pieces, as a worker's do, beside the OpenAI library alone."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from statistics import median

from openai import AsyncOpenAI
from workload import model_server

from roundtable.domain.table import ModelConfig
from roundtable.models import Message, ModelRequest
from roundtable.models.providers import connect

AT_ONCE = 40
REPEATS = 3


async def milliseconds_of(call: Callable[[], Awaitable[object]]) -> float:
    times = []
    for _ in range(REPEATS):
        began = time.process_time()
        await asyncio.gather(*(call() for _ in range(AT_ONCE)))
        times.append((time.process_time() - began) / AT_ONCE * 1000)
    return median(times)


async def main(url: str) -> None:
    messages = [Message("user", "Go")]
    request = ModelRequest(agent_id="seat", stage="seat_round", round=1, messages=messages, on_text=lambda _: None)
    async with aclosing(connect(ModelConfig(model="m", base_url=url))) as model:
        print(f"Roundtable: {await milliseconds_of(lambda: model.complete(request)):.0f} ms")
    async with AsyncOpenAI(base_url=url, api_key="none") as client:

        async def by_library() -> object:
            sent = [{"role": "user", "content": "Go"}]
            return [
                piece async for piece in await client.chat.completions.create(model="m", messages=sent, stream=True)
            ]

        print(f"The OpenAI library alone: {await milliseconds_of(by_library):.0f} ms")


if __name__ == "__main__":
    with model_server() as address:
        asyncio.run(main(address))
