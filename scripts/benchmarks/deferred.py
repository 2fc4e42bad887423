"""The memory of a deferred batch. `roundtable batch --deferred` runs in a child process, and the provider's mock here.

Each row has three seats that agree, whose calls go to a mock of OpenAI's batch API on loopback.
"""

import csv
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.batch_provider import BatchProvider
from tests.support.panel import says

ROWS = 20_000
DRAFT = "The figures in the report bear this out, and nothing in it speaks against it. " * 8
TABLE = """
model = "main"
vote = "number"
routing = false
seats = [
    {{ id = "ann", instructions = "Seat 1." }},
    {{ id = "bob", instructions = "Seat 2." }},
    {{ id = "cy", instructions = "Seat 3." }},
]
models.main = {{ model = "any", base_url = "{url}", price = {{ input = 2, output = 10 }} }}
"""


def main(rows: int, flags: list[str]) -> None:
    with BatchProvider(lambda call: says(42, DRAFT)) as provider, tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "table.toml").write_text(TABLE.format(url=provider.url))
        with (folder / "in.csv").open("w", newline="") as file:
            csv.writer(file).writerows([["task"], *([f"What is the answer to question {n}?"] for n in range(rows))])
        command = ["batch", "in.csv", "--table", "table.toml", "--out", "out.csv", "--db", "bench.db", "--deferred"]
        began = time.perf_counter()
        output = subprocess.check_output([sys.executable, "-m", "roundtable", *command, "--json", *flags], cwd=folder)
        seconds = time.perf_counter() - began
    summary = json.loads(output)
    assert (summary["succeeded"], provider.paid_twice, provider.files) == (rows, 0, {}), summary
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    peak = used.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print("| Rows | Calls | Provider batches | Our figure | The mock's bill | Seconds | CPU seconds | Peak memory |")
    print("| --- " * 8 + "|")
    print(
        f"| {rows:,} | {len(provider.paid):,} | {len(provider.batches)} | ${summary['usage']['cost_usd']:.2f} "
        f"| ${provider.bill:.2f} | {seconds:.0f} | {used.ru_utime + used.ru_stime:.0f} | {peak:.0f} MB |"
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else ROWS, sys.argv[2:])
