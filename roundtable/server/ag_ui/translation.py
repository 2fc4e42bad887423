"""One stretch of a run as one AG-UI run. All that was started is ended before it finishes, as clients demand."""

from ag_ui import core as ag

from roundtable.domain.events import Event
from roundtable.domain.runs import Pause, Run
from roundtable.domain.sessions import message_of
from roundtable.server.ag_ui.transcript import Events, Transcript

# The official client takes a stream that merely ends for a run that went well.
CUT_OFF = ag.RunErrorEvent(
    code="stream_lost", message="The server cut the stream off, and the run may still go on. Send the same runId again."
)
_DECISION = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}},
    "required": ["approved"],
    "additionalProperties": False,
}
_SHOWN = {"kind", "agent_id", "scope", "missing_fields", "options", "assumption", "url", "calls", "cap", "step"}


class Translation:
    def __init__(self, asked: ag.RunAgentInput) -> None:
        self._thread_id = asked.thread_id
        self._run_id = asked.run_id
        self._transcript = Transcript(asked.messages)
        # The step of each turn that is under way.
        self._steps: dict[str, str] = {}
        self._last_text: str | None = None

    def start(self, run_id: str, session_id: str) -> ag.BaseEvent:
        return ag.RunStartedEvent(
            thread_id=self._thread_id,
            run_id=self._run_id,
            protocol_version=ag.PROTOCOL_VERSION,
            metadata={"roundtable": {"run_id": run_id, "session_id": session_id}},
        )

    def of(self, item: Event | Run) -> Events:
        """Translate an event, or the run itself, which comes last."""
        if isinstance(item, Run):
            yield from self._end(item)
        elif item.type.startswith("turn."):
            yield from self._of_turn(item)
        elif item.type.startswith("step."):
            yield from self._of_step(item)
        elif item.type in ("run.recovered", "run.retrying", "run.deferred", "run.failed"):
            yield from self._transcript.take_back_unfinished()
            yield from self._finish_steps(*self._steps)
        elif item.type in ("approval.required", "tool.started"):
            for call in item.data.get("calls", [item.data]):
                yield from self._transcript.call(call)
        elif item.type == "tool.completed":
            yield from self._transcript.result(item.data["call_id"], item.data["status"])

    def _of_turn(self, event: Event) -> Events:
        data = event.data
        transcript = self._transcript
        turn = f"{event.run_id}/{data['turn']}"
        name = "/".join([*event.scope, event.agent_id or ""])
        if event.type == "turn.started":
            if (step := f"{name}: {data['stage']}") not in self._steps.values():
                self._steps[turn] = step
                yield ag.StepStartedEvent(step_name=step)
        elif event.type == "turn.delta":
            yield from transcript.write(turn, data["message_id"], name, data["text"])
        elif message := message_of(event):
            self._last_text = message.text or self._last_text
            yield from transcript.complete(turn, data.get("message_id") or turn, name, message.text)
        else:
            yield from transcript.take_back(turn)
        if event.type in ("turn.completed", "turn.failed"):
            yield from self._finish_steps(turn)

    def _of_step(self, event: Event) -> Events:
        name = event.data["step"]
        step = f"{event.run_id} {name}"
        if event.type != "step.started":
            yield from self._finish_steps(step)
        elif name not in self._steps.values():
            self._steps[step] = name
            yield ag.StepStartedEvent(step_name=name)

    def _finish_steps(self, *turns: str) -> Events:
        for turn in turns:
            if step := self._steps.pop(turn, None):
                yield ag.StepFinishedEvent(step_name=step)

    def _end(self, run: Run) -> Events:
        transcript = self._transcript
        yield from transcript.keep_unfinished() if run.status == "cancelled" else transcript.take_back_unfinished()
        yield from self._finish_steps(*self._steps)
        if run.status == "failed" and run.error:
            yield ag.RunErrorEvent(message=run.error.message, code=run.error.code)
            return
        if run.result and run.result.answer != self._last_text:
            yield from transcript.complete(answer := f"{run.id}/answer", answer, None, run.result.answer)
        result = run.result.model_dump(mode="json") if run.result else None
        yield ag.RunFinishedEvent(thread_id=self._thread_id, run_id=self._run_id, outcome=_outcome(run), result=result)


def _outcome(run: Run) -> ag.RunFinishedOutcome:
    if run.pauses:
        return ag.RunFinishedInterruptOutcome(interrupts=[_interrupt_of(pause) for pause in run.pauses])
    return ag.RunFinishedCancelledOutcome() if run.status == "cancelled" else ag.RunFinishedSuccessOutcome()


def _interrupt_of(pause: Pause) -> ag.Interrupt:
    return ag.Interrupt(
        id=pause.id,
        reason="tool_call" if pause.calls else "input_required",
        message=pause.question,
        tool_call_id=pause.calls[0].call_id if len(pause.calls) == 1 else None,
        response_schema=_DECISION if pause.calls else pause.answer_schema or {"type": "string"},
        expires_at=pause.expires_at.isoformat() if pause.expires_at else None,
        metadata={"roundtable": pause.model_dump(mode="json", include=_SHOWN)},
    )
