"""One model's reply within a flow. It is a turn, so it is streamed, capped, postponed and reported as a seat's is."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from roundtable.domain import inputs, limits
from roundtable.domain.errors import InvalidInputError, RoundtableError, SetupError
from roundtable.models.pricing import require_price
from roundtable.models.protocol import Attachment, Message, ModelError, ModelRequest
from roundtable.models.registry import Endpoint
from roundtable.runtime import entries
from roundtable.runtime.execution.budget import Reservation
from roundtable.runtime.execution.deferring import DeferredCall
from roundtable.runtime.execution.events import NewEvent
from roundtable.runtime.execution.journal import Reuse
from roundtable.runtime.execution.model_calls import caller_for, failed_turn
from roundtable.runtime.execution.tracing import turn_span
from roundtable.runtime.flow.calls import CallFailedError, misuse
from roundtable.runtime.flow.state import CallKey, FlowRun, let_gathered_calls_begin
from roundtable.runtime.table.live_text import LiveText
from roundtable.workflow.state import FLOW
from roundtable.workflow.turns import StepFailedError, Turn
from roundtable_store.journal import Entry


@dataclass(frozen=True, slots=True)
class PromptRequest:
    """What the user gave to `ctx.model`."""

    model: str | None
    prompt: str
    instructions: str | None
    timeout: float

    def checked(self, name: str, attachments: Sequence[Attachment]) -> ModelRequest:
        try:
            inputs.name("model", self.model)
            inputs.cap("timeout", self.timeout or 0, 1e9)
            messages = [Message("user", inputs.text("prompt", self.prompt, limits.TASK_CHARS), attachments=attachments)]
            if self.instructions:
                messages.insert(0, Message("system", inputs.text("instructions", self.instructions, limits.TASK_CHARS)))
        except InvalidInputError as error:
            raise misuse(f"The model call '{name}' cannot be made. {error.message}") from None
        return ModelRequest(agent_id=name, stage=FLOW, round=0, messages=messages)


class ModelCall:
    def __init__(self, state: FlowRun, given: PromptRequest, call: CallKey) -> None:
        self._state = state
        self._run = run = state.run
        self._given = given
        self._model = given.model or run.claim.row.launch.model
        self._request = given.checked(call.name, run.attachments)
        self._turn = Turn(key=call.key, agent_id=call.name, stage=FLOW, round=0, task=given.prompt, prompt=FLOW)
        self._text = LiveText(run, self._turn, ())
        self._reservation = Reservation(run.budget, call.name)

    async def text(self) -> str:
        """The whole reply. Raises `CallFailedError`, or `PausedError` at a cap or when the call is postponed."""
        key = self._turn.key
        name = self._turn.agent_id
        reuse = Reuse(key, self._request_hashes)
        try:
            with self._text:
                entry = await self._run.journal.once(
                    key, self._outcome, event=self._ended, reservation=self._reservation, reuse=reuse
                )
        finally:
            self._reservation.release(None)
        self._state.warnings.update(entries.warnings_of(entry))
        if entry.kind == entries.FAILURE:
            error = RoundtableError(f"The model call '{name}' failed. {entry.text}", code=entry.data["code"])
            raise CallFailedError(name, error, [key], passing=entry.data.get("passing", False))
        if entry.data.get("cut_off"):
            self._state.warnings.add(f"The reply to '{name}' was cut off at the model's limit.")
        return entry.text

    def _request_hashes(self) -> list[str]:
        """None for a rerun that names another model. A fork keeps what came before its point, whoever wrote it."""
        parent = self._run.journal.parent
        if parent and self._state.is_rerun and parent.recorded[self._turn.key].data.get("asked") != self._model:
            return []
        return [entries.request_hash(self._request)]

    async def _outcome(self) -> Entry:
        turn = self._turn
        await self._run.events.post_before_live(
            NewEvent("turn.started", turn.agent_id, turn.key, {"stage": turn.stage, "round": turn.round})
        )
        await let_gathered_calls_begin()
        with self._text.streaming(), turn_span(turn) as report:
            return report(await self._reply())

    async def _chain(self) -> list[Endpoint]:
        run = self._run
        chain = await run.services.models.chain(self._model, self._state.flow.models)
        for endpoint in chain if run.budget.has_cap_in_dollars else ():
            require_price(endpoint)
        return chain

    async def _reply(self) -> Entry:
        run = self._run
        try:
            caller = caller_for(run, await self._chain(), self._given.timeout, self._text, self._reservation)
            deferral = DeferredCall(run.services.store, run.claim, run.deferred, self._turn.key, self._reservation)
            call = await caller.call(partial(iter, [self._request]), deferral)
        except SetupError as error:
            return entries.failure_entry(self._turn, error.code, error.message)
        except (ModelError, StepFailedError) as error:
            return failed_turn(run, self._turn, error, ())
        if not call.reply.text.strip():
            return entries.failure_entry(self._turn, "empty_reply", f"{call.model} sent an empty reply.", call)
        return entries.reply_entry(self._turn, call.reply.text, call, asked=self._model)

    def _ended(self, outcome: Entry) -> NewEvent:
        if outcome.kind == entries.REPLY and self._run.events.is_watched:
            self._text.finish(outcome.text)
        kind = "turn.completed" if outcome.kind == entries.REPLY else "turn.failed"
        data = {"message_id": self._text.message_id} if self._text.message_id else {}
        return NewEvent(kind, self._turn.agent_id, self._turn.key, data)
