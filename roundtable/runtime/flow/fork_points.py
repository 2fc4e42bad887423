"""Where a fork of a flow starts."""

import math
from collections import defaultdict
from dataclasses import dataclass, field

from roundtable.domain.errors import InvalidInputError, closest
from roundtable.runtime.execution.program import ForkPoint
from roundtable.runtime.flow.state import name_in
from roundtable.runtime.queries import originals_of
from roundtable.workflow.state import place_of
from roundtable_store import Store
from roundtable_store.runs import RunRow

_ENDINGS = ("step.completed", "step.failed", "turn.completed", "turn.failed")


@dataclass(slots=True)
class _Span:
    """When a call was at work, by the numbers of its events."""

    began: float = math.inf
    first_ended: float = math.inf
    # The end of its last attempt.
    ended: float = math.inf
    # Its attempts' keys in the journal.
    keys: set[str] = field(default_factory=set)


async def point_before(store: Store, row: RunRow, name: str) -> ForkPoint:
    """The point at which the call with this key began. Calls that began before it ended cannot depend on it."""
    spans = await _spans(store, row)
    if name not in spans:
        hint = f" Did you mean '{close}'?" if (close := closest(name, spans)) else ""
        raise InvalidInputError(f"The run has made no call with the key '{name}'.{hint}")
    independent = _begun_before_end_of(name, spans)
    # Inherited calls return at once, so a fork's own events no longer show which of them were at work together.
    for original in await originals_of(store, row):
        if original.launch.options.get("flow_version") == row.launch.options.get("flow_version"):
            independent |= _begun_before_end_of(name, await _spans(store, original))
    began = int(spans[name].began)
    beside = [span for other, span in spans.items() if other in independent and span.ended >= began]
    return ForkPoint(began, sorted(key for span in beside for key in span.keys))


def _begun_before_end_of(name: str, spans: dict[str, _Span]) -> set[str]:
    end = spans[name].first_ended if name in spans else 0
    return {other for other, span in spans.items() if other != name and span.began < end}


async def _spans(store: Store, row: RunRow) -> dict[str, _Span]:
    spans = defaultdict[str, _Span](_Span)
    for seq, kind, key in await store.events.places(row.head):
        if kind.startswith("run."):
            continue
        call, within, _ = key.partition("/")
        span = spans[name_in(key)]
        span.keys |= {call, place_of(call)}
        span.began = min(span.began, seq)
        span.ended = seq if kind in _ENDINGS and not within else math.inf
        span.first_ended = min(span.first_ended, span.ended)
    for pause in await store.pauses.of_runs([row.head.pk]):
        # A step that waits for approval has not begun, and has no event.
        if step := pause.request.get("step"):
            if step not in spans:
                spans[step].began = pause.request["seq"] + 1
            spans[step].keys.add(pause.key.partition("/")[0])
    return dict(spans)
