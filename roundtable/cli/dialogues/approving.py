"""Tool calls that wait for a person: to be approved, or to be run again after a crash."""

import re

from roundtable.cli import keyboard
from roundtable.cli.dialogues.prompting import Reply, advise, object_to, typed
from roundtable.cli.output import Output
from roundtable.cli.views.calls import proposals
from roundtable.domain.runs import Pause

_RULING = re.compile(r"(?:(?P<yes>y|yes)|n|no)(?:[\s,:]+(?P<reason>.*))?", re.IGNORECASE)
_MEANINGS = {
    "approval": "Type y to approve or n to reject.",
    "unknown_outcome": "Type y to run it again or n to skip it.",
}


async def rule_on_calls(pause: Pause, out: Output) -> Reply:
    decisions = []
    for call, shown in zip(pause.calls, proposals(pause.calls), strict=True):
        keyboard.forget_typing()  # A spare "y" must not approve a call that was not on the screen yet.
        out.note("", shown, "")
        advise(out, f"{_MEANINGS[pause.kind]} A reason may follow.")
        while not (ruling := _RULING.fullmatch(await typed(out))):
            object_to(out, _MEANINGS[pause.kind])
        decision = "approve" if ruling["yes"] else "reject"
        decisions.append({"call_id": call.call_id, "decision": decision, "reason": ruling["reason"] or ""})
    return {"decisions": decisions}
