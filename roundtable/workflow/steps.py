"""Which executor does which stage, and where a run goes on after a pause."""

from collections.abc import Mapping

from roundtable.workflow import state as stages
from roundtable.workflow.code_task import CodeTaskExecutor
from roundtable.workflow.executor import Executor
from roundtable.workflow.manager import ManagerDispatchExecutor, holds_question, question_key, take_in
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
    stages.CODE_TASK: CodeTaskExecutor,
    stages.VALIDATION: ValidationExecutor,
}


def stage_after_pause(state: RoundtableState) -> str:
    """The step that paused, which runs again."""
    if holds_question(state):
        return stages.MANAGER_DISPATCH
    return stages.CODE_TASK if state.intent_type == "code" else stages.SEAT_ROUND


def wake(state: RoundtableState, closed: Mapping[str, Clarification]) -> None:
    """Set a waiting state going. If the manager's question has no answer, the manager repeats it."""
    if state.stage != stages.WAITING_INPUT:
        return
    state.status, state.stage = "running", stage_after_pause(state)
    if holds_question(state) and (key := question_key(state)) in closed:
        take_in(state, key, closed[key])
        state.ask_manager_anew()
