"""The seat round: the dispatched seats speak, together or in turn, and the stop rules say what follows."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from roundtable.domain.calibration import VERDICT
from roundtable.workflow.executor import Executor, Outcome, unless_paused
from roundtable.workflow.labels import anonymise
from roundtable.workflow.manager import take_answer
from roundtable.workflow.positions import counted_position, position_key, position_of_turn
from roundtable.workflow.state import BUDGET, MANAGER_DISPATCH, PEER_RANKING, POSITION, SEAT_ROUND, SYNTHESIS, Draft
from roundtable.workflow.turns import Context, LabelledDraft, PausedError, RecordedTurn, StepFailedError, Turn
from roundtable.workflow.vote import stop_reason
from roundtable.workflow.weighing.judging import asking_order, seats_wanted
from roundtable.workflow.weighing.subjects import RunVotes, Votes
from roundtable.workflow.weighing.verdict import opening_positions


class SeatRoundExecutor(Executor):
    async def handle(self, task: str, ctx: Context) -> None:
        state = self.state
        plan = state.dispatch_plan or {}
        before = state.drafts
        briefs = {seat["id"]: seat["brief"] for seat in plan["seats"]}
        for seat in briefs.keys() - state.thread_map.keys():
            state.thread_map[seat] = self.adapter.open_thread(seat)

        keys = {seat: draft.key for seat, draft in before.items()}
        if plan["execution_mode"] == "sequential":
            outcomes = await self._in_turn(task, briefs, keys)
        elif state.stop_when_sure and state.round == 1:
            outcomes = await self._until_sure(task, briefs)
        else:
            outcomes = await self._at_once(task, briefs, keys)
        state.spared = [seat for seat in dict.fromkeys([*state.spared, *briefs]) if seat not in outcomes]
        self._take_in(outcomes)
        if state.ends_early:
            await ctx.yield_output({"type": "seats.spared", "data": {"round": state.round, "seats": state.spared}})
        if at_cap := _stop_at_cap(outcomes):
            raise at_cap
        await self._go_on(ctx, before)

    async def _go_on(self, ctx: Context, before: Mapping[str, Draft]) -> None:
        state = self.state
        plan = state.dispatch_plan or {}
        state.stop_reason = stop_reason(state, before)
        state.ask_manager_anew()
        if state.stop_reason:
            await self._end_rounds(ctx)
        elif state.mode == "debate":
            await self.begin_round(ctx, plan)
        else:
            await self.go_to(ctx, MANAGER_DISPATCH)

    async def _end_rounds(self, ctx: Context) -> None:
        await self.go_to(ctx, PEER_RANKING if self.state.mode == "council" else SYNTHESIS)

    async def attempt(self, turn: Turn) -> Outcome | PausedError:
        """Make a seat's turn. If its draft has no position to count, ask the seat once for that."""
        draft = await super().attempt(turn)
        if isinstance(draft, RecordedTurn) and self._must_ask_for_position(turn.agent_id, draft):
            asked = await super().attempt(_position_turn(turn))
            if isinstance(asked, PausedError):
                return asked
        return draft

    def _must_ask_for_position(self, seat: str, draft: RecordedTurn) -> bool:
        state = self.state
        if not state.vote or state.workflow_version < 2:
            return False
        return position_of_turn(state, draft) is None and self.adapter.has_model(seat)

    async def _at_once(self, task: str, briefs: Mapping[str, str], keys: Mapping[str, str]) -> dict[str, Outcome]:
        turns = [self._turn(task, seat, brief, keys) for seat, brief in briefs.items()]
        return dict(zip(briefs, await self.attempt_together(turns), strict=True))

    async def _until_sure(self, task: str, briefs: Mapping[str, str]) -> dict[str, Outcome]:
        """Ask a few seats at a time. Only the earlier replies decide who is next, so a repeated step asks the same."""
        outcomes: dict[str, Outcome] = {}
        order = asking_order(self.adapter, briefs)
        while unasked := order[len(outcomes) :]:
            heard = [seat for seat in self.state.seat_agent_ids if isinstance(outcomes.get(seat), RecordedTurn)]
            wanted = seats_wanted(self.state, self.adapter, self._opening_votes(heard), unasked)
            if not (next_seats := unasked[: max(wanted, self.state.quorum - len(heard))]):
                break
            outcomes |= await self._at_once(task, {seat: briefs[seat] for seat in next_seats}, {})
        return {seat: outcomes[seat] for seat in briefs if seat in outcomes}

    def _opening_votes(self, seats: Collection[str]) -> RunVotes:
        positions = opening_positions(self.state, self.adapter, seats)
        return {VERDICT: Votes(positions, positions)}

    async def _in_turn(self, task: str, briefs: Mapping[str, str], keys: dict[str, str]) -> dict[str, Outcome]:
        outcomes = {}
        for seat, brief in briefs.items():
            (outcome,) = unless_paused([await self.attempt(self._turn(task, seat, brief, keys))])
            outcomes[seat] = outcome
            if isinstance(outcome, RecordedTurn):
                keys[seat] = outcome.key
            self._take_in_answers(f"{seat}/")
        return outcomes

    def _turn(self, task: str, seat: str, brief: str, keys: Mapping[str, str]) -> Turn:
        state = self.state
        return Turn(
            key=state.key(seat),
            agent_id=seat,
            stage=SEAT_ROUND,
            round=state.round,
            task=task,
            prompt="seat",
            facts={"brief": brief},
            own_draft=keys.get(seat),
            drafts=[LabelledDraft(label, keys[other]) for label, other in anonymise(state, seat, keys).items()],
            closing_lines=("ANSWER",),
        )

    def _take_in(self, outcomes: Mapping[str, Outcome]) -> None:
        state = self.state
        drafts = dict(state.drafts)
        for seat, outcome in outcomes.items():
            if isinstance(outcome, RecordedTurn):
                drafts[seat] = self._draft(seat, outcome)
            elif outcome.code != BUDGET or seat not in drafts:
                if state.workflow_version < 2:
                    drafts.pop(seat, None)
                state.warn(*outcome.warnings)
                state.absent[seat] = str(outcome)
        answered = sum(isinstance(outcome, RecordedTurn) for outcome in outcomes.values())
        at_cap = _stop_at_cap(outcomes)
        if not drafts or (answered < state.quorum and not at_cap and state.workflow_version >= 2):
            raise _too_few_answered(outcomes, answered, 1 if at_cap else state.quorum)
        self._take_in_answers("")
        # The table's order, since a tie goes to the seat listed first.
        state.drafts = {seat: drafts[seat] for seat in state.seat_agent_ids if seat in drafts}

    def _take_in_answers(self, below: str) -> None:
        """Put the questions that seats asked in this round before every later turn."""
        state = self.state
        closed = self.adapter.closed
        for key in sorted(closed.keys() - state.clarification_keys):
            if key.startswith(f"{state.key_prefix}r{state.round}/{below}"):
                take_answer(state, key, closed[key])

    def _draft(self, seat: str, recorded: RecordedTurn) -> Draft:
        state = self.state
        state.warn(*recorded.notes)
        state.assume(*recorded.assumptions)
        if reason := state.absent.pop(seat, None):
            state.warn(f"{seat} missed a round, and came back. {reason}")
        if recorded.cut_off:
            state.warn(f"A reply of {seat} was cut off at its token limit.")
        if asked := self.adapter.recall(position_key(recorded.key)):
            state.warn(*asked.notes)
        return Draft(key=recorded.key, position=counted_position(state, self.adapter.recall, recorded))


