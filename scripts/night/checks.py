"""What must be true in the morning. Each check yields what is wrong."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from scripts.night.providers import Reply, right_answer

_TOLERANCE = 0.05


@dataclass
class Morning:
    """The command's output and last summary, beside what the providers know."""

    sheet: list[dict[str, str]]
    summary: dict[str, Any]
    cap: float
    bill: float
    replies: list[Reply]
    # The stamps that the runs' events show.
    told: set[str]
    files_left: int
    faults: Counter[str]
    seconds: float

    def violations(self) -> list[str]:
        return [f"{check.__name__}: {wrong}" for check in CHECKS for wrong in check(self)]

    def figures(self) -> dict[str, float]:
        return {
            "seconds": round(self.seconds),
            **dict(sorted(self.faults.items())),
            "whole panels": sum(row["rt_votes"] == "3 of 3" for row in self.sheet),
            "calls paid for": len(self.replies),
            "of those, never recorded": len(self.replies) - len(self.told),
            "calls counted as lost": self.summary["lost_calls"],
            "cap": round(self.cap, 2),
            "bill": round(self.bill, 2),
            "our figure": round(self.summary["spent_usd"], 2),
        }


def whole_panels(morning: Morning) -> Iterator[str]:
    for number, row in enumerate(morning.sheet):
        if (row["rt_verdict"], row["rt_votes"]) != (str(right_answer(number)), "3 of 3"):
            yield f"row {number} is {row['rt_status']}: {row['rt_verdict']} by {row['rt_votes']} {row['rt_error']}"


def paid_once(morning: Morning) -> Iterator[str]:
    """A reply counts as recorded once its stamp has shown up in an event or a later prompt."""
    recorded = morning.told.union(*(reply.shown for reply in morning.replies))
    stamps = defaultdict[tuple[int, str, int], list[str]](list)
    for reply in morning.replies:
        stamps[reply.place].append(reply.stamp)
    for place, (*earlier, last) in stamps.items():
        if recorded.intersection(earlier) or last not in recorded:
            yield f"{place} was paid for {len(earlier) + 1} times, and not only the last was recorded"


def under_the_cap(morning: Morning) -> Iterator[str]:
    if morning.bill > morning.cap:
        yield f"the bill is ${morning.bill:.2f}, and the cap ${morning.cap:.2f}"


def all_counted(morning: Morning) -> Iterator[str]:
    """Only what the summary shows apart, as lost, may be in doubt."""
    spent = morning.summary["spent_usd"]
    if abs(spent - morning.bill) > morning.summary["lost_cost_usd"] + 1e-6:
        yield f"lost calls do not explain a bill of ${morning.bill:.4f} beside our ${spent:.4f}"


def near_the_bill(morning: Morning) -> Iterator[str]:
    if abs((spent := morning.summary["spent_usd"]) - morning.bill) > _TOLERANCE * spent:
        yield f"the bill is ${morning.bill:.2f}, and our figure ${spent:.2f}"


def no_files_left(morning: Morning) -> Iterator[str]:
    if morning.files_left:
        yield f"the providers still have {morning.files_left} files"


CHECKS = (whole_panels, paid_once, under_the_cap, all_counted, near_the_bill, no_files_left)
