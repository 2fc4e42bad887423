"""Which program a run executes. A new kind of program is chosen here, and nowhere else."""

import os
from pathlib import Path

from roundtable.domain.errors import InvalidInputError, InvalidTableError, SetupError, closest, how_to_give
from roundtable.domain.flow import Definition, Flow
from roundtable.runtime.execution.program import Program
from roundtable.runtime.flow.program import FlowProgram
from roundtable.runtime.flow_registry import FlowRegistry
from roundtable.runtime.requests import Launchable, RunOptions, table_of
from roundtable.runtime.services import Services
from roundtable.runtime.snapshots import AnySnapshot, FlowSnapshot
from roundtable.runtime.table.program import TableProgram
from roundtable.runtime.table.resolve import resolve
from roundtable_store.runs import Launch


def definition_of(flows: FlowRegistry, source: Launchable) -> Definition:
    """The table or the flow that a caller means. A flow's name comes before a file's, and gives its newest version."""
    if isinstance(source, Flow):
        flows.add(source)
        return source
    if callable(source):
        raise InvalidInputError("To run a function, make it a flow with @roundtable.flow.")
    if isinstance(source, str) and (flow := flows.newest(source)):
        return flow
    try:
        return table_of(source)
    except InvalidTableError as error:
        if not isinstance(source, str) or Path(source).suffix or os.path.exists(source):  # noqa: PTH110
            raise
        close = closest(source, (flow.name for flow in flows.given))
        advice = f"There is a flow '{close}'." if close else how_to_give("flows")
        raise InvalidTableError(f"{error.message} {advice}") from None


def pin_program(services: Services, table: Definition, model: str, options: RunOptions) -> Program:
    """The program of a new run, with its table and prompts, or its flow's rules, as they are now."""
    if isinstance(table, Flow):
        return FlowProgram(services, services.snapshots.take_flow(table), options)
    snapshot = services.snapshots.take(table, small_model=resolve(table, model).is_small(services.models))
    return TableProgram(services, snapshot, model, options)


def program_of(services: Services, snapshot: AnySnapshot, launch: Launch) -> Program:
    options = RunOptions.model_validate(launch.options)
    if isinstance(snapshot, FlowSnapshot):
        return FlowProgram(services, snapshot, options)
    return TableProgram(services, snapshot, launch.model, options, launch.batch)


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
