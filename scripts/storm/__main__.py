"""Kill and freeze three workers at random, restart their server midway, and check that the promises hold.

With --night, put one batch through outages, rate limits, hung calls, an empty quota and kills instead.
"""

import argparse
import multiprocessing
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from scripts.night.checks import Morning
from scripts.night.trial import WAYS, Night, run_night
from scripts.servers import NotInstalledError
from scripts.storm.trial import BACKENDS, Evidence, storm

# A process that forks with its imports done is soon back at work.
_IMPORTS = ["scripts.storm.trial", "roundtable.runtime.workers.temporal.worker", "alembic.command", "jsonschema"]
_NIGHT_IMPORTS = ["scripts.night.trial", *(f"pydantic_ai.models.{name}" for name in ("openai", "anthropic", "google"))]


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/chaos", description=__doc__)
    kinds = parser.add_mutually_exclusive_group()
    kinds.add_argument("--on", choices=BACKENDS, action="append", help="by default, each in turn")
    kinds.add_argument("--night", choices=WAYS, nargs="*", help="by default, each way in turn")
    parser.add_argument("--runs", type=int, help="by default 500, or 2,000 for a night")
    parser.add_argument("--seed", type=int, default=1, help="fixes the faults' order, or a night's reply lengths")
    parser.add_argument("--patience", type=float, default=1800, metavar="SECONDS", help="for all runs to end")
    given = parser.parse_args()
    if given.runs is not None and given.runs < 1:
        parser.error("--runs must be 1 or more")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Unwinding stops the workers and the servers.
    multiprocessing.set_forkserver_preload(_IMPORTS if given.night is None else _NIGHT_IMPORTS)
    if given.night is None:
        runs = given.runs or 500
        options = {"runs": runs, "seed": given.seed, "patience": given.patience}
        trials = {backend: partial(storm, backend, **options) for backend in given.on or BACKENDS}
    else:
        runs = given.runs or Night.rows
        night = Night(rows=runs, seed=given.seed, patience=given.patience)
        trials = {way: partial(run_night, night, way) for way in given.night or WAYS}
    try:
        held = [holds(f"{name}: {runs} runs, seed {given.seed}", trial) for name, trial in trials.items()]
    except NotInstalledError as error:
        parser.error(str(error))
    return 0 if all(held) else 1


def holds(title: str, trial: Callable[[Path], Evidence | Morning]) -> bool:
    folder = Path(tempfile.mkdtemp(prefix="roundtable-chaos-"))
    evidence = trial(folder)
    wrong = evidence.violations()
    print(title)
    for name, figure in (evidence.figures() | {"violations": len(wrong)}).items():
        print(f"  {name:40}{figure:9,}", flush=True)
    if wrong:
        print(*wrong[:20], f"The records and the logs are in {folder}.", sep="\n")
    else:
        shutil.rmtree(folder)
    return not wrong


if __name__ == "__main__":
    sys.exit(main())
