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
    runs: int
    rounds: int
    at_once: int
    repeated: bool = True


CASES = [
    Case("runs/s, 200 at once, R=2", "runs_per_second", 600, 2, 200),
    Case("ms per call, one run at a time, R=2", "ms_per_call", 50, 2, 1),
    Case("bytes on disk per byte of replies, ten runs at R=80", "bytes_per_byte", 10, 80, 10, repeated=False),
]


def measure(python: str, script: str, case: Case) -> float:
    command = [python, Path(__file__).with_name(script), *map(str, (case.runs, case.rounds, case.at_once))]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return float(json.loads(output)[case.figure])


def summary(values: list[float]) -> str:
    spread = f" ({min(values):.3g} to {max(values):.3g})" if len(values) > 1 else ""
    return f"{median(values):.3g}{spread}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True, help="the Python that has LangGraph")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    print("| figure | Roundtable | LangGraph | ratio |\n| --- | --- | --- | --- |")
    for case in CASES:
        ours, theirs = [], []
        # Interleaved, so that a busy moment on the machine costs both sides alike.
        for _ in range(options.repeats if case.repeated else 1):
            ours.append(measure(sys.executable, "on_roundtable.py", case))
            theirs.append(measure(options.peers, "on_langgraph.py", case))
        ratio = median(ours) / median(theirs)
        print(f"| {case.title} | {summary(ours)} | {summary(theirs)} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main()
