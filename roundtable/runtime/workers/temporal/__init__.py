"""Runs scheduled by Temporal. SQL stays the record, and only ids and waits enter Temporal's history."""

from importlib.util import find_spec

from roundtable.domain.errors import missing_extra
from roundtable.runtime.workers.pool import RunPool


async def serve(address: str, pool: RunPool) -> None:
    """Feed the pool from the Temporal server at this address, until cancelled."""
    if not find_spec("temporalio"):
        raise missing_extra("temporal", "Temporal")
    from roundtable.runtime.workers.temporal import worker

    await worker.serve(address, pool)
