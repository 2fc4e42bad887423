"""Scoring labelled rows, each by the weights that were fitted without it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from roundtable.domain.calibration import VERDICT
from roundtable.fitting.acceptance import Scored
from roundtable.fitting.examples import Example
from roundtable.fitting.weights import Fit, fit_joint, folds_of
from roundtable.workflow.weighing.chances import Weighed, confidence_in_all, weigh_all
from roundtable.workflow.weighing.subjects import RunVotes, Subject


@dataclass(frozen=True, slots=True)
class Trial:
    """How an example came out."""

    example: Example
    weighed: Mapping[str, Weighed]

    @property
    def is_complete(self) -> bool:
        """Whether all that was weighed has a label."""
        return self.weighed.keys() <= self.example.labels.keys()

    @property
    def is_right(self) -> bool:
        return all(one.winner == self.example.labels[name] for name, one in self.weighed.items())

    def scored(self, joint: tuple[float, float]) -> Scored:
        verdict = self.weighed[VERDICT].winner if VERDICT in self.weighed else None
        return Scored(confidence_in_all(self.weighed, joint), self.is_right, verdict, self.example.labels.get(VERDICT))


def trials_of(fit: Fit, subjects: Mapping[str, Subject], examples: Sequence[Example]) -> list[Trial]:
    folds = folds_of(len(examples))
    return [Trial(one, weigh_all(fit.folds[at], subjects, one.votes)) for one, at in zip(examples, folds, strict=True)]


def as_fitted(fit: Fit, subjects: Mapping[str, Subject], examples: Sequence[Example]) -> list[Trial]:
    """The examples under the final weights, which have seen them."""
    return [Trial(one, weigh_all(fit.whole, subjects, one.votes)) for one in examples]


def joint_of(trials: Sequence[Trial]) -> tuple[float, float]:
    complete = [trial for trial in trials if trial.is_complete]
    return fit_joint([trial.weighed for trial in complete], [trial.is_right for trial in complete])


def random_sample(trials: Sequence[Trial], joint: tuple[float, float]) -> list[Scored]:
    """The rows that can test a promise."""
    return [trial.scored(joint) for trial in trials if trial.is_complete and trial.example.is_random]


def share_right(trials: Sequence[Trial]) -> float:
    """Of all labelled verdicts or fields."""
    labels = ((trial.weighed.get(name), label) for trial in trials for name, label in trial.example.labels.items())
    return share([weighed.winner == label for weighed, label in labels if weighed])


def expected_loss(part: Mapping[str, Weighed], full: Mapping[str, Weighed]) -> float:
    """The accuracy lost by taking the winners among some of the seats, by the chances that all of them give."""
    lost = (max(one.chances.values(), default=0) - one.chances.get(part[n].winner or "", 0) for n, one in full.items())
    return sum(lost) / len(full)


def is_unanimous(subjects: Mapping[str, Subject], votes: RunVotes) -> bool:
    answers = [len(set(map(subject.answer, votes[name].last.values()))) for name, subject in subjects.items()]
    return max(answers) == 1


def share(flags: Sequence[bool]) -> float:
    return round(sum(flags) / len(flags), 4) if flags else 0