def _position_turn(draft: Turn) -> Turn:
    key = position_key(draft.key)
    return replace(draft, key=key, stage=POSITION, prompt="position", facts={}, own_draft=draft.key, drafts=())


def _stop_at_cap(outcomes: Mapping[str, Outcome]) -> StepFailedError | None:
    """The failure of the first turn that a cap kept from being made."""
    return next((one for one in outcomes.values() if isinstance(one, StepFailedError) and one.code == BUDGET), None)


def _too_few_answered(outcomes: Mapping[str, Outcome], answered: int, quorum: int) -> StepFailedError:
    failures = {seat: failure for seat, failure in outcomes.items() if isinstance(failure, StepFailedError)}
    seats_by_cause: dict[str, list[str]] = {}
    for seat, failure in failures.items():
        seats_by_cause.setdefault(failure.message, []).append(seat)
    causes = " ".join(f"[{', '.join(seats)}] {cause}" for cause, seats in seats_by_cause.items())
    codes = {failure.code for failure in failures.values()}
    keys = [key for failure in failures.values() for key in failure.keys]
    code = codes.pop() if len(codes) == 1 else "model_error"
    passing = any(f.passing for f in failures.values())
    if quorum > 1:
        message = f"Only {answered} of {len(outcomes)} seats answered, and the quorum is {quorum}. {causes}"
        return StepFailedError("no_quorum", message, keys, passing=passing)
    return StepFailedError(code, f"No seat answered. {causes}", keys, passing=passing)
