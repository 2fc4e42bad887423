"""What an operator sees of the queue."""

from datetime import datetime

from pydantic import BaseModel

from roundtable.domain.runs import RunStatus


class QueuedRun(BaseModel):
    id: str
    created_at: datetime
    age_seconds: float
    blocked_reason: str | None


class QueueStatus(BaseModel):
    counts: dict[RunStatus, int]
    # Running runs whose owners are alive, as far as can be told, and how many processes those are.
    in_flight: int
    workers: int
    # Queued runs that a worker could not take, and those that wait for their next attempt.
    blocked: int
    retrying: int
    oldest_queued: QueuedRun | None
    oldest_heartbeat_age_seconds: float | None
    running_without_heartbeat: int
    # Running runs that recovery would free.
    stale: int
