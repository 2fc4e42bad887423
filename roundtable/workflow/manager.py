"""The manager's step: ask the person, answer alone, seat a round, or finish."""

from collections.abc import Container
from dataclasses import replace
from typing import Any

from roundtable.domain.text import excerpt
from roundtable.workflow.decision import (
    GENERAL_QUESTION,
    Decision,
    decision_schema,
    match_seat,
    read_decision,
)
from roundtable.workflow.executor import Executor
from roundtable.workflow.state import (
    CODE_TASK,
    MANAGER_DISPATCH,
    SYNTHESIS,
    VALIDATION,
    RoundtableState,
)
from roundtable.workflow.turns import Clarification, Context, LabelledDraft, Repair, Turn


class ManagerDispatchExecutor(Executor):
    """Decides what happens next. On a state that already holds a question, it repeats it and calls nothing."""

    async def handle(self, task: str, ctx: Context) -> None:
        state = self.state
        if holds_question(state):
            await self._wait(ctx, replayed=True)
            return
        decision, key = await self._decide(task)
        decision = await self._within_the_rules(decision, ctx)
        state.intent_type = decision.kind
        state.dispatch_plan = plan = self._plan(decision)
        state.mark_completed(MANAGER_DISPATCH)
        route = {"route": decision.kind, "reason": decision.reason, "source": decision.source}
        await ctx.yield_output({"type": "intent.routed", "agent_id": state.manager_agent_id, "data": route})
        if decision.kind == "clarification":
            await self._wait(ctx, replayed=False)
            return
        state.assume(decision.assumption)
        if decision.kind == "direct":
            state.stop_reason = "direct"
            state.answer_key = key
            await self.go_to(ctx, VALIDATION, decision="direct")
        elif decision.kind == "code":
            await self.go_to(ctx, CODE_TASK, decision="code")
        elif decision.kind == "finish":
            state.stop_reason = "finished"
            await self.go_to(ctx, SYNTHESIS, decision="finish")
        else:
            if state.follows_direct and not state.round:
                data = {"from_run_id": state.follows_direct, "reason": decision.reason, "source": decision.source}
                await ctx.yield_output({"type": "session.escalated", "data": data})
            await self.begin_round(ctx, plan)

    async def _decide(self, task: str) -> tuple[Decision, str | None]:
        """The decision, and the key of the reply that holds it."""
        state = self.state
        if state.kind == "code" and state.has_code_program:
            return Decision("code", "The table has a program for code tasks.", source="caller"), None
        if state.round == 0 and state.force_panel:
            return Decision("dispatch", "The caller asked for the full panel.", source="caller"), None
        if state.round == 0 and not state.dispatch_contract_enabled:
            return Decision("dispatch", "Routing is off.", source="table"), None
        turn = self._turn(task)
        recorded = await self.require_turn(turn)
        decision = read_decision(recorded.text, cut_off=recorded.cut_off)
        if decision is None and state.schema_repair_enabled:
            problem = "It was cut off." if recorded.cut_off else "It is no JSON object with a valid `decision`."
            key = state.key(state.manager_agent_id, len(state.clarification_keys), "repair")
            recorded = await self.require_turn(replace(turn, key=key, repair=Repair(recorded.key, [problem])))
            decision = read_decision(recorded.text, cut_off=recorded.cut_off)
        if decision is None:
            state.warn("The manager's reply could not be read, so every seat was asked.")
            return Decision("dispatch", "The manager's reply could not be read.", source="fallback"), None
        return decision, recorded.key

    def _turn(self, task: str) -> Turn:
        state = self.state
        if state.round:
            kinds = ["dispatch", "finish"]
        else:
            kinds = ["dispatch"] if state.has_material or state.vote == "fields" else ["direct", "dispatch"]
        if self._may_ask():
            kinds.insert(0, "clarification")
        return Turn(
            key=state.key(state.manager_agent_id, len(state.clarification_keys)),
            agent_id=state.manager_agent_id,
            stage=MANAGER_DISPATCH,
            round=state.round,
            task=task,
            prompt="manager",
            facts={"decisions": kinds, "absent": list(state.absent)},
            drafts=[LabelledDraft(seat, draft.key) for seat, draft in state.drafts.items()],
            schema=decision_schema(kinds, state.seat_agent_ids),
        )

    def _may_ask(self) -> bool:
        return len(self.state.clarification_keys) < self.state.max_clarifications

    async def _within_the_rules(self, decision: Decision, ctx: Context) -> Decision:
        """What happens in place of a decision that is not open to the manager now."""
        state = self.state
        everyone = Decision("dispatch", decision.reason, source="rule", assumption=decision.assumption)
        if decision.kind == "clarification" and not self._may_ask():
            if state.max_clarifications:
                state.warn("The manager reached its limit of questions, and went on with an assumption.")
            return replace(everyone, assumption=assumption_for(decision.question, decision.assumption))
        if decision.kind == "direct" and state.round:
            return replace(decision, kind="finish", source="rule")
        if decision.kind == "direct" and (reason := self._why_not_direct(decision)):
            await ctx.yield_output({"type": "direct.skipped", "data": {"reason": reason}})
            return everyone
        if decision.kind == "finish" and not state.round:
            return everyone
        return decision

    def _why_not_direct(self, decision: Decision) -> str | None:
        if self.state.kind == "code":
            return "code_task"
        if self.state.expects_files:
            return "expected_files"
        if self.state.has_material:
            return "material"
        if self.state.vote == "fields":
            return "fields"
        return None if decision.answer else "no_text"

    def _plan(self, decision: Decision) -> dict[str, Any]:
        plan: dict[str, Any] = {
            "execution_mode": "manager_only",
            "convergence_path": [decision.kind],
            "reason": decision.reason,
            "source": decision.source,
            "clarification_prompt": None,
        }
        if decision.kind == "clarification":
            plan["clarification_prompt"] = decision.question or GENERAL_QUESTION
            plan["missing_fields"] = list(decision.missing_fields)
            plan["options"] = list(decision.options)
            plan["assumption"] = decision.assumption or None
        elif decision.kind == "dispatch":
            in_turn = self.state.writes_files or (decision.sequential and self.state.mode == "structured")
            plan["execution_mode"] = "sequential" if in_turn else "parallel"
            plan["seats"] = [{"id": seat, "brief": brief} for seat, brief in self._briefs(decision).items()]
        return plan

    def _briefs(self, decision: Decision) -> dict[str, str]:
        state = self.state
        briefs: dict[str, str] = {}
        for name, brief in decision.seats:
            if seat := match_seat(name, state.seat_agent_ids):
                briefs.setdefault(seat, brief)
            else:
                state.warn(f"The manager named '{excerpt(name, 64)}', which is not one of the seats.")
        if briefs and state.mode == "structured" and state.vote != "fields":
            spare = [seat for seat in state.seat_agent_ids if seat not in briefs]
            return briefs | dict.fromkeys(spare[: max(0, state.quorum - len(briefs))], "")
        return {seat: briefs.get(seat, "") for seat in state.seat_agent_ids}

    async def _wait(self, ctx: Context, *, replayed: bool) -> None:
        state = self.state
        state.dispatch_plan = plan = dict(state.dispatch_plan or {})
        if not str(plan.get("clarification_prompt") or "").strip():
            plan["clarification_prompt"] = GENERAL_QUESTION
            plan["reason"] = "checkpoint_clarification_prompt_missing"
        state.stage = MANAGER_DISPATCH
        state.selected_seat_agent_ids = []
        question = {
            "key": question_key(state),
            "agent_id": state.manager_agent_id,
            "question": plan["clarification_prompt"],
            "missing_fields": plan.get("missing_fields") or [],
            "options": plan.get("options") or [],
            "assumption": plan.get("assumption"),
        }
        await self.wait(
            ctx,
            [question],
            decision="clarification",
            replayed=replayed,
            reason=plan.get("reason"),
            clarification_prompt=plan["clarification_prompt"],
        )


def holds_question(state: RoundtableState) -> bool:
    path = (state.dispatch_plan or {}).get("convergence_path")
    return MANAGER_DISPATCH in state.completed_steps and path == ["clarification"]


def is_undecided(state: RoundtableState, recorded: Container[str]) -> bool:
    """Whether the manager is next, and has yet to reply."""
    key = state.key(state.manager_agent_id, len(state.clarification_keys))
    return state.stage == MANAGER_DISPATCH and key not in recorded


def question_key(state: RoundtableState) -> str:
    return f"{state.key_prefix}question/{len(state.clarification_keys) + 1}"


def take_answer(state: RoundtableState, key: str, clarification: Clarification) -> None:
    """Put a closed question before every later turn."""
    state.clarification_keys.append(key)
    if clarification.answer is None:
        state.assume(assumption_for(clarification.question, clarification.assumption))


def assumption_for(question: str, assumption: str | None) -> str:
    return assumption or f"Went on without an answer to: {question or GENERAL_QUESTION}"
