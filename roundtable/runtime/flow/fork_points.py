"""Where a fork of a flow starts."""

import math

from roundtable.domain.errors import InvalidInputError, closest
from roundtable.runtime.execution.program import ForkPoint
from roundtable.runtime.flow.state import name_in
from roundtable.workflow.state import place_of
from roundtable_store import Store
from roundtable_store.runs import RunRow

_ENDINGS = ("step.completed", "step.failed", "turn.completed", "turn.failed")


async def point_before(store: Store, row: RunRow, name: str) -> ForkPoint:
    """The point at which the call with this key began. Calls that began before it ended cannot depend on it."""
    began: dict[str, int] = {}
    ended: dict[str, int] = {}
    places: dict[str, str] = {}
    for seq, kind, key in await store.events.places(row.head):
        call, within, _ = key.partition("/")
        if kind.startswith("run."):
            continue
        places[name_in(key)] = place_of(call)
        began.setdefault(name_in(key), seq)
        if kind in _ENDINGS and not within:
            ended.setdefault(name_in(key), seq)
    asked = [pause.request for pause in await store.pauses.of_runs([row.head.pk]) if "step" in pause.request]
    for request in asked:  # A step that waits for approval has not begun, and has no event.
        began.setdefault(request["step"], request["seq"] + 1)
    if name not in began:
        hint = f" Did you mean '{close}'?" if (close := closest(name, began)) else ""
        raise InvalidInputError(f"The run has made no call with the key '{name}'.{hint}")
    beside = [
        place
        for other, place in places.items()
        if other != name and began[other] < ended.get(name, math.inf) and ended.get(other, math.inf) >= began[name]
    ]
    return ForkPoint(began[name], beside)
