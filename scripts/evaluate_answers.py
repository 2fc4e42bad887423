"""Measure a model's answers at the table, on GSM8K (Cobbe et al., 2021; MIT) and IN3 (Qian et al., 2024; Apache-2.0).

    python scripts/evaluate_answers.py --model MODEL --gsm8k PATH --in3 PATH [--minutes 60]

The GSM8K file is test.jsonl or example_model_solutions.jsonl of openai/grade-school-math, and the IN3 file is
test.jsonl of OpenBMB/Tell_Me_More. Runs are kept in --db, so a second invocation pays only for new questions.
"""

import argparse
import asyncio
import json
import re
import sys
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from itertools import chain, zip_longest
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple, TypeVar

from roundtable import Roundtable, RoundtableError, Run, Table
from roundtable.domain.bundled import built_in_tables
from roundtable.domain.text import fingerprint
from roundtable.report.scoring import mcnemar, wilson_interval

WAYS = ("one seat", "first-round vote", "structured", "debate")

Row = dict[str, Any]
T = TypeVar("T")


class RunFailedError(Exception):
    pass


class Outcome(NamedTuple):
    is_right: bool
    tokens: int


def table(name: str, **changes: object) -> Table:
    given = Table.load(built_in_tables()[name]).model_dump(exclude_unset=True)
    return Table.model_validate(given | {"seat_timeout_seconds": 36_000} | changes)


async def solve(rt: Roundtable, row: Row, model: str, rounds: int) -> dict[str, Outcome]:
    """A fixed debate, and a `structured` fork of it, which shares each seat's call that has the same prompt."""
    debating, structured = (
        table("solver", mode=mode, max_rounds=rounds, routing=False, clarify=False) for mode in ("debate", "structured")
    )
    name = fingerprint([row["question"], model, rounds])
    debate = await finished(rt, await rt.start(debating, row["question"], model=model, request_id=name))
    fork = await finished(rt, await rt.fork(debate.id, round=debate.round + 1, table=structured, request_id=f"{name}+"))
    assert debate.result
    assert fork.result

    paid, shared = await tokens_by_turn(rt, debate), await tokens_by_turn(rt, fork)
    opening = {one.seat: one.position for one in debate.result.positions if one.round == 1}
    seats = [seat.id for seat in debating.seats]
    votes = Counter(filter(None, map(opening.get, seats))).most_common(1)
    right = re.split("A:|####", row.get("ground_truth") or row["answer"])[-1].strip().replace(",", "")
    outcomes = [
        (opening.get(seats[0]), paid[f"r1/{seats[0]}"]),
        (votes[0][0] if votes else None, sum(paid[f"r1/{seat}"] for seat in seats)),
        (fork.result.verdict, sum(tokens or paid[turn] for turn, tokens in shared.items())),
        (debate.result.verdict, paid.total()),
    ]
    return {way: Outcome(verdict == right, tokens) for way, (verdict, tokens) in zip(WAYS, outcomes, strict=True)}


async def finished(rt: Roundtable, run: Run) -> Run:
    if (run := await rt.resume(run.id)).error:
        raise RunFailedError(f"Run {run.id} failed: {run.error.message}")
    return run


async def tokens_by_turn(rt: Roundtable, run: Run) -> Counter[str]:
    """A turn that a fork took over has none."""
    turns = [event.data async for event in rt.events(run.id) if event.type == "turn.completed"]
    return Counter({turn["turn"]: turn["usage"]["input_tokens"] + turn["usage"]["output_tokens"] for turn in turns})


async def judge(rt: Roundtable, row: Row, model: str) -> tuple[bool, bool]:
    """Whether the task is vague, and whether the manager asked. The run goes no further."""
    routed = table("default", routing=True, clarify=True)
    run = await rt.start(routed, row["task"], model=model, request_id=fingerprint([row["task"], model]))
    async with aclosing(rt.events(run.id, follow=True)) as events:
        async for event in events:
            if event.type == "intent.routed":
                await rt.cancel(run.id)
                return row["vague"], event.data["route"] == "clarification"
    await finished(rt, run)
    return await judge(rt, row, model)


