"""One night: run the real command until its sheet is done, and strike as the work goes on."""

import asyncio
import csv
import json
import multiprocessing
import os
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from roundtable import Roundtable
from roundtable.cli import program
from scripts.night.checks import Morning
from scripts.night.providers import SEATS, Provider, calls_for
from scripts.storm.notebook import stamps_in

WAYS = ("direct", "deferred")
# About a tenth more than a direct call costs on average.
_CAP_USD_PER_CALL = 0.0033
_CONTEXT = multiprocessing.get_context("forkserver")


@dataclass(frozen=True)
class Night:
    rows: int = 2000
    # Spread evenly over the work. Each is a kill, or a fault and the seats whose providers it strikes.
    faults: Sequence[str] = (
        *("kill", "outage ann", "kill", "limit bob", "kill", "quota bob", "kill", "limit cy", "kill"),
        *("outage ann bob cy", "kill", "limit ann", "kill", "outage cy", "kill", "kill", "kill"),
    )
    # How long an outage or a rate limit lasts.
    spell_seconds: float = 20
    request_timeout_seconds: float = 10
    protocols: Sequence[str] = ("chat", "anthropic", "gemini")
    seed: int = 1
    patience: float = 1800

    @property
    def concurrency(self) -> int:
        """It grows with the sheet, so that the kills lose about the same share of the calls at any size."""
        return max(1, self.rows // 125)


def run_night(night: Night, way: str, folder: Path) -> Morning:
    with ExitStack() as stack:
        trial = _Trial(night, way, folder)
        for provider in trial.providers.values():
            stack.enter_context(provider)
            stack.callback(provider.closing.set)
        stack.callback(trial.kill)
        return trial.run()


class _Trial:
    def __init__(self, night: Night, way: str, folder: Path) -> None:
        self.providers = {
            seat: Provider(seat, protocol, night.seed, self._strike_if_due)
            for seat, protocol in zip(SEATS, night.protocols, strict=True)
        }
        self._night = night
        self._is_deferred = way == "deferred"
        self._folder = folder
        self._cap = round(calls_for(night.rows) * _CAP_USD_PER_CALL / (2 if self._is_deferred else 1) + 0.1, 2)
        self._to_come = deque(night.faults)
        self._struck = Counter[str]()
        self._striking = threading.Lock()
        self._process: BaseProcess | None = None

    def run(self) -> Morning:
        self._write_inputs()
        began = time.monotonic()
        while (left := began + self._night.patience - time.monotonic()) > 0:
            summary = self._run_command(left)
            if summary is not None and not self._top_up(summary):
                break
        else:
            raise TimeoutError(f"The night did not end. See {self._folder}.")
        seconds = time.monotonic() - began
        providers = self.providers.values()
        with (self._folder / "answers.csv").open(encoding="utf-8-sig", newline="") as file:
            sheet = list(csv.DictReader(file))
        return Morning(
            sheet=sheet,
            summary=summary,
            cap=self._cap,
            bill=sum(provider.bill for provider in providers),
            replies=[reply for provider in providers for reply in provider.replies],
            told=asyncio.run(_stamps_in_events(self._folder / "runs.db", sheet)),
            files_left=sum(len(provider.files) for provider in providers),
            faults=sum((provider.faults for provider in providers), self._struck)
            + Counter({"provider batches": sum(len(provider.accepted) for provider in providers)}),
            seconds=seconds,
        )

    def kill(self) -> None:
        if self._process:
            self._process.kill()

    def _write_inputs(self) -> None:
        tasks = (f"Row {row}: what is seven times its number plus one?" for row in range(self._night.rows))
        (self._folder / "tasks.csv").write_text("\n".join(["task", *tasks]))
        lines = ['model = "ann"', "routing = false", "max_rounds = 2", 'vote = "number"']
        for seat, provider in self.providers.items():
            entry = provider.model(provider.protocol)
            lines += [
                f"[models.{seat}]",
                f'model = "{entry["model"]}"',
                f'base_url = "{entry["base_url"]}"',
                "price = {{ input = {input}, output = {output} }}".format(**entry["price"]),
                "settings = { max_tokens = 400 }",
                f"request_timeout_seconds = {self._night.request_timeout_seconds}",
            ]
        lines += [f'[[seats]]\nid = "{seat}"\nmodel = "{seat}"' for seat in SEATS]
        (self._folder / "night.toml").write_text("\n".join(lines))

    def _run_command(self, seconds: float) -> dict[str, Any] | None:
        """The summary that it printed, or None if it was killed."""
        words = ["batch", "tasks.csv", "--table", "night.toml", "--out", "answers.csv", "--db", "runs.db", "--json"]
        words += ["--max-cost", f"{self._cap:.2f}", "--concurrency", str(self._night.concurrency)]
        process = _CONTEXT.Process(target=_command, args=(self._folder, words + ["--deferred"] * self._is_deferred))
        process.start()
        self._process = process
        process.join(seconds)
        if process.exitcode is None or process.exitcode < 0:
            return None
        return json.loads((self._folder / "summary.json").read_text())

    def _top_up(self, summary: dict[str, Any]) -> bool:
        """Pay in, but only if the command has stopped and said that the quota is empty."""
        empty = [provider for provider in self.providers.values() if not provider.has_credit]
        if not empty or (summary.get("stopped") or {}).get("code") != "quota_exceeded":
            return False
        self._struck["quotas topped up"] += 1
        for provider in empty:
            provider.has_credit = True
        return True

    def _strike_if_due(self) -> None:
        """Faults follow the work, not the clock. A kill falls between a request's effect and its answer."""
        night = self._night
        with self._striking:
            share = sum(len(provider.replies) for provider in self.providers.values()) / calls_for(night.rows)
            due = (len(night.faults) - len(self._to_come) + 1) / (len(night.faults) + 1)
            if not (self._to_come and self._process) or share < due:
                return
            fault, *seats = self._to_come.popleft().split()
            until = time.monotonic() + night.spell_seconds
            self._struck[f"{fault}s"] += 1
            if fault == "kill":
                self.kill()
                self._process = None
            for seat in seats:
                provider = self.providers[seat]
                if fault == "outage":
                    provider.down_until = until
                elif fault == "limit":
                    provider.limited_until = until
                else:
                    provider.has_credit = False


def _command(folder: Path, words: list[str]) -> None:
    os.chdir(folder)
    with Path("summary.json").open("w") as summary, Path("terminal.log").open("a") as log:
        os.dup2(summary.fileno(), 1)
        os.dup2(log.fileno(), 2)
    sys.argv = ["roundtable", *words]
    sys.exit(program())


async def _stamps_in_events(db: Path, sheet: list[dict[str, str]]) -> set[str]:
    async with Roundtable(db, drive=False) as rt:
        ids = [row["rt_run_id"] for row in sheet if row["rt_status"] == "succeeded"]
        return {stamp for run_id in ids async for event in rt.events(run_id) for stamp in stamps_in(str(event.data))}
