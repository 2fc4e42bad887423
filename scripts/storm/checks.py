"""The promises. Each check takes a case and its lines of the notebook, and yields what is wrong."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from scripts.storm import workload
from scripts.storm.notebook import Line, stamps_in
from scripts.storm.person import Case


def right_result(case: Case, lines: Sequence[Line]) -> Iterator[str]:
    run, right = case.run, str(workload.total(case.number, workload.fee(case.number)))
    if not run or not run.result:
        yield f"it has no result: {run and (run.error or run.status)}"
    elif (run.result.verdict, run.result.agreement, run.result.absent) != (right, 1, []):
        yield f"{run.result.verdict} with an agreement of {run.result.agreement}, not {right} from all seats"


def paid_once(case: Case, lines: Sequence[Line]) -> Iterator[str]:
    """A reply counts as recorded once its stamp has shown up in an event, a later prompt or a tool's arguments."""
    told = " ".join(str(event.data) for reading in case.readings for event in reading)
    recorded = {*stamps_in(told), *(stamp for line in lines for stamp in line.shown)}
    by_place = defaultdict[str, list[Line]](list)
    for line in lines:
        if line.kind == "call":
            by_place[line.place].append(line)
    for place, calls in by_place.items():
        kept = [call for call in calls if call.stamp in recorded]
        if len(kept) != 1:
            yield f"{len(kept)} replies were recorded for '{place}'"
        # An ousted owner that wakes may still make the call that it was about to make. It has a lower token.
        elif any(call.token >= kept[0].token for call in calls[calls.index(kept[0]) + 1 :]):
            yield f"'{place}' was called again after its reply was recorded"


def changed_once(case: Case, lines: Sequence[Line]) -> Iterator[str]:
    count = Counter((line.kind, line.place) for line in lines)
    changes = {"file_note": True, "pay": workload.is_approved(case.number), "archive": workload.is_flow(case.number)}
    for name, allowed in changes.items():
        began, changed = count["began", name], count["changed", name]
        if changed > allowed or began > allowed + case.run_again[name]:
            yield f"{name} began {began} times and made {changed} changes, and {allowed:d} was allowed"
        elif changed < allowed and name not in case.skipped:
            yield f"{name} never made its change"


def no_gaps(case: Case, lines: Sequence[Line]) -> Iterator[str]:
    if case.run and case.run.result:
        *earlier, last = case.readings
        if (numbers := [event.seq for event in last]) != list(range(1, case.run.last_seq + 1)):
            yield f"its events are numbered {numbers}"
        if any(last[: len(reading)] != reading for reading in earlier):
            yield "an event that had been read was lost or changed"


CHECKS = (right_result, paid_once, changed_once, no_gaps)


def violations(cases: Sequence[Case], lines: Sequence[Line]) -> list[str]:
    own = defaultdict[int, list[Line]](list)
    for line in lines:
        own[line.case].append(line)
    return [
        f"{check.__name__}: case {case.number}: {wrong}"
        for case in cases
        for check in CHECKS
        for wrong in check(case, own[case.number])
    ]
