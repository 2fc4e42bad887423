"""Taking one step: its executor, and what a pause, an interjection or a spent budget does to the way on."""

from collections.abc import Callable, Mapping
from typing import Any

from roundtable.workflow import state as stages
from roundtable.workflow.code_task import CodeTaskExecutor
from roundtable.workflow.executor import Executor
from roundtable.workflow.fields.rounds import FieldRoundExecutor
from roundtable.workflow.fields.synthesis import FieldSynthesisExecutor
from roundtable.workflow.manager import ManagerDispatchExecutor, holds_question, question_key, take_answer
from roundtable.workflow.ranking import PeerRankingExecutor
from roundtable.workflow.seats import SeatRoundExecutor
from roundtable.workflow.state import RoundtableState
from roundtable.workflow.synthesis import SynthesisExecutor
from roundtable.workflow.turns import Adapter, Clarification, Context, PausedError, PostponedError, StepFailedError
from roundtable.workflow.validation import ValidationExecutor
from roundtable.workflow.weighing.verdict import deciding_count

EXECUTORS: Mapping[str, type[Executor]] = {
    stages.MANAGER_DISPATCH: ManagerDispatchExecutor,
    stages.SEAT_ROUND: SeatRoundExecutor,
    stages.PEER_RANKING: PeerRankingExecutor,
    stages.SYNTHESIS: SynthesisExecutor,
    stages.CODE_TASK: CodeTaskExecutor,
    stages.VALIDATION: ValidationExecutor,
}
_FOR_FIELDS: Mapping[str, type[Executor]] = {
    **EXECUTORS,
    stages.SEAT_ROUND: FieldRoundExecutor,
    stages.SYNTHESIS: FieldSynthesisExecutor,
}


class StepOutput:
    """The executors' `Context`. It keeps the last message, and passes on each event's type, agent and data."""

    def __init__(self, on_event: Callable[[str, str | None, dict[str, Any]], None]) -> None:
        self.message: dict[str, Any] = {}
        self._on_event = on_event

    async def send_message(self, message: dict[str, Any]) -> None:
        self.message = message

    async def yield_output(self, output: dict[str, Any]) -> None:
        self._on_event(output["type"], output.get("agent_id"), output["data"])


async def take_step(adapter: Adapter, state: RoundtableState, ctx: Context) -> None:
    executors = _FOR_FIELDS if state.vote == "fields" else EXECUTORS
    executor = executors[state.stage](adapter, state)
    try:
        await executor.handle(state.task_text, ctx)
    except PostponedError:
        raise
    except PausedError as paused:
        # After the answers this step runs again, and finds what it had finished on record.
        await executor.wait(ctx, paused.questions)
        return
    except StepFailedError as failure:
        if failure.code != stages.BUDGET or not state.drafts or state.stage == stages.VALIDATION:
            raise
        _answer_with_a_draft(state, adapter)
    state.step += 1
    # A fork, or a table that takes its steps again, comes by questions that have their answers.
    if state.stage == stages.WAITING_INPUT and _is_answered(state, adapter.closed):
        wake(state, adapter.closed)


def wake(state: RoundtableState, closed: Mapping[str, Clarification]) -> None:
    """Set a waiting state going. If the manager's question has no answer, the manager repeats it."""
    if state.stage != stages.WAITING_INPUT:
        return
    state.status = "running"
    state.stage = state.paused_stage
    if _is_answered(state, closed):
        take_answer(state, question_key(state), closed[question_key(state)])
        state.ask_manager_anew()


def take_interjection(state: RoundtableState, key: str) -> None:
    """Put a person's words before every later turn. While rounds are left, the manager may reopen a finished debate."""
    state.note_keys.append(key)
    if state.stage == stages.SYNTHESIS and state.mode == "structured" and state.round < state.max_rounds:
        decided = stages.MANAGER_DISPATCH in state.completed_steps
        if not decided:
            state.stage = stages.MANAGER_DISPATCH
            state.stop_reason = None


def _is_answered(state: RoundtableState, closed: Mapping[str, Clarification]) -> bool:
    answer = closed.get(question_key(state)) if holds_question(state) else None
    return answer is not None and answer.question == (state.dispatch_plan or {}).get("clarification_prompt")


def _answer_with_a_draft(state: RoundtableState, adapter: Adapter) -> None:
    """With nothing left to pay a chair, the draft of a seat behind the verdict is the answer."""
    state.stage = stages.VALIDATION
    state.stop_reason = "budget"
    if state.has_field_votes:
        state.warn("The cap was reached before the panel had finished, so the fields are counted as they stood.")
        return
    seat = next(iter(deciding_count(state, adapter).backers or state.drafts))
    state.answer_key = state.drafts[seat].key
    state.warn(f"The cap was reached before the panel had finished, so the answer is the draft of {seat}.")
