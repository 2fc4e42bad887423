import csv
import re

import pytest

from roundtable.testing import Reply
from tests.support.panel import ASK, DISPATCH, Panel, prompt, says, table

# A call reserves $1.00 and costs $0.10, and a row is a manager and a seat.
PRICED = {"main": {"price": {"input": 0, "output": 10_000}, "settings": {"max_tokens": 100}, "max_retries": 0}}


def solo(**fields):
    return table(**{"seats": ["ann"], "vote": "number", "models": PRICED} | fields)


def task_of(request):
    return re.search(r"<task>\n(.*?)\n</task>", prompt(request), re.DOTALL)[1]


def clerk(**scripts):
    """Asks about tasks that say "vague", and answers each with its own text and its length."""

    def manager(request):
        asks = "vague" in task_of(request) and "<clarification>" not in prompt(request)
        return Reply(str(ASK if asks else DISPATCH), output_tokens=10)

    def seat(request):
        if "poison" in task_of(request):
            raise RuntimeError(f"Cannot read {task_of(request)}")
        return Reply(says(len(task_of(request)), task_of(request)), output_tokens=10)

    return Panel(**{"manager": manager, "ann": seat} | scripts)


class Desk:
    """An input and an output file, as a person handles them."""

    def __init__(self, folder):
        self.file, self.out = folder / "in.csv", folder / "results.csv"

    def fill(self, *rows, header=("task",)):
        _write(self.file, [header, *([row] if isinstance(row, str) else row for row in rows)])

    def rows(self):
        with self.out.open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    def column(self, name):
        return [row[name] for row in self.rows()]

    def type_in(self, column, *cells):
        rows = [row | {column: cell} for row, cell in zip(self.rows(), cells, strict=True)]
        _write(self.out, [list(rows[0]), *(row.values() for row in rows)])

    async def run(self, rt, table=None, **options):
        return await rt.batch(self.file, table or solo(), out=self.out, **options)


def _write(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


@pytest.fixture
def model():
    return clerk()


@pytest.fixture
async def rt(open_rt, model):
    return await open_rt(model)
