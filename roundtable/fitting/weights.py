"""Learning the weights that `workflow/weighing/chances.py` applies.

Each row chooses among the distinct answers of its seats and "none of these". Seats make the same mistakes, so
weights from each seat's own accuracy would be far too sure. Fitted together, they are not.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np

from roundtable.domain.calibration import Weights
from roundtable.fitting.examples import Example
from roundtable.fitting.logit import Array, Problem, Solution, solve
from roundtable.workflow.weighing.chances import PLACES, Weighed, log_odds_of_all
from roundtable.workflow.weighing.subjects import Subject, Votes

FOLDS = 5

# The priors' standard deviations. Seats start out equal, and labels must show that one is better.
_ANY_VOTE = 3.0
_OWN_VOTE = 0.5
_OWN_VOTE_IF_FAR_APART = 2.0
_OTHER = 3.0
_OTHER_PER_ANSWER = 0.5
_OWN_ANSWER = 1.5
_JOINT = 0.5
# So many of the commonest answers may get a weight of their own, if each has this share of the votes.
_COMMON_ANSWERS = 12
_COMMON_SHARE = 0.02
_NO_VOTE = -1


@dataclass(frozen=True, slots=True)
class Fit:
    """Weights by subject: from all labels, and for each fold from the labels outside it."""

    whole: dict[str, Weights]
    folds: list[dict[str, Weights]]


def folds_of(number: int) -> list[int]:
    """Each row's fold. They are shuffled, since a sheet may repeat a pattern."""
    return [int(fold) for fold in np.random.default_rng(0).permutation(number) % FOLDS]


def fit_weights(subjects: Mapping[str, Subject], examples: Sequence[Example], *, folds: int = FOLDS) -> Fit:
    fit = Fit({}, [{} for _ in range(folds)])
    fold_of = folds_of(len(examples))
    for name, subject in subjects.items():
        rows = [at for at, one in enumerate(examples) if name in one.labels and one.votes[name].last]
        ballots = [subject.ballot(examples[at].votes[name]) for at in rows]
        design = _best_design(subject, ballots, [examples[at].labels[name] for at in rows])
        fit.whole[name] = design.weights(design.solution)
        folds_of_rows = np.array([fold_of[at] for at in rows])
        for fold, weights in enumerate(fit.folds):
            weights[name] = design.weights(
                solve(design.problem.on_rows(folds_of_rows != fold), design.solution.weights)
            )
    return fit


def fit_joint(rows: Sequence[Mapping[str, Weighed]], are_right: Sequence[bool]) -> tuple[float, float]:
    """The intercept and the slope that take the product of the fields' confidences to the row's."""
    confidences = [[one.confidence for one in row.values()] for row in rows]
    usable = [at for at, own in enumerate(confidences) if len(own) > 1 and all(own)]
    features = np.zeros((len(usable), 2, 2))
    features[:, 1, 0] = 1
    features[:, 1, 1] = [log_odds_of_all(confidences[at]) for at in usable]
    truth = np.array([are_right[at] for at in usable], dtype=int)
    problem = Problem(features, np.ones((len(usable), 2), dtype=bool), truth, np.full(2, _JOINT), np.array([0.0, 1.0]))
    intercept, slope = solve(problem).weights
    return round(float(intercept), PLACES), round(float(slope), PLACES)


