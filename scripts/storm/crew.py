"""Three worker processes, and what befalls them."""

import asyncio
import multiprocessing
import os
import random
import signal
from collections import Counter
from multiprocessing.process import BaseProcess
from pathlib import Path

from scripts.storm import workload
from scripts.storm.notebook import Notebook

SIZE = 3
# A long freeze outlasts a lease and the two sweeps that it takes to act on that.
_FREEZES = {"short freeze": 0.3, "long freeze": workload.LEASE_SECONDS + 2.5}
_CONTEXT = multiprocessing.get_context("forkserver")


class Crew:
    def __init__(self, db: str, temporal: str | None, folder: Path) -> None:
        self.faults = Counter[str]()
        self.killed: set[int] = set()
        self._arguments = db, temporal, folder
        self._alive: dict[int, BaseProcess] = {}
        self._frozen: dict[int, asyncio.TimerHandle] = {}

    async def suffer(self, notebook: Notebook, seed: int, spacing: int) -> None:
        """Until cancelled. Faults come at most about `spacing` lines apart, so a slow machine gets no more."""
        dice, deck = random.Random(seed), list[str]()
        try:
            for _ in range(SIZE):
                self._hire()
            while True:
                deck = deck or dice.sample(["kill", "kill", *_FREEZES], 4)
                self._strike(deck.pop(), await self._busy_worker(notebook, after=dice.randint(10, spacing)))
        finally:
            for pid in list(self._alive):
                self._kill(pid)

    async def _busy_worker(self, notebook: Notebook, after: int) -> int:
        """Whichever wrote last, once so many more lines are written."""
        due = len(notebook.read()) + after
        while True:
            await asyncio.sleep(0.01)
            for pid in [pid for pid, process in self._alive.items() if not process.is_alive()]:
                self.faults["exit"] += 1
                self._kill(pid)
                self._hire()
            lines = notebook.read()
            if len(lines) >= due and (pid := lines[-1].pid) in self._alive and pid not in self._frozen:
                return pid

    def _strike(self, fault: str, pid: int) -> None:
        self.faults[fault] += 1
        if fault == "kill":
            self._kill(pid)
            self._hire()
        else:
            os.kill(pid, signal.SIGSTOP)
            self._frozen[pid] = asyncio.get_running_loop().call_later(_FREEZES[fault], self._thaw, pid)

    def _hire(self) -> None:
        process = _CONTEXT.Process(target=workload.work, args=self._arguments, daemon=True)
        process.start()
        assert process.pid
        self._alive[process.pid] = process

    def _kill(self, pid: int) -> None:
        if thaw := self._frozen.pop(pid, None):
            thaw.cancel()
        process = self._alive.pop(pid)
        process.kill()
        process.join()
        self.killed.add(pid)

    def _thaw(self, pid: int) -> None:
        del self._frozen[pid]
        os.kill(pid, signal.SIGCONT)
