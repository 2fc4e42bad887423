"""The rows that a calibration is fitted on, and what it is to promise."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from roundtable.domain.calibration import ACCURACY, RISK
from roundtable.workflow.weighing.subjects import RunVotes, Subject, Votes

# With fewer, the weights would be little but their prior.
FEWEST_LABELS = 10


@dataclass(frozen=True, slots=True)
class Target:
    """What to promise. A row is missed for a label in `recall` if it has that label, and is accepted as another."""

    accuracy: float = ACCURACY
    risk: float = RISK
    recall: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Example:
    """A row's votes, and the right answer for each subject that has a label, as `Subject.answer` spells it."""

    votes: RunVotes
    labels: Mapping[str, str]
    # Whether it was labelled without regard to its result. Only such rows can test a promise.
    is_random: bool = True
    # The seats that the first round left out, spared or found absent.
    unheard: Collection[str] = ()

    def with_votes(self, change: Callable[[Votes], Votes]) -> "Example":
        return replace(self, votes={name: change(votes) for name, votes in self.votes.items()})


@dataclass(frozen=True, slots=True)
class Pilot:
    """A batch as the fit sees it. `examples` have a label, and `unlabelled` rows only show how the seats vote."""

    subjects: Mapping[str, Subject]
    # What each seat's first round costs for a row, or None if that is unknown.
    costs: Mapping[str, float | None]
    examples: Sequence[Example]
    unlabelled: Sequence[Example] = ()

    @property
    def rows(self) -> list[Example]:
        return [*self.examples, *self.unlabelled]

    @property
    def labelled_subjects(self) -> dict[str, Subject]:
        """The verdict or the fields that have enough labels to be weighed."""
        labels = Counter(name for example in self.examples for name in example.labels)
        return {name: subject for name, subject in self.subjects.items() if labels[name] >= FEWEST_LABELS}
