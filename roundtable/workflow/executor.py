"""What all executors share."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from roundtable.workflow.state import SEAT_ROUND, WAITING_INPUT, RoundtableState
from roundtable.workflow.turns import (
    Adapter,
    Context,
    PausedError,
    PostponedError,
    RecordedTurn,
    StepFailedError,
    Turn,
    together,
)

Outcome = RecordedTurn | StepFailedError


class Executor(ABC):
    """Does one step: reads and updates the state, then sends one message that says what comes next.

    After a crash the step runs again from its checkpoint, and finds its finished turns recorded.
    """

    def __init__(self, adapter: Adapter, state: RoundtableState) -> None:
        self.adapter = adapter
        self.state = state

    @abstractmethod
    async def handle(self, task: str, ctx: Context) -> None: ...

    async def require_turn(self, turn: Turn) -> RecordedTurn:
        """A turn that the step cannot do without."""
        recorded = await self.adapter.run_seat_turn(turn)
        self.state.warn(*recorded.notes)
        return recorded

    async def attempt(self, turn: Turn) -> Outcome | PausedError:
        try:
            return await self.adapter.run_seat_turn(turn)
        except (StepFailedError, PausedError) as stop:
            return stop

    async def attempt_together(self, turns: Sequence[Turn]) -> list[Outcome]:
        return unless_paused(await together([self.attempt(turn) for turn in turns]))

    async def begin_round(self, ctx: Context, plan: dict[str, Any]) -> None:
        state = self.state
        state.round += 1
        state.dispatch_plan = plan
        state.selected_seat_agent_ids = seats = [seat["id"] for seat in plan["seats"]]
        data = {"round": state.round, "seats": seats, "execution_mode": plan["execution_mode"]}
        await ctx.yield_output({"type": "round.started", "data": data})
        await self.go_to(ctx, SEAT_ROUND, decision="dispatch")

    async def report_invalid(self, ctx: Context, failure: StepFailedError) -> None:
        await ctx.yield_output({"type": "validation.failed", "data": {"reason": failure.message}})

    async def wait(self, ctx: Context, questions: Sequence[dict[str, Any]], **message: Any) -> None:
        self.state.status = WAITING_INPUT
        self.state.paused_stage = self.state.stage
        await self.go_to(ctx, WAITING_INPUT, questions=questions, **message)

    async def go_to(self, ctx: Context, stage: str, **message: Any) -> None:
        self.state.stage = stage
        await ctx.send_message({"next": stage, **message})


def unless_paused(outcomes: Sequence[Outcome | PausedError]) -> list[Outcome]:
    """The outcomes, if every turn has one. Pauses open together, once the other seats have finished."""
    if asked := [question for stop in outcomes if isinstance(stop, PausedError) for question in stop.questions]:
        raise PausedError(asked)
    if postponed := [stop for stop in outcomes if isinstance(stop, PostponedError)]:
        raise max(postponed, key=lambda stop: math.inf if stop.retry_after is None else stop.retry_after)
    return [outcome for outcome in outcomes if not isinstance(outcome, PausedError)]
