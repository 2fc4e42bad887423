"""Which executor does which stage, and where a run goes on after a pause."""

from collections.abc import Mapping

from roundtable.workflow import state as stages
from roundtable.workflow.executor import Executor
from roundtable.workflow.manager import ManagerDispatchExecutor, question_key, take_in
from roundtable.workflow.ranking import PeerRankingExecutor
from roundtable.workflow.seats import SeatRoundExecutor
from roundtable.workflow.state import RoundtableState
from roundtable.workflow.synthesis import SynthesisExecutor
from roundtable.workflow.turns import Clarification
from roundtable.workflow.validation import ValidationExecutor

EXECUTORS: Mapping[str, type[Executor]] = {
    stages.MANAGER_DISPATCH: ManagerDispatchExecutor,
    stages.SEAT_ROUND: SeatRoundExecutor,
    stages.PEER_RANKING: PeerRankingExecutor,
    stages.SYNTHESIS: SynthesisExecutor,
    stages.VALIDATION: ValidationExecutor,
}


def wake(state: RoundtableState, closed: Mapping[str, Clarification]) -> None:
    """Take in the answer that a waiting state was parked for. Without one, the manager repeats its question."""
    if state.stage != stages.WAITING_INPUT:
        return
    state.status, state.stage = "running", stages.MANAGER_DISPATCH
    if (key := question_key(state)) in closed:
        take_in(state, key, closed[key])
        state.ask_manager_anew()
