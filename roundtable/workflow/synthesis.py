"""The chair's step: one answer from the seats' drafts."""

from roundtable.workflow.executor import Executor
from roundtable.workflow.labels import anonymise
from roundtable.workflow.ranking import rankers, ranking_key
from roundtable.workflow.state import SYNTHESIS, VALIDATION, RoundtableState
from roundtable.workflow.turns import Context, LabelledCritique, LabelledDraft, Turn
from roundtable.workflow.vote import Count
from roundtable.workflow.weighing.verdict import deciding_count


class SynthesisExecutor(Executor):
    async def handle(self, task: str, ctx: Context) -> None:
        state = self.state
        counted = deciding_count(state, self.adapter)
        if state.vote and state.mode == "structured" and counted.unanimous and not state.note_keys:
            # The chair would have nothing to weigh.
            state.answer_key = state.drafts[counted.backers[0]].key
        else:
            await self._ask_chair(self._turn(task, counted))
        await self.go_to(ctx, VALIDATION)

    async def _ask_chair(self, turn: Turn) -> None:
        recorded = await self.require_turn(turn)
        if recorded.cut_off:
            self.state.warn("The answer was cut off at the chair's token limit.")
        self.state.answer_key = recorded.key

    def _turn(self, task: str, counted: Count) -> Turn:
        state = self.state
        labels = chair_labels(state)
        label_of = {seat: label for label, seat in labels.items()}
        return Turn(
            key=state.key(state.chair_agent_id),
            agent_id=state.chair_agent_id,
            stage=SYNTHESIS,
            round=state.round,
            task=task,
            prompt="chair",
            facts={
                "verdict": counted.verdict if state.vote else None,
                "backers": len(counted.backers),
                "voters": counted.voters,
                "outweighs": counted.outweighs,
                "ranking": [label_of[seat] for seat in state.ranking],
            },
            drafts=[LabelledDraft(label, state.drafts[seat].key) for label, seat in labels.items()],
            critiques=self._critiques(label_of) if state.workflow_version >= 2 else (),
            closing_lines=("ANSWER",) if state.vote else ("ANSWER", "DISSENT"),
        )

    def _critiques(self, label_of: dict[str, str]) -> list[LabelledCritique]:
        """A council's rankings. Their labels are explained and not rewritten, since "B" may also be a plan B."""
        views = rankers(self.state)
        return [
            LabelledCritique({label: label_of[other] for label, other in views[seat].items()}, recorded.key)
            for seat in label_of
            if seat in views and (recorded := self.adapter.recall(ranking_key(self.state, seat)))
        ]


def chair_labels(state: RoundtableState) -> dict[str, str]:
    return anonymise(state, state.chair_agent_id, state.drafts)
