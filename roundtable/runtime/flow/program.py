"""A flow's run: call the function from its top, and make a result of what it returns."""

import json
import traceback
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from roundtable.domain.errors import InvalidInputError, RoundtableError, StorageError
from roundtable.domain.runs import Result
from roundtable.domain.text import clean_text, fingerprint
from roundtable.runtime import entries
from roundtable.runtime.execution.context import Checkpoint, RunContext, RunLimits
from roundtable.runtime.execution.journal import DivergedError
from roundtable.runtime.execution.program import ORIGINAL_GONE, Finished, ForkPoint, Waiting
from roundtable.runtime.flow import exceptions, values
from roundtable.runtime.flow.arguments import HiddenDeps
from roundtable.runtime.flow.calls import FLOW_ERROR, FlowCalls
from roundtable.runtime.flow.context import FlowContext
from roundtable.runtime.flow.fork_points import point_before
from roundtable.runtime.flow.state import FlowRun, readable
from roundtable.runtime.requests import ForkRequest, RunOptions
from roundtable.runtime.services import Services
from roundtable.runtime.snapshots import FlowSnapshot
from roundtable.telemetry.logs import logger
from roundtable.workflow.result import TEXT_LISTS
from roundtable.workflow.state import DONE, FLOW, WAITING_INPUT, place_of
from roundtable.workflow.turns import PausedError, PostponedError, StepFailedError
from roundtable_store import ParticipantRow
from roundtable_store.journal import Entry
from roundtable_store.runs import RunRow

_OUR_FOLDER = Path(__file__).parents[2]
_WARNINGS_LISTED = 200


class _Saved(BaseModel):
    """The checkpoint. Where the flow stands follows from the journal."""

    attempts: dict[str, int]
    lacks_original: bool = False

    def at(self, stage: str) -> Checkpoint:
        return Checkpoint(self.model_dump_json(), stage, 0)


class FlowProgram:
    """The `Program` of one run of a flow."""

    first_stage = FLOW

    def __init__(self, services: Services, snapshot: FlowSnapshot, options: RunOptions) -> None:
        if options.expected_files or options.kind == "code":
            raise InvalidInputError("A flow cannot be a code task, or have expected files. Check for them in a step.")
        self.snapshot = snapshot
        self.limits = RunLimits.of(snapshot.table, options)
        self._services = services
        self._options = options

    async def run(self, context: RunContext) -> Waiting | Finished:
        code = self._services.flows.require(self.snapshot.table)
        # How to reach a model may be what a fix has mended. The other rules are those that the run began with.
        flow = self.snapshot.table.model_copy(update={"models": code.models})
        saved = self._saved(context)
        state = FlowRun(context, flow, saved.attempts, HiddenDeps(self._services.deps), saved.lacks_original)
        calls = FlowCalls(state, partial(context.save, saved.at(FLOW)))
        try:
            returned, error = await calls.run(partial(code, FlowContext(state, calls), context.claim.row.launch.task))
        except PostponedError:
            raise
        except PausedError as paused:
            return Waiting(saved.at(WAITING_INPUT), paused.questions, FLOW)
        except DivergedError as diverged:
            raise DivergedError(readable(diverged.key), missing=diverged.missing) from None
        if error is not None:
            raise _failure(context, calls, error)
        if calls.forgotten:
            raise StepFailedError(FLOW_ERROR, _not_awaited(calls))
        result = _result(state, returned)
        # Under a key of its own, since a flow that is run again may return something else.
        key = f"/answer/{fingerprint(result.answer)[:8]}"
        await context.journal.put(Entry(key, entries.REPLY, result.answer, {"stage": FLOW, "round": 0}))
        texts = result.model_dump(include=set(TEXT_LISTS))
        return Finished(saved.at(DONE), result, key, state.interjections_seen, texts)

    async def checkpoint_after(self, context: RunContext, failure: StepFailedError) -> Checkpoint:
        saved = self._saved(context)
        for place in {place_of(key) for key in failure.keys}:
            saved.attempts[place] = saved.attempts.get(place, 1) + 1
        return saved.at(FLOW)

    def checkpoint_for_absent(self, row: RunRow, checkpoint: str) -> Checkpoint:
        """The flow has acted on its tables' results, so they stand."""
        return _restore(row, checkpoint).at(FLOW)

    def attempts(self, row: RunRow, checkpoint: str) -> dict[str, int]:
        return _restore(row, checkpoint).attempts

    async def fork_point(self, row: RunRow, request: ForkRequest) -> ForkPoint:
        if request.round_number is not None:
            raise InvalidInputError("A flow has no rounds. Fork it from the key of one of its calls.")
        return ForkPoint(0) if request.key is None else await point_before(self._services.store, row, request.key)

    async def prepare(self) -> None:
        """Find its function. Which models and tables that calls shows only as it runs."""
        self._services.flows.require(self.snapshot.table)

    async def refuse_if_hopeless(self) -> None:
        pass

    async def prepare_batch(self, *, drives: bool, has_cap: bool, defers: bool) -> bool:
        if drives:
            await self.prepare()
        return defers or any(config.deferred for config in self.snapshot.table.models.values())

    def check(self, row: RunRow, checkpoint: str, journal: Mapping[str, Entry] | None = None) -> None:
        _restore(row, checkpoint)

    def session_fields(self) -> dict[str, Any]:
        return {}

    def participants(self) -> list[ParticipantRow]:
        return []

    def _saved(self, context: RunContext) -> _Saved:
        if context.checkpoint is not None:
            return _restore(context.claim.row, context.checkpoint)
        if fork := self._options.fork:
            return _Saved(attempts=fork.attempts, lacks_original=fork.before > 0 and not context.journal.parent)
        return _Saved(attempts={})


