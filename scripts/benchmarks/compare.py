"""Run the workload on each side in turn, each time in a new process, and print medians with their range."""

import argparse
import json
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

OURS = "Roundtable"
SIDES = {
    OURS: "on_roundtable.py",
    "LangGraph": "on_langgraph.py",
    "LangGraph, delta": "on_langgraph.py --setting async+delta",
    "Agent Framework": "on_agent_framework.py",
    "DBOS": "on_dbos.py",
}
QUICKEST = ("LangGraph", "Agent Framework")


class Case(NamedTuple):
    title: str
    figure: str
    # Runs, rounds, runs at once, and flags. A run has up to three calls in flight.
    arguments: str
    peers: Sequence[str] = tuple(SIDES)[1:]
    peer_flags: str = ""
    # If set, the figure is divided by that for these arguments.
    against: str | None = None
    is_timed: bool = True


OVER_HTTP = Case("Runs a second over HTTP, 300 calls in flight", "runs_per_second", "200 2 100 --http", ["LangGraph"])
CASES = {
    "http": OVER_HTTP,
    "aiohttp": OVER_HTTP._replace(title="The same, the peer's library on aiohttp", peer_flags="--client aiohttp"),
    "bare": OVER_HTTP._replace(title="The same, the peer on bare aiohttp", peer_flags="--client bare"),
    "scale": Case(
        "CPU for a call at 1,000 in flight, against that at 50",
        "cpu_ms_per_call",
        "668 2 334 --http",
        peers=(),
        against="102 2 17 --http",
    ),
    "many": Case("Runs a second in process, 200 at once", "runs_per_second", "400 2 200", [*QUICKEST, "DBOS"]),
    "untuned": Case("The same, with no collector tuned", "runs_per_second", "400 2 200 --usual-collector", QUICKEST),
    "alone": Case("Milliseconds a call, one run at a time", "ms_per_call", "50 2 1", QUICKEST),
    "memory": Case("Peak megabytes, 1,000 runs at once", "peak_mb", "1000 2 1000", is_timed=False),
    "slow": Case("The same, with 3 s a reply", "peak_mb", "1000 2 1000 --reply-seconds 3", is_timed=False),
    "limited": Case(
        "The same, with our default limit of 256 at work",
        "peak_mb",
        "1000 2 1000 --reply-seconds 3 --setting limited",
        (),
        is_timed=False,
    ),
    "size8": Case("Bytes on disk for each byte of replies, R=8", "bytes_per_byte", "200 8 10", is_timed=False),
    "size80": Case("Bytes on disk for each byte of replies, R=80", "bytes_per_byte", "10 80 10", is_timed=False),
}


@cache
def figures_of(python: str, side: str, arguments: str, repeat: int) -> dict[str, float]:
    """One measurement. The cases that differ only for the peers share ours."""
    script, *setting = SIDES[side].split()
    command = [python, Path(__file__).with_name(script), *arguments.split(), *setting]
    return dict(json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout))


def measure(peers_python: str, case: Case, repeat: int, side: str) -> float:
    python, flags = (sys.executable, "") if side == OURS else (peers_python, case.peer_flags)
    value = figures_of(python, side, f"{case.arguments} {flags}", repeat)[case.figure]
    return value / figures_of(python, side, f"{case.against} {flags}", repeat)[case.figure] if case.against else value


def row(peers_python: str, case: Case, repeats: int) -> str:
    sides = [OURS, *case.peers]
    found: dict[str, list[float]] = {side: [] for side in SIDES}
    # Interleaved, so that a busy moment on the machine costs all sides alike. Sizes need no quiet machine.
    with ThreadPoolExecutor(1 if case.is_timed else 2) as pool:
        for repeat in range(repeats if case.is_timed else 1):
            for side, value in zip(sides, pool.map(partial(measure, peers_python, case, repeat), sides), strict=True):
                found[side].append(value)
    return f"| {case.title} | {' | '.join(cell(values, found[OURS]) for values in found.values())} |"


def cell(values: list[float], ours: list[float]) -> str:
    """A peer's has the ratio of ours to it, as the median over the repeats."""
    if not values:
        return ""
    spread = f" ({min(values):.3g} to {max(values):.3g})" if len(values) > 1 else ""
    ratio = median(one / other for one, other in zip(ours, values, strict=True))
    return f"{median(values):.3g}{spread}" + ("" if values is ours else f", **{ratio:.2f}**")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True, help="the Python that has the other frameworks")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    options = parser.parse_args()
    print(f"| Figure | {' | '.join(SIDES)} |\n|{' --- |' * (len(SIDES) + 1)}")
    for name in options.cases:
        print(row(options.peers, CASES[name], options.repeats), flush=True)


if __name__ == "__main__":
    main()