class _Design:
    """Ballots as features. Alternative i is the answer of seat i, unless an earlier one gave it. The last is "none"."""

    def __init__(self, subject: Subject, ballots: Sequence[Votes], labels: Sequence[str]) -> None:
        self.seats = sorted({seat for ballot in ballots for held in ballot for seat in held})
        self.own_vote = _OWN_VOTE
        self.answers: list[str] = []
        self._choices = subject.choices
        self._codes: dict[str, int] = {}
        self._last = self._encoded([ballot.last for ballot in ballots])
        backers = self._backers(self._last)
        is_offered = (self._last != _NO_VOTE) & ~np.tril(backers, -1).any(axis=2)
        distinct = is_offered.sum(axis=1)
        is_label = is_offered & (self._last == np.array([self._codes.get(one, _NO_VOTE) for one in labels])[:, None])
        self._truth = np.column_stack([is_label, np.ones(len(labels), dtype=bool)]).argmax(axis=1)
        self._is_offered = np.column_stack([is_offered, distinct != len(self._choices)])
        self._has_rounds = any(one.first.get(s, a) != a for one in ballots for s, a in one.last.items())
        votes = [backers]
        if self._has_rounds:
            votes.append(self._backers(self._encoded([ballot.first for ballot in ballots])))
        self._of_answers = np.concatenate([part for one in votes for part in (one.sum(2, keepdims=True), one)], axis=2)
        self._of_other = np.column_stack([np.ones(len(labels)), distinct])
        self.problem = self._problem()
        self.solution = solve(self.problem)

    def varied(self, own_vote: float, answers: list[str]) -> "_Design":
        """The same ballots, with this prior for a seat's own weight, and with weights for these answers."""
        other = copy(self)
        other.own_vote = own_vote
        other.answers = answers
        other.problem = other._problem()
        other.solution = solve(other.problem)
        return other

    def weights(self, solution: Solution) -> Weights:
        values = iter(solution.weights.tolist())

        def by_seat() -> dict[str, float]:
            shared = next(values)
            return {seat: round(shared + next(values), PLACES) for seat in self.seats}

        return Weights(
            seats=by_seat(),
            opening=by_seat() if self._has_rounds else {},
            other=round(next(values), PLACES),
            other_per_answer=round(next(values), PLACES),
            answers={answer: round(next(values), PLACES) for answer in self.answers},
        )

    def _problem(self) -> Problem:
        rows, seats, of_votes = self._of_answers.shape
        features = np.zeros((rows, seats + 1, of_votes + 2 + len(self.answers)))
        features[:, :-1, :of_votes] = self._of_answers
        features[:, -1, of_votes : of_votes + 2] = self._of_other
        is_answer = self._last[:, :, None] == np.array([self._codes[answer] for answer in self.answers])
        features[:, :-1, of_votes + 2 :] = is_answer
        if self._choices:  # "None of these" stands for the choices that got no vote.
            left = np.maximum(len(self._choices) - self._of_other[:, 1:], 1)
            features[:, -1, of_votes + 2 :] = ~is_answer.any(axis=1) / left
        votes = [_ANY_VOTE, *[self.own_vote] * seats] * (1 + self._has_rounds)
        spread = np.array([*votes, _OTHER, _OTHER_PER_ANSWER, *[_OWN_ANSWER] * len(self.answers)])
        return Problem(features, self._is_offered, self._truth, spread)

    def _encoded(self, rows: Sequence[Mapping[str, str]]) -> Array:
        codes = self._codes
        cells = [codes.setdefault(row[s], len(codes)) if s in row else _NO_VOTE for row in rows for s in self.seats]
        return np.array(cells, dtype=int).reshape(len(rows), len(self.seats))

    def _backers(self, votes: Array) -> Array:
        """By row, alternative and seat: whether the seat's vote is for it."""
        return np.asarray(self._last[:, :, None] == votes[:, None, :])


def _best_design(subject: Subject, ballots: Sequence[Votes], labels: Sequence[str]) -> _Design:
    """The labels choose: whether the seats are far apart, and whether they lean towards some of the answers."""
    votes = Counter(answer for ballot in ballots for answer in ballot.last.values())
    common = [one for one, number in votes.most_common(_COMMON_ANSWERS) if number >= _COMMON_SHARE * votes.total()]
    best = _Design(subject, ballots, labels)
    best = _likelier(best, best.varied(_OWN_VOTE_IF_FAR_APART, []))
    return _likelier(best, best.varied(best.own_vote, common)) if common else best


def _likelier(one: _Design, other: _Design) -> _Design:
    return max(one, other, key=lambda design: design.solution.evidence)
