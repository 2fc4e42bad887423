"""Which program a run executes. A new kind of program is chosen here, and nowhere else."""

import os

from roundtable.domain.errors import SetupError
from roundtable.domain.table import Table
from roundtable.runtime.execution.program import Program
from roundtable.runtime.requests import RunOptions
from roundtable.runtime.services import Services
from roundtable.runtime.snapshots import Snapshot
from roundtable.runtime.table.program import TableProgram
from roundtable.runtime.table.resolve import resolve
from roundtable_store.runs import Launch


def pin_program(services: Services, table: Table, model: str, options: RunOptions) -> Program:
    """The program of a new run, with its table and prompts as they are now."""
    snapshot = services.snapshots.take(table, small_model=resolve(table, model).is_small(services.models))
    return TableProgram(services, snapshot, model, options)


def program_of(services: Services, snapshot: Snapshot, launch: Launch) -> Program:
    return TableProgram(services, snapshot, launch.model, RunOptions.model_validate(launch.options), launch.batch)


async def load_program(services: Services, launch: Launch) -> Program:
    """The program that a stored run pinned."""
    return program_of(services, await services.snapshots.load(launch.snapshot), launch)


async def prepared_program(services: Services, launch: Launch) -> Program:
    """The run's program, ready to run. Raises `SetupError`, alike for all runs of one `setup_of`, if it cannot be."""
    program = await load_program(services, launch)
    if (workspace := launch.options.get("workspace")) and not os.path.isdir(workspace):  # noqa: ASYNC240, PTH112
        raise SetupError(f"The run's workspace {workspace} is not here.", code="missing_workspace")
    await program.prepare()
    return program
