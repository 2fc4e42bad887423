"""What a table's calibration and `stop_when_sure` make of one run's votes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from roundtable.workflow.state import RoundtableState
from roundtable.workflow.turns import Adapter
from roundtable.workflow.weighing.chances import Weighed, confidence_in_all, weigh_all
from roundtable.workflow.weighing.sparing import Interim, votes_short
from roundtable.workflow.weighing.subjects import RunVotes, subjects_of


@dataclass(frozen=True, slots=True)
class Judgement:
    """`weighed` has the verdict, or each field that the calibration had labels for."""

    weighed: Mapping[str, Weighed]
    confidence: float
    is_accepted: bool

    def favoured(self, name: str) -> list[str]:
        return self.weighed[name].favoured if name in self.weighed else []

    def confidence_in(self, name: str) -> float | None:
        return self.weighed[name].confidence if name in self.weighed else None


def judge(state: RoundtableState, adapter: Adapter, votes: RunVotes) -> Judgement:
    calibration = adapter.calibration
    assert calibration
    sparing = calibration.sparing if state.stop_when_sure else None
    weights = calibration.weights
    if sparing and state.ends_early:
        weights = sparing.stages[min(map(sparing.order.index, state.spared))]
    weighed = weigh_all(weights, subjects_of(state.vote, adapter.output_schema), votes)
    confidence = confidence_in_all(weighed, calibration.joint)
    threshold = (sparing or calibration).acceptance.threshold
    # No labelled row was cut short by a cap.
    is_accepted = threshold is not None and confidence >= threshold and state.stop_reason != "budget"
    return Judgement(weighed, confidence, is_accepted)


def asking_order(adapter: Adapter, seats: Collection[str]) -> list[str]:
    sparing = adapter.calibration and adapter.calibration.sparing
    return sorted(seats, key=sparing.order.index) if sparing else list(seats)


def seats_wanted(state: RoundtableState, adapter: Adapter, votes: RunVotes, unasked: Sequence[str]) -> int:
    """How many of the `unasked` seats to ask next: the fewest that could be enough."""
    subjects = subjects_of(state.vote, adapter.output_schema)
    calibration = adapter.calibration
    if not (calibration and calibration.sparing):
        if calibration and not calibration.panel.spared_seats:
            return len(unasked)  # The labels showed that no seat can be spared.
        return max(votes_short(subject, votes[name], len(unasked)) for name, subject in subjects.items())
    sparing = calibration.sparing
    if first := set(sparing.order[: min(sparing.stages)]).intersection(unasked):
        return len(first)
    weighed = weigh_all(sparing.stages[sparing.order.index(unasked[0])], subjects, votes)
    interim = Interim(subjects, votes, weighed, calibration.weights, unasked)
    return 0 if interim.is_enough(sparing.rule, calibration.acceptance.threshold) else 1
