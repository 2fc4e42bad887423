"""A council's second step: each seat ranks the others' drafts, without knowing whose they are."""

from collections import defaultdict
from statistics import fmean

from roundtable.workflow.executor import Executor
from roundtable.workflow.labels import anonymise
from roundtable.workflow.reading.ballots import read_ballot
from roundtable.workflow.state import PEER_RANKING, SYNTHESIS, RoundtableState
from roundtable.workflow.turns import Context, LabelledDraft, RecordedTurn, Turn


class PeerRankingExecutor(Executor):
    async def handle(self, task: str, ctx: Context) -> None:
        if views := rankers(self.state):
            await self._rank(task, views)
        await self.go_to(ctx, SYNTHESIS)

    async def _rank(self, task: str, views: dict[str, dict[str, str]]) -> None:
        state = self.state
        outcomes = await self.attempt_together([self._turn(task, *view) for view in views.items()])
        places: defaultdict[str, list[float]] = defaultdict(list)
        for (seat, labels), outcome in zip(views.items(), outcomes, strict=True):
            if not isinstance(outcome, RecordedTurn):
                state.warn(f"{seat} did not rank the drafts. {outcome}")
                continue
            state.warn(*outcome.notes)
            if not (ballot := read_ballot(outcome.prose.answer or "", labels)):
                state.warn(f"The ranking of {seat} could not be read.")
                continue
            for other in labels.values():
                # Drafts left off a ballot share its remaining places.
                places[other].append(ballot.index(other) if other in ballot else (len(ballot) + len(labels) - 1) / 2)
        if places:
            middle = [(len(state.drafts) - 2) / 2]
            state.ranking = sorted(state.drafts, key=lambda seat: fmean(places.get(seat, middle)))

    def _turn(self, task: str, seat: str, labels: dict[str, str]) -> Turn:
        state = self.state
        return Turn(
            key=ranking_key(state, seat),
            agent_id=seat,
            stage=PEER_RANKING,
            round=state.round,
            task=task,
            prompt="ranking",
            drafts=[LabelledDraft(label, state.drafts[other].key) for label, other in labels.items()],
            closing_lines=("ANSWER",),
        )


def rankers(state: RoundtableState) -> dict[str, dict[str, str]]:
    """The seats that rank, each with the labels under which it sees the others."""
    # With two drafts each seat would rank a list of one, which says nothing.
    if state.mode != "council" or len(state.drafts) <= 2:
        return {}
    return {seat: anonymise(state, seat, state.drafts) for seat in state.drafts}


def ranking_key(state: RoundtableState, seat: str) -> str:
    return state.key(seat, "rank")
