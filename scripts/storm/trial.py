"""One storm: start the servers and the workers, see every case through, and gather the evidence."""

import asyncio
import time
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from roundtable import Roundtable
from scripts.servers import Postgres, Server, Temporal
from scripts.storm.checks import violations
from scripts.storm.crew import Crew
from scripts.storm.notebook import Line, Notebook
from scripts.storm.person import Case, see_through

BACKENDS = ("sqlite", "postgres", "temporal")
_MOST_AT_ONCE = 60


@dataclass
class Evidence:
    cases: list[Case]
    lines: list[Line]
    faults: Counter[str]
    seconds: float

    def violations(self) -> list[str]:
        exits = ["stays_up: a worker ended by itself"] * self.faults.get("exit", 0)
        return violations(self.cases, self.lines) + exits

    def figures(self) -> dict[str, int]:
        events = [event for case in self.cases if case.readings for event in case.readings[-1]]
        kinds = Counter(event.type for event in events)
        calls = [(line.case, line.place) for line in self.lines if line.kind == "call"]
        return {
            "seconds": round(self.seconds),
            **dict(sorted(self.faults.items())),
            "succeeded": kinds["run.succeeded"],
            "flows": sum(bool(case.run and case.run.flow_version) for case in self.cases),
            "takeovers": kinds["run.recovered"],
            "answers": kinds["pause.answered"],
            "unknown outcomes": sum(event.data.get("kind") == "unknown_outcome" for event in events),
            "run again": sum(case.run_again.total() for case in self.cases),
            "calls": len(calls),
            "calls lost in flight": len(calls) - len(set(calls)),
            "changes": sum(line.kind == "changed" for line in self.lines),
        }


def storm(backend: str, folder: Path, *, runs: int, seed: int, patience: float) -> Evidence:
    """On servers of its own."""
    with ExitStack() as stack:
        db = str(folder / "runs.db")
        server: Server | None = None
        if backend != "sqlite":
            db = (server := stack.enter_context(Postgres())).url()
        if backend == "temporal":
            server = stack.enter_context(Temporal())
        return storm_on(db, server, folder, runs=runs, seed=seed, patience=patience)


def storm_on(db: str, server: Server | None, folder: Path, *, runs: int, seed: int, patience: float) -> Evidence:
    """`server` is restarted midway. Cases that have not ended after `patience` seconds are left as they stand."""
    cases, notebook = [Case(number) for number in range(runs)], Notebook(folder / "notebook")
    crew, began = Crew(db, server.address if isinstance(server, Temporal) else None, folder), time.monotonic()
    asyncio.run(_weather(db, server, crew, cases, notebook, seed, patience))
    return Evidence(cases, notebook.read(), crew.faults, time.monotonic() - began)


async def _weather(
    db: str, server: Server | None, crew: Crew, cases: list[Case], notebook: Notebook, seed: int, patience: float
) -> None:
    desks = asyncio.Semaphore(min(_MOST_AT_ONCE, len(cases) // 2 + 1))
    ended = 0

    async def attend(case: Case) -> None:
        nonlocal ended
        async with desks:
            await see_through(rt, case, notebook, crew.killed)
        ended += 1
        if server and ended == (len(cases) + 1) // 2:
            crew.faults["restart"] += 1
            await asyncio.to_thread(server.restart)

    async with Roundtable(db, drive=False) as rt, asyncio.TaskGroup() as background:
        suffering = background.create_task(crew.suffer(notebook, seed, spacing=min(200, 10 + 2 * len(cases))))
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                await asyncio.gather(*map(attend, cases))
        suffering.cancel()
