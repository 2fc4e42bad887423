"""The last step: give the answer its checked data, and hand over the result."""

from dataclasses import replace
from typing import Any

from roundtable.models.json_replies import json_values
from roundtable.workflow.executor import Executor
from roundtable.workflow.result import answer_of, conclude
from roundtable.workflow.state import DONE, VALIDATION
from roundtable.workflow.turns import Context, Repair, StepFailedError, Turn


class ValidationExecutor(Executor):
    async def handle(self, task: str, ctx: Context) -> None:
        data = None
        if self.adapter.output_schema is not None:
            try:
                data = await self._data(task)
            except StepFailedError as failure:
                await ctx.yield_output({"type": "validation.failed", "data": {"reason": failure.message}})
                raise
            await ctx.yield_output({"type": "validation.passed", "data": {}})
        self.state.status = "succeeded"
        await self.go_to(ctx, DONE, result=conclude(self.state, self.adapter, data))

    async def _data(self, task: str) -> Any:
        """The data gets one request and one repair. A chair's request was part of its prompt."""
        state, chair = self.state, self.state.chair_agent_id
        spoken, prose = answer_of(state, self.adapter)
        data, problems = self._read(prose.data or prose.text, spoken.cut_off)
        if not problems:
            return data
        turn = Turn(
            key=state.key(chair, "data"),
            agent_id=chair,
            stage=VALIDATION,
            round=state.round,
            task=task,
            prompt="data",
            facts={"answer": prose.text, "verdict": conclude(state, self.adapter, None).verdict},
            schema=self.adapter.output_schema,
        )
        tried = []
        # A resume after `invalid_output` always asks again.
        if spoken.key != state.key(chair) or "#" in turn.key:
            spoken = await self.hear(turn)
            data, problems = self._read(spoken.text, spoken.cut_off)
        if problems and state.schema_repair_enabled:
            repair = replace(
                turn, key=state.key(chair, "data", "repair"), repair=Repair(spoken.key, problems)
            )
            spoken = await self.hear(repair)
            data, problems = self._read(spoken.text, spoken.cut_off)
            tried.append(repair.key)
        if problems:
            message = f"The answer's data does not fit output_schema. {' '.join(problems)}"
            raise StepFailedError("invalid_output", message, [turn.key, *tried])
        return data

    def _read(self, text: str, cut_off: bool) -> tuple[Any, list[str]]:
        """The first JSON value that fits, or what is wrong with the likeliest one."""
        first: list[str] = []
        for value in json_values(text, cut_off=cut_off):
            if not (problems := self.adapter.output_problems(value)):
                return value, []
            first = first or problems
        return None, first or ["It was cut off." if cut_off else "It holds no JSON."]
