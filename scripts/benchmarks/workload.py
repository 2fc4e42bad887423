"""The work that every side does, and how one measurement is taken.

Each round is a manager call and three parallel seats that disagree and change position. One chair call ends
the run. The model answers with 2,000 bytes: at once in the process, and after 50 ms over HTTP.
"""

import argparse
import asyncio
import gc
import json
import random
import resource
import string
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, aclosing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.request import ProxyHandler, build_opener

SEATS = ("first", "second", "third")
REPLY_BYTES = 2000
WARM_UP_RUNS = 2
# By these words of Roundtable's prompt, the model server knows a manager.
MANAGER = "You manage a panel"

# Every reply is another slice of this, so that none is stored as a repeat of another.
_WORDS = "".join(random.Random(0).choices(string.ascii_lowercase + " " * 5, k=1_000_000))

Launch = Callable[[str], Awaitable[object]]
Side = Callable[[Path, int, "InstantModel", str | None], AbstractAsyncContextManager[Launch]]


class InstantModel:
    url: str | None = None

    def __init__(self, seconds: float = 0) -> None:
        self._seconds = seconds
        self._calls = 0

    def calls(self) -> int:
        return self._calls

    def reply(self, agent: str) -> str:
        self._calls += 1
        is_manager = agent == "manager"
        before, after = (
            ('{"decision": "dispatch", "reason": "', '"}') if is_manager else ("", f"\nANSWER: {self._calls}")
        )
        start = self._calls * 7919 % (len(_WORDS) - REPLY_BYTES)
        return before + _WORDS[start : start + REPLY_BYTES - len(before) - len(after)] + after

    async def ask(self, agent: str, earlier: Sequence[str]) -> str:
        """`earlier` are the run's replies so far, from which the peers make their prompts."""
        if self._seconds:
            await asyncio.sleep(self._seconds)
        return self.reply(agent)

    async def aclose(self) -> None:
        pass


class ServedModel(InstantModel):
    """The same over HTTP. The peers call it with the OpenAI library, which costs less than their own wrappers."""

    def __init__(self, url: str) -> None:
        self.url = url

    def calls(self) -> int:
        return int(build_opener(ProxyHandler({})).open(f"{self.url}/calls").read())

    async def ask(self, agent: str, earlier: Sequence[str]) -> str:
        prompt = "\n".join([MANAGER if agent == "manager" else agent, *earlier[-len(SEATS) :]])
        return await self._complete(model="m", messages=[{"role": "user", "content": prompt}])

    async def aclose(self) -> None:
        if client := vars(self).get("_client"):
            await client.close()

    @cached_property
    def _client(self) -> Any:
        from openai import AsyncOpenAI

        return AsyncOpenAI(base_url=self.url, api_key="none")

    async def _complete(self, **request: Any) -> str:
        response = await self._client.chat.completions.create(**request)
        return str(response.choices[0].message.content)


class ServedOnAiohttp(ServedModel):
    """The peers' OpenAI library has aiohttp under it."""

    @cached_property
    def _client(self) -> Any:
        from openai import AsyncOpenAI, DefaultAioHttpClient

        return AsyncOpenAI(base_url=self.url, api_key="none", http_client=DefaultAioHttpClient())


class ServedBare(ServedModel):
    """The peers post with aiohttp alone, and take the text from the JSON unchecked."""

    @cached_property
    def _client(self) -> Any:
        from aiohttp import ClientSession, TCPConnector

        return ClientSession(connector=TCPConnector(limit=0))

    async def _complete(self, **request: Any) -> str:
        async with self._client.post(f"{self.url}/chat/completions", json=request) as response:
            return str((await response.json())["choices"][0]["message"]["content"])


CLIENTS = {"openai": ServedModel, "aiohttp": ServedOnAiohttp, "bare": ServedBare}


def measure(side: Side) -> None:
    """Print one measurement as JSON."""
    parser = argparse.ArgumentParser()
    for name in ("runs", "rounds", "at_once"):
        parser.add_argument(name, type=int)
    parser.add_argument("--http", action="store_true")
    parser.add_argument("--reply-seconds", type=float, default=0, help="in process")
    parser.add_argument("--setting")
    parser.add_argument("--client", choices=CLIENTS, default="openai", help="how a peer calls over HTTP")
    parser.add_argument("--usual-collector", action="store_true", help="not tuned as the roundtable command tunes it")
    options = parser.parse_args()
    if not options.usual_collector:
        gc.set_threshold(100_000)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, most_files))  # One for each call in flight.
    calls_a_run = options.rounds * (1 + len(SEATS)) + 1
    # Not in the system's temporary folder, which may be in memory, where a sync costs nothing.
    with (
        tempfile.TemporaryDirectory(prefix=".bench-", dir=Path(__file__).parent) as folder,
        _model(options.client if options.http else None, options.reply_seconds) as model,
    ):
        opened = side(Path(folder, "bench.db"), options.rounds, model, options.setting)
        seconds, cpu_seconds = asyncio.run(_work(opened, model, options.runs, options.at_once))
        size, calls = sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file()), model.calls()
    if calls != (WARM_UP_RUNS + options.runs) * calls_a_run:
        raise SystemExit(f"The side made {calls} calls, which is not the workload.")
    figures = {
        "runs_per_second": options.runs / seconds,
        "ms_per_call": seconds / (options.runs * calls_a_run) * 1000,
        "cpu_ms_per_call": cpu_seconds / (options.runs * calls_a_run) * 1000,
        "bytes_per_byte": size / (calls * REPLY_BYTES),
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10),
    }
    print(json.dumps(figures))


@contextmanager
def _model(client: str | None, reply_seconds: float) -> Iterator[InstantModel]:
    if client is None:
        yield InstantModel(reply_seconds)
        return
    with model_server() as url:
        yield CLIENTS[client](url)


@contextmanager
def model_server() -> Iterator[str]:
    """The address of the model, in a process of its own."""
    command = [sys.executable, Path(__file__).with_name("model_server.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        yield server.stdout.readline().strip()


async def _work(
    opened: AbstractAsyncContextManager[Launch], model: InstantModel, runs: int, at_once: int
) -> tuple[float, float]:
    """The seconds that the runs took, and the seconds of CPU."""
    numbers = iter(range(runs))
    async with aclosing(model), opened as launch:

        async def worker() -> None:
            for number in numbers:
                await launch(f"Question {number}")

        for number in range(WARM_UP_RUNS):
            await launch(f"Warming up {number}")
        began = time.perf_counter()
        cpu_before = time.process_time()
        await asyncio.gather(*(worker() for _ in range(at_once)))
        return time.perf_counter() - began, time.process_time() - cpu_before
