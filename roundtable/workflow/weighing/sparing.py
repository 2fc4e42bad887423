"""The rules of `stop_when_sure`: whether the seats that have not been asked are needed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from roundtable.domain.calibration import Rule, Weights
from roundtable.workflow.weighing.chances import Weighed, least_confidence, weigh
from roundtable.workflow.weighing.subjects import COUNTED, RunVotes, Subject, Votes


def votes_short(subject: Subject, votes: Votes, unasked: int) -> int:
    """How many more seats must join the plain vote's leader before the others could not even tie with it."""
    held = Counter(answer for seat, answer in subject.ballot(votes).last.items() if seat != COUNTED)
    most, second, *_ = [*sorted(held.values(), reverse=True), 0, 0]
    if subject.has_parts:  # All who differ may agree on one part.
        second = len(votes.last) - most
    return max(0, (second + unasked - most) // 2 + 1)


@dataclass(frozen=True, slots=True)
class Interim:
    """A calibrated vote after some of the seats. `weighed` is by that stage's weights, and `full` are for all seats."""

    subjects: Mapping[str, Subject]
    votes: RunVotes
    weighed: Mapping[str, Weighed]
    full: Mapping[str, Weights]
    unasked: Sequence[str]

    def is_enough(self, rule: Rule, threshold: float | None) -> bool:
        """Whether to stop. `threshold` is the confidence at which a vote of all the seats is accepted."""
        if self.sureness < rule.sure_at:
            return False
        return least_confidence(self.weighed) >= rule.floor or not self.could_reach(threshold)

    @property
    def sureness(self) -> float:
        """The least confidence among the subjects that the other seats could still change, or 1 if there is none."""
        undecided = (self.weighed.get(name) for name in self.subjects if not self._is_decided(name))
        return min((weighed.confidence if weighed else 0 for weighed in undecided), default=1)

    def could_reach(self, threshold: float | None) -> bool:
        """Whether the row would be accepted if all the other seats agreed with its leaders."""
        return threshold is not None and all(self._best_confidence(name) >= threshold for name in self.weighed)

    def _is_decided(self, name: str) -> bool:
        subject = self.subjects[name]
        if name not in self.weighed or subject.has_parts:
            return not votes_short(subject, self.votes[name], len(self.unasked))
        if (winner := self.weighed[name].winner) is None:
            return False
        weights = self.full[name]
        scores = weigh(weights, subject, self.votes[name]).scores
        best_rival = max([0, *(score for answer, score in {**weights.answers, **scores}.items() if answer != winner)])
        reach = sum(abs(weights.seats.get(seat, 0) + weights.opening.get(seat, 0)) for seat in self.unasked)
        return scores[winner] - best_rival > reach

    def _best_confidence(self, name: str) -> float:
        held = self.votes[name].last
        if not (leading := [held[seat] for seat in self.weighed[name].favoured if seat in held]):
            return 1
        agreed = {**held, **dict.fromkeys(self.unasked, leading[0])}
        return weigh(self.full[name], self.subjects[name], Votes(agreed, agreed)).confidence
