"""What a run's closed pauses tell it."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field

from roundtable.tools.protocol import InputAnswer
from roundtable.workflow.turns import Clarification
from roundtable_store.pauses import PauseRow


@dataclass(frozen=True, slots=True)
class CallDecision:
    approved: bool
    reason: str = ""
    # What the person was shown that the call would do.
    diff: str | None = None


@dataclass(slots=True)
class ClosedPauses:
    """The answers that a run has. A pause that expired and failed its run is not here, so a resume asks it again."""

    clarifications: dict[str, Clarification] = field(default_factory=dict)
    inputs: dict[str, InputAnswer] = field(default_factory=dict)
    reruns: dict[str, CallDecision] = field(default_factory=dict)
    # By call id. The others are by the pause's key.
    approvals: dict[str, CallDecision] = field(default_factory=dict)
    # The run's own caps, as raised.
    caps: dict[str, float] = field(default_factory=dict)
    budget_pauses: int = 0
    # Declining ends one attempt at the run. A resume asks again.
    declined_in_attempt: int | None = None
    # The same for a flow's tables, by the key of the call.
    table_caps: dict[str, dict[str, float]] = field(default_factory=dict)
    declined_tables: set[tuple[str, int]] = field(default_factory=set)

    @classmethod
    def of(cls, pauses: Iterable[PauseRow]) -> "ClosedPauses":
        closed = cls()
        for pause in pauses:
            if pause.status == "answered" or (pause.status, pause.on_timeout) == ("expired", "assume"):
                closed._add(pause)
        return closed

    def _add(self, pause: PauseRow) -> None:
        answer = pause.answer or {}
        text = answer.get("text")
        data = answer.get("data")
        if pause.kind == "clarification":
            said = "\n".join(filter(None, [text, data and json.dumps(data, ensure_ascii=False)]))
            asked = pause.request
            self.clarifications[pause.key] = Clarification(asked["question"], said or None, asked["assumption"])
        elif pause.kind == "elicitation":
            self.inputs[pause.key] = InputAnswer(answer.get("action") == "accept", text, data)
        elif pause.kind == "budget":
            self.budget_pauses += 1
            if (step := pause.request.get("step")) and data:
                self.table_caps.setdefault(step, {}).update(data)
            elif step:
                self.declined_tables.add((step, pause.request["attempt"]))
            elif not data:
                self.declined_in_attempt = pause.request["attempt"]
            elif pause.request["cap"] == "run":
                self.caps |= data
        elif pause.kind == "approval":
            self.approvals |= _decisions(pause)
        else:
            (self.reruns[pause.key],) = _decisions(pause).values()


def _decisions(pause: PauseRow) -> dict[str, CallDecision]:
    if pause.answer is None:  # Silence never approves.
        return {call["call_id"]: CallDecision(False, "Nobody answered in time.") for call in pause.request["calls"]}
    return {
        call["call_id"]: CallDecision(decided["decision"] == "approve", decided["reason"], call.get("diff"))
        for call, decided in zip(pause.request["calls"], pause.answer["decisions"], strict=True)
    }
