"""A table as an agent's card, and a run as a task."""

from importlib.metadata import version
from uuid import uuid4

from a2a.helpers.proto_helpers import new_data_part
from a2a.types import a2a_pb2 as a2a

from roundtable.domain.runs import Run, RunStatus
from roundtable.doors.replies import answer_text, how_to_answer, question_text, reply_of
from roundtable.report import wording

# In a run's metadata: the name that a client chose for its session.
CONTEXT_ID = "a2a_context_id"
STATES: dict[RunStatus, a2a.TaskState] = {
    "queued": a2a.TASK_STATE_SUBMITTED,
    "running": a2a.TASK_STATE_WORKING,
    "waiting_input": a2a.TASK_STATE_INPUT_REQUIRED,
    "succeeded": a2a.TASK_STATE_COMPLETED,
    "failed": a2a.TASK_STATE_FAILED,
    "cancelled": a2a.TASK_STATE_CANCELED,
}


def card_of(name: str, description: str, url: str) -> a2a.AgentCard:
    """It needs no key to read, so it says nothing of seats or models."""
    description = description or "A panel of language models, which gives one answer with its tally."
    bearer = a2a.SecurityScheme(http_auth_security_scheme=a2a.HTTPAuthSecurityScheme(scheme="bearer"))
    return a2a.AgentCard(
        name=name,
        description=description,
        version=version("roundtable-orchestrator"),
        supported_interfaces=[
            a2a.AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version=one) for one in ("1.0", "0.3")
        ],
        capabilities=a2a.AgentCapabilities(streaming=True, push_notifications=False),
        security_schemes={"key": bearer},
        security_requirements=[a2a.SecurityRequirement(schemes={"key": a2a.StringList()})],
        default_input_modes=["text/plain", "application/json", "application/pdf", "image/png", "image/jpeg"],
        default_output_modes=["text/plain", "application/json"],
        skills=[a2a.AgentSkill(id=name, name=name, description=description, tags=["panel"])],
    )


def context_id_of(run: Run) -> str:
    return str(run.metadata.get(CONTEXT_ID) or run.session_id)


def task_of(run: Run) -> a2a.Task:
    task = a2a.Task(id=run.id, context_id=context_id_of(run), status=_status_of(run))
    task.history.append(_message(run, "task", [a2a.Part(text=run.task)], a2a.ROLE_USER))
    if run.result:
        parts = [a2a.Part(text=answer_text(run.result)), _data_part(run)]
        task.artifacts.append(a2a.Artifact(artifact_id="answer", name="answer", parts=parts))
    return task


def progress_update(run: Run, line: str) -> a2a.TaskStatusUpdateEvent:
    status = a2a.TaskStatus(state=a2a.TASK_STATE_WORKING, message=_message(run, uuid4().hex, [a2a.Part(text=line)]))
    return a2a.TaskStatusUpdateEvent(task_id=run.id, context_id=context_id_of(run), status=status)


def last_updates(run: Run) -> list[a2a.TaskArtifactUpdateEvent | a2a.TaskStatusUpdateEvent]:
    """How a stream ends: with the answer if there is one, and with the state in which the run waits or has ended."""
    task = task_of(run)
    updates = [
        a2a.TaskArtifactUpdateEvent(task_id=task.id, context_id=task.context_id, artifact=artifact, last_chunk=True)
        for artifact in task.artifacts
    ]
    return [*updates, a2a.TaskStatusUpdateEvent(task_id=task.id, context_id=task.context_id, status=task.status)]


def _status_of(run: Run) -> a2a.TaskStatus:
    status = a2a.TaskStatus(state=STATES[run.status])
    status.timestamp.FromDatetime(run.updated_at)
    if run.pauses:
        pause = run.pauses[0]
        text = f"{question_text(pause)}\n\n{how_to_answer(pause)}"
        status.message.CopyFrom(_message(run, pause.id, [a2a.Part(text=text), _data_part(run)]))
    elif run.error or run.blocked_reason:
        status.message.CopyFrom(_message(run, str(run.version), [a2a.Part(text=str(wording.why_it_stopped(run)))]))
    return status


def _message(run: Run, name: str, parts: list[a2a.Part], role: a2a.Role = a2a.ROLE_AGENT) -> a2a.Message:
    return a2a.Message(
        message_id=f"{run.id}-{name}", task_id=run.id, context_id=context_id_of(run), role=role, parts=parts
    )


def _data_part(run: Run) -> a2a.Part:
    return new_data_part(reply_of(run).model_dump(mode="json"), media_type="application/json")
