"""The person who launches a case, answers it, and notes what they saw."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from roundtable import Event, Pause, Roundtable, Run
from scripts.storm import workload
from scripts.storm.notebook import Notebook


@dataclass
class Case:
    number: int
    run: Run | None = None
    # The run's events, as read at each pause and at the end.
    readings: list[list[Event]] = field(default_factory=list)
    # By tool, what the person decided about calls whose outcome was unknown.
    run_again: Counter[str] = field(default_factory=Counter)
    skipped: set[str] = field(default_factory=set)


async def see_through(rt: Roundtable, case: Case, notebook: Notebook, killed: Collection[int]) -> None:
    launched = workload.audit if workload.is_flow(case.number) else workload.TABLE
    case.run = await rt.start(launched, f"Case {case.number}: what is the total?")
    while True:
        case.run = await rt.wait(case.run.id)
        case.readings.append([event async for event in rt.events(case.run.id)])
        if not case.run.pauses:
            return
        for pause in case.run.pauses:
            if pause.kind == "clarification":
                await rt.answer(pause.id, f"The fee is {workload.fee(case.number)}.")
            else:
                decision = "approve" if _approves(case, pause, notebook, killed) else "reject"
                await rt.decide(pause.id, [{"call_id": call.call_id, "decision": decision} for call in pause.calls])


def _approves(case: Case, pause: Pause, notebook: Notebook, killed: Collection[int]) -> bool:
    if pause.kind == "approval":
        return workload.is_approved(case.number)
    # Run it again only if every try is known to have died before its change. A frozen one may yet make it.
    name = pause.calls[0].tool
    lines = [line for line in notebook.read() if (line.case, line.place) == (case.number, name)]
    if len(lines) > case.run_again[name] and all(line.kind == "began" and line.pid in killed for line in lines):
        case.run_again[name] += 1
        return True
    case.skipped.add(name)
    return False
