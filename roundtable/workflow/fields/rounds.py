"""A round of a vote on fields: all of them blind at first, and then only those in dispute."""

import json
from collections.abc import Collection, Mapping
from dataclasses import replace

from roundtable.domain.runs import StopReason
from roundtable.workflow.executor import Executor, Outcome
from roundtable.workflow.fields.evidence import Evidence
from roundtable.workflow.fields.replies import read_reply
from roundtable.workflow.fields.result import checked_data, missing_values
from roundtable.workflow.fields.schema import queries, reply_schema, wanted_schema
from roundtable.workflow.fields.standings import Standing, repair_key, standings
from roundtable.workflow.labels import anonymise
from roundtable.workflow.seats import SeatRoundExecutor
from roundtable.workflow.state import POSITION, SEAT_ROUND, Draft
from roundtable.workflow.turns import FIELDS, Context, PausedError, RecordedTurn, Repair, StepFailedError, Turn
from roundtable.workflow.weighing.subjects import RunVotes, Votes


class FieldRoundExecutor(SeatRoundExecutor):
    _before: Standing
    _evidence: Evidence

    async def handle(self, task: str, ctx: Context) -> None:
        self._before = standings(self.state, self.adapter, self.state.round - 1)[-1]
        self._evidence = await Evidence.check(self.adapter, self._before)
        await super().handle(task, ctx)

    async def attempt(self, turn: Turn) -> Outcome | PausedError:
        """Make a seat's turn. If a field of its reply cannot be counted, send the reply back once."""
        state = self.state
        draft = await Executor.attempt(self, turn)
        if not (
            isinstance(draft, RecordedTurn) and state.schema_repair_enabled and self.adapter.has_model(turn.agent_id)
        ):
            return draft
        if problems := read_reply(self._before.whole, self._before.open_fields, draft).problems:
            key = repair_key(state, turn.agent_id, turn.round)
            again = await Executor.attempt(
                self, replace(turn, key=key, stage=POSITION, repair=Repair(draft.key, problems))
            )
            if isinstance(again, PausedError):
                return again
        return draft

    def _turn(self, task: str, seat: str, brief: str, keys: Mapping[str, str]) -> Turn:
        state = self.state
        before = self._before
        names = before.open_fields
        readers = {
            "You": seat,
            **{f"Seat {label}": other for label, other in anonymise(state, seat, before.claims).items()},
        }
        return Turn(
            key=state.key(seat),
            agent_id=seat,
            stage=SEAT_ROUND,
            round=state.round,
            task=task,
            prompt=FIELDS,
            facts={
                "brief": brief,
                "output_schema": json.dumps(wanted_schema(before.whole, names), ensure_ascii=False),
                "disputes": self._evidence.disputes(readers),
            },
            schema=reply_schema(before.whole, names),
            queries=queries(before.whole, names),
        )

    def _opening_votes(self, seats: Collection[str]) -> RunVotes:
        first = standings(self.state, self.adapter, 1)[-1]
        return {name: Votes({}, first.positions(name)).opening(seats) for name in first.whole.parts}

    async def _go_on(self, ctx: Context, before: Mapping[str, Draft]) -> None:
        """Code knows what is in dispute, so no manager is asked between rounds."""
        state = self.state
        plan = state.dispatch_plan or {}
        after = standings(state, self.adapter)[-1]
        for seat in state.selected_seat_agent_ids:
            if repaired := self.adapter.recall(repair_key(state, seat, state.round)):
                state.warn(*repaired.notes)
        state.stop_reason = self._stop_reason(after)
        # In this step, so that nothing more is paid for, and a resume asks the seats again.
        if state.stop_reason or set(missing_values(after)).difference(after.disputed):
            try:
                checked_data(state, self.adapter, after)
            except StepFailedError as failure:
                await self.report_invalid(ctx, failure)
                raise
        state.ask_manager_anew()
        await (self._end_rounds(ctx) if state.stop_reason else self.begin_round(ctx, plan))

    def _stop_reason(self, after: Standing) -> StopReason | None:
        state = self.state
        if not after.disputed:
            return "unanimous"
        if state.mode == "council" or state.ends_early:
            return "finished"
        if state.mode == "structured" and after.values == self._before.values:
            return "stalled"
        return "max_rounds" if state.round >= state.max_rounds else None
