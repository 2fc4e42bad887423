"""The queue, as an operator reads it."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType

from roundtable.cli.hints import Hint, Hints
from roundtable.cli.text import styled
from roundtable.cli.views.layout import Facts, duration
from roundtable.domain.queue import QueueStatus
from roundtable.domain.runs import Run
from roundtable.domain.text import counted, excerpt


def standing(queue: QueueStatus) -> Facts:
    counts = queue.counts
    oldest = queue.oldest_queued
    beat = queue.oldest_heartbeat_age_seconds
    queued = {"waiting to retry": queue.retrying, "blocked": queue.blocked}
    running = {
        f"in flight on {counted(queue.workers, 'worker')}": queue.in_flight,
        "stale": queue.stale,
        "without a heartbeat": queue.running_without_heartbeat,
    }
    return Facts(
        [
            ("Queued", _of_which(counts["queued"], queued)),
            ("Running", _of_which(counts["running"], running)),
            ("Waiting", f"{counts['waiting_input']:,}"),
            ("Succeeded", f"{counts['succeeded']:,}"),
            ("Failed", f"{counts['failed']:,}"),
            ("Cancelled", f"{counts['cancelled']:,}"),
            ("Oldest", f"queued run {oldest.id}, launched {duration(oldest.age_seconds)} ago" if oldest else None),
            ("Blocked", oldest.blocked_reason if oldest else None),
            ("Heartbeat", None if beat is None else f"the oldest was {duration(beat)} ago"),
        ]
    )


def next_steps(queue: QueueStatus, hints: Hints) -> Iterator[Hint]:
    if hints.url:  # Both commands need the database.
        return
    if queue.stale:
        yield hints.to("To free the stale runs", "queue", "recover")
    if queue.counts["queued"] > queue.retrying and not queue.in_flight:
        yield start_a_worker(hints)


def start_a_worker(hints: Hints) -> Hint:
    return hints.to("To start a worker, if none is running", "worker")


def recovered(runs: Sequence[Run], *, dry_run: bool) -> Iterator[RenderableType]:
    if not runs:
        yield styled("No run has lost its worker.")
    for run in runs:
        outcome = "is queued again" if run.status == "queued" else "has failed, as it is out of attempts"
        yield styled(f"Run {run.id} {'has lost its worker' if dry_run else outcome}: {excerpt(run.task, 60)}")


def _of_which(total: int, parts: dict[str, int]) -> str:
    details = ", ".join(f"{count:,} {what}" for what, count in parts.items() if count)
    return f"{total:,} ({details})" if details else f"{total:,}"