def _restore(row: RunRow, checkpoint: str) -> _Saved:
    try:
        return _Saved.model_validate_json(checkpoint)
    except ValidationError as error:
        message = f"The checkpoint of run {row.head.id} is damaged. Restore a backup, or cancel the run."
        raise StorageError(message) from error


def _result(state: FlowRun, returned: Any) -> Result:
    warnings = state.warnings | ({ORIGINAL_GONE} if state.lacks_original else set())
    assumptions = state.assumptions
    try:
        if isinstance(returned, Result):
            result = Result.model_validate(values.data_of(returned))
        else:
            data = values.data_of(returned)
            is_text = isinstance(data, str)
            answer = data if is_text else "" if data is None else json.dumps(data, ensure_ascii=False)
            result = Result(answer=answer, data=None if is_text else data, stop_reason="finished")
            warnings = warnings | state.table_warnings
            assumptions = assumptions | state.table_assumptions
    except ValueError as error:
        message = f"What the flow '{state.flow.name}' returned cannot be recorded: {error}."
        raise StepFailedError(FLOW_ERROR, clean_text(message)) from None
    result.warnings += [*state.run.warnings_of_files, *sorted(warnings)[:_WARNINGS_LISTED]]
    result.assumptions += sorted(assumptions)[:_WARNINGS_LISTED]
    return result


def _failure(context: RunContext, calls: FlowCalls, error: BaseException) -> StepFailedError:
    """The run's failure for an exception that the flow let out. The log gets its traceback."""
    if not context.claim.is_replay:
        logger.error("The flow %s raised an exception.", context.claim.row.launch.table_name, exc_info=error)
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    failed = next((failure for failure in calls.failures_behind(error) if failure.error is error), None)
    if isinstance(error, RoundtableError):
        code = error.code
        message = error.message
    else:
        code = FLOW_ERROR
        where = ", ".join(
            filter(None, [f"in the step '{failed.name}'" if failed else None, _last_line_of_theirs(error)])
        )
        message = f"{exceptions.message_of(error)} ({where})" if where else exceptions.message_of(error)
        message = f"{message}. {_not_awaited(calls)}" if calls.forgotten else message
        if exceptions.lacks_attribute(error) and calls.failures_behind(error):
            message += ". A step's exception is stored with only its JSON attributes. Read others within the step."
    return StepFailedError(
        code, clean_text(message), calls.keys_to_retry(error), passing=bool(failed and failed.passing)
    )


def _last_line_of_theirs(error: BaseException) -> str | None:
    frames = ((Path(frame.f_code.co_filename), line) for frame, line in traceback.walk_tb(error.__traceback__))
    theirs = [f"{path.name}, line {line}" for path, line in frames if not path.is_relative_to(_OUR_FOLDER)]
    return theirs[-1] if theirs else None


def _not_awaited(calls: FlowCalls) -> str:
    return f"The call '{calls.forgotten[0]}' was not awaited. Put `await` before it, or give it to ctx.gather."
