"""Kill and freeze three workers at random, restart their server midway, and check that the promises hold."""

import argparse
import multiprocessing
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from scripts.servers import NotInstalledError
from scripts.storm.trial import BACKENDS, storm

# A worker that forks with its imports done is soon back at work.
_IMPORTS = ["scripts.storm.trial", "roundtable.runtime.workers.temporal.worker", "alembic.command", "jsonschema"]


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/chaos", description=__doc__)
    parser.add_argument("--on", choices=BACKENDS, action="append", help="by default, each in turn")
    parser.add_argument("--runs", type=int, default=500, help="by default 500")
    parser.add_argument("--seed", type=int, default=1, help="fixes the order and the spacing of the faults")
    parser.add_argument("--patience", type=float, default=1800, metavar="SECONDS", help="for all runs to end")
    given = parser.parse_args()
    if given.runs < 1:
        parser.error("--runs must be 1 or more")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Unwinding stops the workers and the servers.
    multiprocessing.set_forkserver_preload(_IMPORTS)
    try:
        held = [holds(backend, given) for backend in given.on or BACKENDS]
    except NotInstalledError as error:
        parser.error(str(error))
    return 0 if all(held) else 1


def holds(backend: str, given: argparse.Namespace) -> bool:
    folder = Path(tempfile.mkdtemp(prefix="roundtable-chaos-"))
    evidence = storm(backend, folder, runs=given.runs, seed=given.seed, patience=given.patience)
    wrong = evidence.violations()
    print(f"{backend}: {given.runs} runs, seed {given.seed}")
    for name, figure in (evidence.figures() | {"violations": len(wrong)}).items():
        print(f"  {name:22}{figure:7,}", flush=True)
    if wrong:
        print(*wrong[:20], f"The notebook and the workers' log are in {folder}.", sep="\n")
    else:
        shutil.rmtree(folder)
    return not wrong


if __name__ == "__main__":
    sys.exit(main())
