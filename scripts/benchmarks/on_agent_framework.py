"""The workload on Microsoft Agent Framework, with its file checkpoints, which it does not sync to disk.

Each run builds its own workflow, since an instance holds one run's state and takes one run at a time.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Never

from agent_framework import Executor, FileCheckpointStorage, WorkflowBuilder, WorkflowContext, handler
from workload import SEATS, InstantModel, Launch, measure


class Manager(Executor):
    """It takes the task, and each round's replies."""

    def __init__(self, model: InstantModel, rounds: int) -> None:
        super().__init__("manager")
        self._model, self._rounds = model, rounds

    @handler
    async def begin(self, task: str, ctx: WorkflowContext[int]) -> None:
        await self._go_on([], ctx)

    @handler
    async def collect(self, replies: list[str], ctx: WorkflowContext[int]) -> None:
        await self._go_on([*ctx.get_state("replies"), *replies], ctx)

    async def _go_on(self, replies: list[str], ctx: WorkflowContext[int]) -> None:
        done = len(replies) // (1 + len(SEATS))
        if done < self._rounds:
            replies.append(await self._model.ask("manager", replies))
        ctx.set_state("replies", replies)
        await ctx.send_message(self._rounds - done)


class Seat(Executor):
    def __init__(self, model: InstantModel, name: str) -> None:
        super().__init__(name)
        self._model = model

    @handler
    async def speak(self, rounds_left: int, ctx: WorkflowContext[str]) -> None:
        await ctx.send_message(await self._model.ask(self.id, ctx.get_state("replies")))


class Chair(Executor):
    def __init__(self, model: InstantModel) -> None:
        super().__init__("chair")
        self._model = model

    @handler
    async def conclude(self, rounds_left: int, ctx: WorkflowContext[Never, str]) -> None:
        await ctx.yield_output(await self._model.ask("chair", ctx.get_state("replies")))


@asynccontextmanager
async def side(db: Path, rounds: int, model: InstantModel, setting: str | None) -> AsyncIterator[Launch]:
    storage = FileCheckpointStorage(db)

    async def launch(task: str) -> None:
        manager, seats, chair = Manager(model, rounds), [Seat(model, seat) for seat in SEATS], Chair(model)
        builder = WorkflowBuilder(
            2 * rounds + 10, "panel", start_executor=manager, checkpoint_storage=storage, output_from=[chair]
        )
        builder.add_multi_selection_edge_group(
            manager, [*seats, chair], lambda left, _: list(SEATS) if left else ["chair"]
        )
        await builder.add_fan_in_edges(seats, manager).build().run(task)

    yield launch


if __name__ == "__main__":
    measure(side)
