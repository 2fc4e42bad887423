"""What a flow's calls share during one claim, and their keys in the journal."""

import asyncio
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import unquote

from roundtable.domain.flow import Flow
from roundtable.runtime import entries
from roundtable.runtime.execution.context import RunContext
from roundtable.runtime.execution.events import NewEvent
from roundtable.runtime.execution.journal import ParentJournal
from roundtable.runtime.flow.arguments import HiddenDeps
from roundtable.workflow.state import place_of
from roundtable_store.journal import Entry

# These two divide the journal's keys, so a user's key must not bring its own.
_ESCAPES = str.maketrans({"%": "%25", "/": "%2F", "#": "%23"})


class CallKey(NamedTuple):
    """A call's key, as the user gave it, and the attempt that the run is at."""

    name: str
    place: str
    attempt: int

    @property
    def key(self) -> str:
        """Where the outcome of this attempt is recorded."""
        return self.place if self.attempt == 1 else f"{self.place}#{self.attempt}"


def name_in(key: str) -> str:
    """The user's key of the call that a key in the journal belongs to."""
    return unquote(place_of(key.partition("/")[0]))


def readable(key: str) -> str:
    """A key in the journal, with the user's part as they wrote it."""
    return "".join((name_in(key), *key.partition("/")[1:]))


@dataclass(slots=True)
class FlowRun:
    run: RunContext
    flow: Flow
    # Places that failed and ended the run, with the attempt that a resume makes there.
    attempts: dict[str, int]
    hidden: HiddenDeps
    # It is a fork whose original was gone before it could take anything over.
    lacks_original: bool
    # What the result must disclose. Sets, since the order in which branches finish must not show.
    warnings: set[str] = field(default_factory=set)
    assumptions: set[str] = field(default_factory=set)
    # The same from its tables, which a flow that returns one table's result leaves out.
    table_warnings: set[str] = field(default_factory=set)
    table_assumptions: set[str] = field(default_factory=set)
    interjections_seen: int = 0

    @property
    def is_rerun(self) -> bool:
        """Whether it does a batch's row again, and may take model replies from the row's earlier run."""
        return self.run.options.rerun is not None and not self.run.claim.is_replay

    @property
    def original(self) -> ParentJournal | None:
        """The record that a fork or a replay goes through again."""
        return None if self.is_rerun else self.run.journal.parent

    def recorded_kind(self, call: CallKey) -> str | None:
        """What made the outcome that is on record under the call's key, here or in the run that this one draws on."""
        entry = self.run.journal.get(call.key) or (self.original.recorded.get(call.key) if self.original else None)
        if entry is None:
            return None
        if entry.kind in (entries.REPLY, entries.FAILURE):
            return "model"
        return "step" if "request" in entry.data else "table"

    def key_for(self, name: str) -> CallKey:
        place = name.translate(_ESCAPES)
        return CallKey(name, place, self.attempts.get(place, 1))


async def let_gathered_calls_begin() -> None:
    """Or a call that ends at once would seem to come before them, and a fork from it would make their changes again."""
    await asyncio.sleep(0)


def step_event(kind: str, call: CallKey, about: dict[str, Any]) -> NewEvent:
    return NewEvent(kind, None, call.key, {"step": call.name, **about})


def step_ended(call: CallKey, about: dict[str, Any], outcome: Entry) -> NewEvent:
    return step_event("step.failed" if outcome.kind == entries.STEP_FAILURE else "step.completed", call, about)