async def in_order(work: Callable[[Row], Awaitable[T]], rows: Sequence[Row], at_once: int, minutes: float) -> list[T]:
    """The results up to the first row that was not done in time, so that quick rows are not favoured."""
    done: dict[int, T | None] = {}
    waiting = iter(enumerate(rows))

    async def take_rows() -> None:
        for number, row in waiting:
            try:
                done[number] = await work(row)
            except RunFailedError as error:
                print(f"Question {number + 1} is left out this time. {error}", file=sys.stderr)
                done[number] = None

    with suppress(TimeoutError):
        async with asyncio.timeout(60 * minutes), asyncio.TaskGroup() as group:
            for _ in range(at_once):
                group.create_task(take_rows())
    in_time = range(min({*range(len(rows) + 1)} - done.keys()))
    return [result for number in in_time if (result := done[number]) is not None]


def share(right: int, total: int) -> str:
    low, high = wilson_interval(right, total)
    return f"{right} of {total} | {right / total:.0%} ({low:.0%} to {high:.0%})"


def print_gsm8k(solved: list[dict[str, Outcome]]) -> None:
    print("| GSM8K | Right | Accuracy (95% interval) | Tokens a question |\n| --- | --- | --- | --- |")
    for way in WAYS:
        outcomes = [one[way] for one in solved]
        right = sum(outcome.is_right for outcome in outcomes)
        print(f"| {way} | {share(right, len(solved))} | {mean(outcome.tokens for outcome in outcomes):,.0f} |")
    pairs = Counter((one["structured"].is_right, one["debate"].is_right) for one in solved)
    ours, theirs = pairs[True, False], pairs[False, True]
    print(f"\nOnly structured was right on {ours}, and only debate on {theirs} (p = {mcnemar(ours, theirs):.2f}).\n")


def print_in3(judged: list[tuple[bool, bool]]) -> None:
    counts, recalls = Counter(judged), []
    print("| IN3 | Judged rightly | Share (95% interval) |\n| --- | --- | --- |")
    for is_vague, name in ((True, "vague tasks"), (False, "clear tasks")):
        if total := counts[is_vague, True] + counts[is_vague, False]:
            print(f"| {name} | {share(counts[is_vague, is_vague], total)} |")
            recalls.append(counts[is_vague, is_vague] / total)
    if len(recalls) == 2:
        print(f"\nBalanced accuracy is {mean(recalls):.0%}. Chance is 50%.\n")


def read_rows(*fields: str) -> Callable[[str], list[Row]]:
    """Each row must have these fields. "a|b" is either."""

    def read(path: str) -> list[Row]:
        try:
            rows = [json.loads(line) for line in Path(path).read_text("utf-8-sig").split("\n") if line.strip()]
        except (OSError, ValueError) as error:
            raise argparse.ArgumentTypeError(f"{path} is not a readable JSON Lines file: {error}") from None
        for number, row in enumerate(rows, start=1):
            for names in (field.split("|") for field in fields):
                if not (isinstance(row, dict) and row.keys() & names):
                    raise argparse.ArgumentTypeError(f"row {number} of {path} has no {' or '.join(names)}")
        return rows

    return read


def alternating(rows: list[Row]) -> list[Row]:
    """Few of IN3's tasks are clear, and a short evaluation needs both kinds."""
    kinds = ([row for row in rows if row["vague"] is is_vague] for is_vague in (True, False))
    return [row for row in chain.from_iterable(zip_longest(*kinds)) if row]


async def evaluate(options: argparse.Namespace) -> None:
    pace, model = (options.concurrency, options.minutes), options.model
    async with Roundtable(options.db) as rt:
        tasks = alternating(options.in3)[options.skip :][: options.limit]
        if judged := await in_order(lambda row: judge(rt, row, model), tasks, *pace):
            print_in3(judged)
        problems = options.gsm8k[options.skip :][: options.limit]
        if solved := await in_order(lambda row: solve(rt, row, model, options.rounds), problems, *pace):
            print_gsm8k(solved)
    if not (judged or solved):
        raise SystemExit("No question was done. Give --gsm8k or --in3, or more --minutes.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="local")
    parser.add_argument("--gsm8k", type=read_rows("question", "answer|ground_truth"), default=[], metavar="PATH")
    parser.add_argument("--in3", type=read_rows("task", "vague"), default=[], metavar="PATH")
    parser.add_argument("--db", default=".roundtable/evaluation.db", help="use a new one after a change to a prompt")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--minutes", type=float, default=60, help="for each data set")
    parser.add_argument("--limit", type=int, help="questions of each data set")
    parser.add_argument("--skip", type=int, default=0, help="to tune prompts on other questions than those reported")
    parser.add_argument("--concurrency", type=int, default=1)
    try:
        asyncio.run(evaluate(parser.parse_args()))
    except* RoundtableError as errors:
        parser.error(str(errors.exceptions[0]))


if __name__ == "__main__":
    main()
