"""Sort customers' remarks into kinds by a vote, and list those that the panel did not agree on.

python scripts/examples/sort_feedback.py feedback.csv sorted.csv
"""

import sys

from roundtable import SyncRoundtable, Table

TABLE = Table(
    vote=["bug", "request", "praise"],
    routing=False,
    max_rounds=1,
    seats=[
        {"id": "support", "instructions": "Ask what the customer needs from us next."},
        {"id": "engineer", "instructions": "Ask whether anything works otherwise than it was meant to."},
        {"id": "designer", "instructions": "Ask what the customer wishes the product were."},
    ],
)

with SyncRoundtable() as rt:
    template = "Which kind of remark is this?\n\n{remark}"
    summary = rt.batch(sys.argv[1], TABLE, out=sys.argv[2], task_template=template, max_total_tokens=2_000_000)
    print(f"{summary.succeeded} of {summary.rows} sorted.")
    for run in rt.runs(batch=summary.name, status="succeeded", limit=10_000):
        if run.result and run.result.dissent:
            print(f"Check {run.id}: {run.result.verdict}, but {run.result.dissent[0].seat} disagrees.")
