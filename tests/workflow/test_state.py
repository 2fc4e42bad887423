import json

import pytest

from roundtable.runtime.table import program
from roundtable.workflow import ManagerDispatchExecutor, RoundtableState
from roundtable.workflow.decision import GENERAL_QUESTION
from roundtable.workflow.turns import RecordedTurn
from tests.support.panel import ASK, DISPATCH, Panel, refused, says, table

TASK = "预算是多少？ ما هي الميزانية؟ 🎉"


class Context:
    def __init__(self):
        self.messages, self.outputs = [], []

    async def send_message(self, message):
        self.messages.append(message)

    async def yield_output(self, output):
        self.outputs.append(output)


class Untouchable:
    def __getattr__(self, name):
        raise AssertionError(f"The adapter's {name} was used.")


def restored(state):
    return RoundtableState.from_dict(json.loads(json.dumps(state.to_dict())))


def new_state(**fields):
    return RoundtableState(
        session_id="s",
        run_id="r",
        task_text=TASK,
        mode="structured",
        model_name=None,
        reasoning_effort=None,
        max_rounds=8,
        write_policy="confirm_high_risk",
        manager_agent_id="manager",
        seat_agent_ids=["ann", "bob"],
        thread_map={},
        capability_snapshot=None,
        seat_timeout_seconds=60,
        schema_repair_enabled=True,
        dispatch_contract_enabled=True,
        **fields,
    )


def asked(**plan):
    plan = {"execution_mode": "manager_only", "convergence_path": ["clarification"], "reason": "why", **plan}
    state = new_state(intent_type="clarification", dispatch_plan=plan)
    state.mark_completed("manager_dispatch")
    return restored(state)


async def test_state_survives_json_at_every_step(open_rt, monkeypatch):
    seen, checkpoint_of = [], program.checkpoint_of

    def spy(state):
        seen.append((state.stage, restored(state) == state))
        return checkpoint_of(state)

    monkeypatch.setattr(program, "checkpoint_of", spy)
    rt = await open_rt(Panel(manager=[ASK | {"question": TASK}, DISPATCH], ann=says(TASK)))
    run = await rt.run(table(mode="council"), TASK)
    await rt.answer(run.pauses[0].id, TASK)
    await rt.wait(run.id)
    stages = ["waiting_input", "seat_round", "peer_ranking", "synthesis", "validation", "done"]
    assert seen == [(stage, True) for stage in stages]


async def test_a_restored_question_is_replayed_without_the_adapter():
    state, ctx = asked(clarification_prompt=TASK), Context()
    await ManagerDispatchExecutor(Untouchable(), state).handle(TASK, ctx)
    (message,) = ctx.messages
    assert (message["decision"], message["replayed"], ctx.outputs) == ("clarification", True, [])
    assert (state.status, state.stage) == ("waiting_input", "waiting_input")
    assert (state.dispatch_plan["clarification_prompt"], state.dispatch_plan["reason"]) == (TASK, "why")
    assert (state.selected_seat_agent_ids, state.thread_map) == ([], {})


@pytest.mark.parametrize("plan", [{}, {"clarification_prompt": None}, {"clarification_prompt": " "}])
async def test_a_lost_question_is_replaced_by_a_general_one(plan):
    state, ctx = asked(**plan), Context()
    await ManagerDispatchExecutor(Untouchable(), state).handle(TASK, ctx)
    assert state.dispatch_plan["clarification_prompt"] == GENERAL_QUESTION
    assert state.dispatch_plan["reason"] == ctx.messages[0]["reason"] == "checkpoint_clarification_prompt_missing"


async def test_the_manager_needs_only_run_seat_turn_of_an_adapter():
    class Adapter(Untouchable):
        async def run_seat_turn(self, turn):
            return RecordedTurn(turn.key, '{"decision": "dispatch", "seats": ["bob"]}')

    state, ctx = new_state(), Context()
    await ManagerDispatchExecutor(Adapter(), state).handle(TASK, ctx)
    assert (state.selected_seat_agent_ids, state.dispatch_plan["execution_mode"]) == (["bob"], "parallel")
    assert ctx.messages == [{"next": "seat_round", "decision": "dispatch"}]


def test_an_unknown_version_is_refused():
    with refused("unsupported_version"):
        RoundtableState.from_dict(new_state().to_dict() | {"workflow_version": 99})
