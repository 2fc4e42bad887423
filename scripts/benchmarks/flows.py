"""What a flow's step costs, beside LangGraph's @task and a DBOS step, and how long a long flow takes to resume."""

import argparse
import asyncio
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import flow_sides
from compare import OURS, cell

from roundtable import FlowContext, Roundtable, flow

LENGTHS = (1_250, 2_500, 5_000, 10_000)


def compare_steps(peers: str, repeats: int) -> None:
    found: dict[str, list[dict[str, float]]] = {side: [] for side in flow_sides.SIDES}
    # Interleaved, so that a busy moment on the machine costs all sides alike.
    for _ in range(repeats):
        for side, figures in found.items():
            command = [sys.executable if side == OURS else peers, flow_sides.__file__, side]
            figures.append(json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout))
    print(f"| Milliseconds a step | {' | '.join(found)} |\n|{' --- |' * (len(found) + 1)}")
    for title, clock in {"CPU time": "cpu", "Elapsed": "wall"}.items():
        values = {side: [one[clock] / 1000 for one in figures] for side, figures in found.items()}
        print(f"| {title} | {' | '.join(cell(own, values[OURS]) for own in values.values())} |", flush=True)


async def seconds_to_resume(db: Path, steps: int, repeats: int) -> float:
    """The median CPU time from an answer, in a Roundtable that has just opened, until the flow asks again."""

    @flow
    async def job(ctx: FlowContext, text: str) -> None:
        for number in range(steps):
            text = await ctx.step(f"step-{number}", flow_sides.work, text, number)
        for number in range(repeats + 1):
            await ctx.ask(f"question-{number}", "Go on?")

    async with Roundtable(db) as rt:
        run = await rt.run(job, "Task")
    made = flow_sides.made
    seconds = []
    for _ in range(repeats):
        async with Roundtable(db, flows=[job]) as rt:
            began = time.process_time()
            await rt.answer(run.pauses[0].id, "Yes.")
            run = await rt.wait(run.id)
            seconds.append(time.process_time() - began)
    if not run.pauses or flow_sides.made != made:
        raise SystemExit("The flow did not go on from its steps.")
    return median(seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True, help="the Python that has the other frameworks")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    compare_steps(options.peers, options.repeats)
    print("\n| Finished steps | Seconds of CPU to resume | Microseconds a step |\n| --- | --- | --- |")
    with tempfile.TemporaryDirectory(prefix=".bench-", dir=Path(__file__).parent) as folder:
        for steps in LENGTHS:
            seconds = asyncio.run(seconds_to_resume(Path(folder, f"{steps}.db"), steps, options.repeats))
            print(f"| {steps:,} | {seconds:.2f} | {seconds / steps * 1e6:.0f} |", flush=True)


if __name__ == "__main__":
    main()
