"""Run the workload on each side in turn, each time in a new process, and print medians with their range."""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from statistics import median
from typing import NamedTuple


class Case(NamedTuple):
    title: str
    figure: str
    # Runs, rounds, and runs at once.
    arguments: str
    repeated: bool = True


CASES = {
    "many": Case("Runs a second, 200 at once, R=2", "runs_per_second", "400 2 200"),
    "tuned": Case("The same, with every side's collector tuned", "runs_per_second", "400 2 200 --rare-collections"),
    "alone": Case("Milliseconds a call, one run at a time, R=2", "ms_per_call", "50 2 1"),
    "http": Case("Runs a second over HTTP, 50 at once, R=2", "runs_per_second", "100 2 50 --http"),
    "size8": Case("Bytes on disk for each byte of replies, R=8", "bytes_per_byte", "200 8 10", repeated=False),
    "size80": Case("Bytes on disk for each byte of replies, R=80", "bytes_per_byte", "10 80 10", repeated=False),
    "memory": Case("Peak megabytes, 1,000 at once, R=2", "peak_mb", "1000 2 1000", repeated=False),
}
OURS = "Roundtable"
SIDES = {
    OURS: "on_roundtable.py",
    "LangGraph": "on_langgraph.py",
    "LangGraph, delta": "on_langgraph.py --setting async+delta",
    "Agent Framework": "on_agent_framework.py",
    "DBOS": "on_dbos.py",
}


def measure(python: str, side: str, case: Case) -> float:
    script, *setting = SIDES[side].split()
    command = [python, Path(__file__).with_name(script), *case.arguments.split(), *setting]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return float(json.loads(output)[case.figure])


def cell(values: list[float], ours: list[float]) -> str:
    """A peer's has the ratio of ours to it, as the median over the repeats."""
    spread = f" ({min(values):.3g} to {max(values):.3g})" if len(values) > 1 else ""
    ratio = median(one / other for one, other in zip(ours, values, strict=True))
    return f"{median(values):.3g}{spread}" + ("" if values is ours else f", **{ratio:.2f}**")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True, help="the Python that has the other frameworks")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    options = parser.parse_args()
    print(f"| Figure | {' | '.join(SIDES)} |\n|{' --- |' * (len(SIDES) + 1)}")
    for case in map(CASES.__getitem__, options.cases):
        found: dict[str, list[float]] = {side: [] for side in SIDES}
        # Interleaved, so that a busy moment on the machine costs all sides alike.
        for _ in range(options.repeats if case.repeated else 1):
            for side, values in found.items():
                values.append(measure(sys.executable if side == OURS else options.peers, side, case))
        print(f"| {case.title} | {' | '.join(cell(values, found[OURS]) for values in found.values())} |", flush=True)


if __name__ == "__main__":
    main()
