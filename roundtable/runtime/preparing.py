"""What it takes to drive a run. Each check raises, having changed nothing, if this process cannot."""

import os

from roundtable.domain.errors import SetupError
from roundtable.runtime.casting import Cast, cast, warm_up
from roundtable.runtime.checkpoints import restore
from roundtable.runtime.orders import Options
from roundtable.runtime.services import Services
from roundtable_store.runs import RunRow


async def cast_for(services: Services, row: RunRow) -> Cast:
    """Its outcome is the same for all runs of one `setup_of`."""
    snapshot = await services.snapshots.load(row.launch.snapshot)
    options = Options.model_validate(row.launch.options)
    if options.workspace and not os.path.isdir(options.workspace):  # noqa: ASYNC240, PTH112
        raise SetupError(f"The run's workspace {options.workspace} is not here.", code="missing_workspace")
    await warm_up(services.roster, snapshot.table, row.launch.model)
    return cast(services, snapshot, row.launch.model, options, row.launch.batch)


async def prepare(services: Services, row: RunRow) -> Cast:
    if row.head.token and (checkpoint := await services.store.runs.checkpoint(row.head.pk)) is not None:
        restore(row, checkpoint)
    return await cast_for(services, row)
