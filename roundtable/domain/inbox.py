"""Open pauses, with equal questions grouped so that one answer can serve them all."""

import json
import re
from collections.abc import Iterable

from pydantic import BaseModel

from roundtable.domain.runs import Pause


class PauseGroup(BaseModel):
    """Pauses of one user that ask the same. Each keeps its own task and assumption."""

    kind: str
    question: str
    pauses: list[Pause]


def grouped(pauses: Iterable[Pause]) -> list[PauseGroup]:
    """The largest group first, and of equal ones the oldest."""
    groups: dict[str, PauseGroup] = {}
    for pause in pauses:
        group = groups.setdefault(_sameness(pause), PauseGroup(kind=pause.kind, question=pause.question, pauses=[]))
        group.pauses.append(pause)
    return sorted(groups.values(), key=lambda group: -len(group.pauses))


def _sameness(pause: Pause) -> str:
    # Each tool call is decided on its own, since its arguments are what a person approves.
    if pause.calls:
        return pause.id
    wording = re.sub(r"[\s?？.!。]+\Z", "", " ".join(pause.question.casefold().split()))
    form = None if pause.kind == "clarification" else pause.answer_schema
    return json.dumps([pause.user_id, pause.kind, wording, pause.url, form])
