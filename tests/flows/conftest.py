import pytest

from roundtable import flow


@pytest.fixture
def run_flow(open_rt):
    """Runs a function as a flow, and returns the Roundtable and the run."""

    async def run(fn, model=None, *, rules=None, **options):
        rt = await open_rt(model, **options)
        return rt, await rt.run(flow(fn, model="main", **rules or {}), "the task")

    return run
