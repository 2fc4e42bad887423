"""One table at work in a run: all that making one of its turns takes."""

from dataclasses import dataclass

from roundtable.runtime.casting import Cast
from roundtable.runtime.turns.scribe import Scribe
from roundtable.runtime.turns.work import Work
from roundtable.workflow.briefing import Briefing
from roundtable.workflow.state import RoundtableState


@dataclass(frozen=True, slots=True)
class Sitting:
    work: Work
    cast: Cast
    state: RoundtableState
    scribe: Scribe
    briefing: Briefing
