"""Runs scheduled by Temporal. SQL stays the record, and only ids and waits enter Temporal's history."""

from importlib.util import find_spec

from roundtable.domain.errors import missing_extra
from roundtable.runtime.workers.shift import Shift


async def serve(address: str, shift: Shift) -> None:
    """Feed the shift from the Temporal server at this address, until cancelled."""
    if not find_spec("temporalio"):
        raise missing_extra("temporal", "Temporal")
    from roundtable.runtime.temporal import worker

    await worker.serve(address, shift)
