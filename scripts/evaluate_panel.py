"""Play real models' recorded answers back through a panel, and score it.

    python scripts/evaluate_panel.py --panels FOLDER
    python scripts/evaluate_panel.py --data PATH [--report FILE]

The first measures what a calibration gains on the panels in FOLDER; recorded_panels.py says how.

The second compares a panel with its seats on GSM8K's recorded solutions (Cobbe et al., 2021; MIT).
PATH is a JSON Lines file in the form of example_model_solutions.jsonl in openai/grade-school-math, or a
folder that holds one. Each of its four models takes a seat and plays back its solution, so no model is called.
"""

import argparse
import asyncio
import json
import re
import tempfile
from pathlib import Path
from typing import Any

from roundtable import Roundtable, Table
from roundtable.models import ModelRequest
from roundtable.testing import FunctionModel

# The strongest first, since a tied vote goes to the seat listed first.
SEATS = ("175b_verification", "6b_verification", "175b_finetuning", "6b_finetuning")
TABLE = Table.model_validate(
    {
        "name": "gsm8k",
        "model": "recorded",
        "routing": False,
        "vote": "number",
        "max_rounds": 1,
        "seats": [{"id": seat} for seat in SEATS],
    }
)

Problem = dict[str, Any]


def read_problems(path: Path) -> list[Problem]:
    files = sorted(path.glob("*.jsonl")) if path.is_dir() else [path]
    problems = []
    for file in files:
        with file.open(encoding="utf-8") as lines:
            problems += [json.loads(line) for line in lines if line.strip()]
    return problems


def playback(problems: list[Problem]) -> FunctionModel:
    def reply(request: ModelRequest) -> str:
        if request.agent_id not in SEATS:
            return "The seats disagreed, and the vote decides."
        prompt = request.messages[-1].content
        # One question may be part of another.
        asked = (problem for problem in problems if problem["question"].strip() in prompt)
        problem = max(asked, key=lambda problem: len(problem["question"]))
        return re.sub(r"(?m)^A:", "ANSWER:", problem[request.agent_id]["solution"])

    return FunctionModel(reply)


def expected(problem: Problem) -> str:
    return str(problem["ground_truth"].rpartition("A:")[2].strip())


async def evaluate(problems: list[Problem], folder: Path) -> tuple[str, str]:
    """The batch's report in Markdown and in HTML."""
    rows = [{"question": problem["question"], "expected": expected(problem)} for problem in problems]
    async with Roundtable(folder / "runs.db", models={"recorded": playback(problems)}) as rt:
        await rt.batch(rows, TABLE, out=folder / "gsm8k.csv", concurrency=64)
        markdown = await rt.report("gsm8k", format="markdown", expected_column="expected")
        return markdown, await rt.report("gsm8k", expected_column="expected")


def evaluate_calibration(files: list[Path]) -> None:
    import recorded_panels

    with tempfile.TemporaryDirectory() as folder:
        for table in recorded_panels.evaluate(files, Path(folder)):
            print(table, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--panels", type=Path, metavar="FOLDER")
    source.add_argument("--data", type=Path, metavar="PATH")
    parser.add_argument("--report", type=Path, metavar="FILE", help="the whole report: HTML, or Markdown for .md")
    options = parser.parse_args()
    if options.panels:
        if not (files := sorted(options.panels.glob("*.jsonl"))):
            parser.error(f"there are no recorded panels in {options.panels}")
        evaluate_calibration(files)
        return
    if not options.data.exists() or not (problems := read_problems(options.data)):
        parser.error(f"there are no recorded solutions in {options.data}")
    with tempfile.TemporaryDirectory() as folder:
        markdown, html = asyncio.run(evaluate(problems, Path(folder)))
    print(markdown.partition("\n## Rows\n")[0], end="")
    if options.report:
        options.report.write_text(markdown if options.report.suffix == ".md" else html, encoding="utf-8")


if __name__ == "__main__":
    main()
