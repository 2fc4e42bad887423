"""From weights and votes to the winners, and the chance that they are right."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from roundtable.domain.calibration import Weights
from roundtable.workflow.weighing.subjects import RunVotes, Subject, Votes

# A confidence is rounded before it is compared with a threshold, so that a sheet shows the number that decided.
PLACES = 4
_SUREST = 1 - 10**-PLACES


@dataclass(frozen=True, slots=True)
class Weighed:
    """One subject's ballot, with each answer's score and chance. Only an answer that a seat gave can win."""

    ballot: Votes
    scores: Mapping[str, float]
    chances: Mapping[str, float]

    @property
    def winner(self) -> str | None:
        return max(self.scores, key=self.scores.__getitem__, default=None)

    @property
    def confidence(self) -> float:
        return min(round(max(self.chances.values(), default=0.0), PLACES), _SUREST)

    @property
    def favoured(self) -> list[str]:
        """The seats behind the winner, or behind any of the winners in a tie."""
        best = max(self.scores.values(), default=0)
        return [seat for seat, answer in self.ballot.last.items() if self.scores[answer] == best]


def weigh(weights: Weights, subject: Subject, votes: Votes) -> Weighed:
    ballot = subject.ballot(votes)
    scores: dict[str, float] = {}
    for seat, answer in ballot.last.items():
        scores[answer] = scores.get(answer, weights.answers.get(answer, 0)) + weights.seats.get(seat, 0)
    for seat, weight in weights.opening.items():
        if (opening := ballot.first.get(seat)) in scores:
            scores[opening] += weight
    other = _score_of_other(weights, subject.choices, scores)
    top = max([other, *scores.values()])
    total = sum(math.exp(score - top) for score in (other, *scores.values()))
    return Weighed(ballot, scores, {answer: math.exp(score - top) / total for answer, score in scores.items()})


def weigh_all(weights: Mapping[str, Weights], subjects: Mapping[str, Subject], votes: RunVotes) -> dict[str, Weighed]:
    return {name: weigh(own, subjects[name], votes[name]) for name, own in weights.items()}


def least_confidence(weighed: Mapping[str, Weighed]) -> float:
    return min(one.confidence for one in weighed.values())


def confidence_in_all(weighed: Mapping[str, Weighed], joint: tuple[float, float]) -> float:
    """The chance that every winner is right. Fields tend to be wrong together, which `joint` allows for."""
    confidences = [one.confidence for one in weighed.values()]
    if len(confidences) == 1 or not all(confidences):
        return min(confidences)
    intercept, slope = joint
    chance = (1 + math.tanh((intercept + slope * log_odds_of_all(confidences)) / 2)) / 2
    return min(round(chance, PLACES), *confidences)


def log_odds_of_all(confidences: Collection[float]) -> float:
    """The log-odds that all are right, if they were independent."""
    return sum(map(math.log, confidences)) - math.log(1 - math.prod(confidences))


def _score_of_other(weights: Weights, choices: Collection[str], given: Collection[str]) -> float:
    score = weights.other + weights.other_per_answer * len(given)
    if not choices:
        return score
    left = [weights.answers.get(choice, 0) for choice in choices if choice not in given]
    return score + sum(left) / len(left) if left else -math.inf
