"""The last step: check the expected files, the data and the quotes, and hand over the result."""

from dataclasses import replace
from typing import Any

from roundtable.domain.runs import Citation, Result
from roundtable.models.json_replies import json_block, json_values
from roundtable.workflow.executor import Executor
from roundtable.workflow.fields.evidence import distinct
from roundtable.workflow.fields.result import checked_data, field_outcome, summary
from roundtable.workflow.fields.standings import standings
from roundtable.workflow.result import answer_of, conclude, result_with
from roundtable.workflow.state import DONE, VALIDATION, place_of
from roundtable.workflow.turns import Context, Repair, StepFailedError, Turn


class ValidationExecutor(Executor):
    async def handle(self, task: str, ctx: Context) -> None:
        state = self.state
        data = None
        if state.expects_files or self.adapter.output_schema is not None:
            try:
                data = await self._validate(task)
            except StepFailedError as failure:
                await self.report_invalid(ctx, failure)
                raise
            await ctx.yield_output({"type": "validation.passed", "data": {}})
        if state.has_field_votes:
            result = await self._result_of_fields()
        else:
            citations = await self._citations()
            if not citations and self._should_cite():
                state.warn("The answer quotes none of the sources, so nothing in it was checked against them.")
            result = conclude(state, self.adapter, data)
            result.citations = citations
        result.artifacts = await self.adapter.artifacts()
        state.status = "succeeded"
        await self.go_to(ctx, DONE, result=result)

    async def _validate(self, task: str) -> Any:
        if self.state.expects_files and (problems := await self.adapter.unmet_files()):
            raise StepFailedError("expected_file_missing", " ".join(problems))
        if self.state.has_field_votes:
            return checked_data(self.state, self.adapter, standings(self.state, self.adapter)[-1])
        return None if self.adapter.output_schema is None else await self._data(task)

    async def _result_of_fields(self) -> Result:
        state = self.state
        history = standings(state, self.adapter)
        if state.answer_key is None:
            state.answer_key = state.key(state.chair_agent_id, "fields")
            await self.adapter.record_answer(state.answer_key, summary(history[-1]))
        outcome = await field_outcome(state, self.adapter, history)
        outcome["citations"] = distinct([*outcome["citations"], *await self.adapter.citations(state.answer_key)])
        return result_with(state, self.adapter, **outcome)

    def _should_cite(self) -> bool:
        """Whether seats had sources to quote. A table at a seat leaves the warning to the run's own."""
        state = self.state
        return state.workflow_version >= 2 and bool(state.drafts) and not state.key_prefix and self.adapter.has_sources

    async def _citations(self) -> list[Citation]:
        """The answer's own, or if it has none, those of the drafts that it rests on."""
        state = self.state
        behind = list[Citation]()
        for seat, draft in state.drafts.items():
            cited = await self.adapter.citations(draft.key)
            behind += [citation for citation in cited if citation not in behind]
            if failed := sum(not citation.verified for citation in cited):
                state.warn(f"{failed} of the {len(cited)} quotes in the last draft of {seat} could not be verified.")
        return await self.adapter.citations(state.answer_key or "") or behind

    async def _data(self, task: str) -> Any:
        """The data gets one request and one repair. A chair's request was part of its prompt."""
        state = self.state
        chair = self.state.chair_agent_id
        recorded, prose = answer_of(state, self.adapter)
        data, problems = self._read(prose.data or json_block(prose.text), recorded.cut_off)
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
        if recorded.key != state.key(chair) or place_of(turn.key) != turn.key:
            recorded = await self.require_turn(turn)
            data, problems = self._read(recorded.text, recorded.cut_off)
        if problems and state.schema_repair_enabled:
            repair = replace(turn, key=state.key(chair, "data", "repair"), repair=Repair(recorded.key, problems))
            recorded = await self.require_turn(repair)
            data, problems = self._read(recorded.text, recorded.cut_off)
            tried.append(repair.key)
        if problems:
            message = f"The answer's data does not fit output_schema. {' '.join(problems)}"
            raise StepFailedError("invalid_output", message, [turn.key, *tried])
        return data

    def _read(self, text: str, cut_off: bool) -> tuple[Any, list[str]]:
        """The reply's data, and what is wrong with it."""
        if not (values := json_values(text, cut_off=cut_off)):
            return None, ["It was cut off." if cut_off else "It holds no JSON."]
        # The longest, since a remark around the data may hold a "[1]" or a "{}" that would fit too.
        data = max(values, key=lambda value: len(str(value)))
        return data, self.adapter.output_problems(data)
