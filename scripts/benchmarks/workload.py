"""The work that every side does, and how one measurement is taken. It needs only the standard library.

Each round is a manager call and three parallel seats that disagree and change position. One chair call ends
the run. The model answers at once, with 2,000 bytes.
"""

import asyncio
import json
import random
import resource
import string
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path

SEATS = ("first", "second", "third")
REPLY_BYTES = 2000
WARM_UP_RUNS = 5

# Every reply is another slice of this, so that none is stored as a repeat of another.
_WORDS = "".join(random.Random(0).choices(string.ascii_lowercase + " " * 5, k=1_000_000))

Launch = Callable[[str], Awaitable[object]]
Side = Callable[[Path, int, "InstantModel"], AbstractAsyncContextManager[Launch]]


class InstantModel:
    def __init__(self) -> None:
        self.calls = 0

    def reply(self, agent: str, round_number: int) -> str:
        self.calls += 1
        if agent == "manager":
            before, after = '{"decision": "dispatch", "reason": "', '"}'
        else:
            place = SEATS.index(agent) if agent in SEATS else 0
            before, after = "", f"\nANSWER: {round_number * 10 + place}"
        start = self.calls * 7919 % (len(_WORDS) - REPLY_BYTES)
        return before + _WORDS[start : start + REPLY_BYTES - len(before) - len(after)] + after


def measure(side: Side) -> None:
    """Print one measurement as JSON. The arguments are the runs, the rounds, and how many runs go at once."""
    runs, rounds, at_once = map(int, sys.argv[1:4])
    with tempfile.TemporaryDirectory() as warm, tempfile.TemporaryDirectory() as folder:
        asyncio.run(_work(side, Path(warm), WARM_UP_RUNS, 2, WARM_UP_RUNS))
        seconds, calls = asyncio.run(_work(side, Path(folder), runs, rounds, at_once))
        size = sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())
    figures = {
        "runs_per_second": runs / seconds,
        "ms_per_call": seconds / calls * 1000,
        "bytes_per_byte": size / (calls * REPLY_BYTES),
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10),
    }
    print(json.dumps(figures))


async def _work(side: Side, folder: Path, runs: int, rounds: int, at_once: int) -> tuple[float, int]:
    model, numbers = InstantModel(), iter(range(runs))
    async with side(folder / "bench.db", rounds, model) as launch:

        async def worker() -> None:
            for number in numbers:
                await launch(f"Question {number}")

        began = time.perf_counter()
        await asyncio.gather(*(worker() for _ in range(at_once)))
        seconds = time.perf_counter() - began
    if model.calls != runs * (rounds * (1 + len(SEATS)) + 1):
        raise SystemExit(f"The side made {model.calls} calls, which is not the workload.")
    return seconds, model.calls
