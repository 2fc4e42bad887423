"""The step that hands a code task to an outside program, in place of the seats."""

from roundtable.workflow.executor import Executor
from roundtable.workflow.state import CODE_TASK, VALIDATION
from roundtable.workflow.turns import Context, Turn

AGENT_ID = "code"


class CodeTaskExecutor(Executor):
    async def handle(self, task: str, ctx: Context) -> None:
        state = self.state
        turn = Turn(key=state.key(AGENT_ID), agent_id=AGENT_ID, stage=CODE_TASK, round=0, task=task, prompt="")
        recorded = await self.require_turn(turn)
        state.stop_reason = "finished"
        state.answer_key = recorded.key
        await self.go_to(ctx, VALIDATION)
