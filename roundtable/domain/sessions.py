"""A session as a reader sees it: the messages that were said, and the questions that are open."""

from typing import Literal

from pydantic import BaseModel

from roundtable.domain.events import Event
from roundtable.domain.runs import Pause, Run

# The stages whose turns are prose for people. The others are JSON for code, or a program's output.
SPOKEN_STAGES = ("seat_round", "peer_ranking", "synthesis")


class Message(BaseModel):
    """Never reasoning or a tool's output. A turn's `id` is the `message_id` of its deltas, if it had any."""

    id: str
    kind: Literal["task", "turn", "reply", "note", "answer"]
    run_id: str
    seq: int
    agent_id: str | None = None
    scope: list[str] = []
    stage: str | None = None
    round: int | None = None
    text: str
    # It ended at its token limit, or because the run was cancelled.
    cut_off: bool = False


class Session(BaseModel):
    """`messages` and `pauses` are as they stood at the event `cursor`, so a stream from there completes them."""

    id: str
    user_id: str
    cursor: int
    # False while a run is queued or running, when messages may be half written and missing here.
    settled: bool
    control_version: int
    taken_over_by: str | None
    # The latest runs, oldest first, and whether there were more before them.
    runs: list[Run]
    has_earlier: bool
    messages: list[Message]
    pauses: list[Pause]


def message_of(event: Event, task: str = "") -> Message | None:
    """The message that a stored event completes, if any. `task` is its run's, which no event repeats."""
    data = event.data
    if event.seq is None:
        return None
    place = {"id": f"seq-{event.seq}", "run_id": event.run_id, "seq": event.seq, "scope": event.scope}
    if event.type == "turn.completed" and data["stage"] in SPOKEN_STAGES:
        said = {name: data[name] for name in ("text", "stage", "round", "cut_off")}
        place["id"] = data.get("message_id") or place["id"]
        return Message.model_validate({**place, **said, "kind": "turn", "agent_id": event.agent_id})
    kind, text = {
        "run.queued": ("task", task),
        "pause.answered": ("reply", data.get("answer")),
        "run.interjected": ("note", data.get("text")),
        "run.succeeded": ("answer", data.get("answer")),
    }.get(event.type, (None, None))
    return Message.model_validate({**place, "kind": kind, "text": text}) if text else None
