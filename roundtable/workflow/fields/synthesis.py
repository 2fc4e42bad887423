"""The chair's step after a vote on fields. It explains the disputes, and changes no value."""

from roundtable.workflow.fields.evidence import Evidence
from roundtable.workflow.fields.result import summary
from roundtable.workflow.fields.standings import standings
from roundtable.workflow.state import SYNTHESIS, VALIDATION
from roundtable.workflow.synthesis import SynthesisExecutor, chair_labels
from roundtable.workflow.turns import Context, Turn


class FieldSynthesisExecutor(SynthesisExecutor):
    async def handle(self, task: str, ctx: Context) -> None:
        state = self.state
        standing = standings(state, self.adapter)[-1]
        if standing.disputed or state.note_keys:
            evidence = await Evidence.check(self.adapter, standing)
            seats = {f"Seat {label}": seat for label, seat in chair_labels(state).items()}
            turn = Turn(
                key=state.key(state.chair_agent_id),
                agent_id=state.chair_agent_id,
                stage=SYNTHESIS,
                round=state.round,
                task=task,
                prompt="fields_chair",
                facts={
                    "answer": summary(standing),
                    "disputes": evidence.disputes(seats),
                    "outweighs": any(one.counted.outweighs for one in standing.counts.values()),
                },
            )
            await self._ask_chair(turn)
        await self.go_to(ctx, VALIDATION)
