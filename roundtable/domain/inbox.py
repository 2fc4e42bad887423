"""Open pauses, with equal questions grouped so that one answer can serve them all."""

import json
import re
from collections.abc import Iterable, Sequence

from pydantic import BaseModel

from roundtable.domain.errors import InvalidInputError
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


def cursor_of(group: PauseGroup) -> str:
    """A group's place in the inbox, which still marks a place once the group has been answered."""
    first = group.pauses[0]
    return f"{len(group.pauses)}_{first.created_at.timestamp()}_{first.id}"


def groups_after(groups: Sequence[PauseGroup], cursor: str) -> Sequence[PauseGroup]:
    if not (parts := re.fullmatch(r"(\d{1,9})_(\d+\.\d+)_\w+", cursor)):
        raise InvalidInputError("`after` must be the `next` of the page before.")
    if cursor in (cursors := [cursor_of(group) for group in groups]):
        return groups[cursors.index(cursor) + 1 :]
    place = (-int(parts[1]), float(parts[2]))
    return [group for group in groups if (-len(group.pauses), group.pauses[0].created_at.timestamp()) >= place]


def wording_of(text: str) -> str:
    """A question or an option, without its case, its spacing and its last mark."""
    return re.sub(r"[\s?？.!。]+\Z", "", " ".join(text.casefold().split()))


def form_of(pause: Pause) -> str:
    """All but the words that two pauses must share for one answer to serve both."""
    # Each tool call is decided on its own, since its arguments are what a person approves.
    if pause.calls:
        return pause.id
    options = sorted(map(wording_of, pause.options))
    fields = sorted(pause.missing_fields) if pause.kind == "clarification" else pause.answer_schema
    return json.dumps([pause.kind, options, fields, pause.url])


def offers(pause: Pause, answer: object) -> bool:
    return isinstance(answer, str) and wording_of(answer) in map(wording_of, pause.options)


def reference_to(question: str | Pause | PauseGroup) -> str:
    """A question as the text or the pause's id that names it."""
    first = question.pauses[0] if isinstance(question, PauseGroup) else question
    return first.id if isinstance(first, Pause) else first


def _sameness(pause: Pause) -> str:
    return json.dumps([pause.user_id, wording_of(pause.question), form_of(pause)])
