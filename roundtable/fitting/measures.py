"""What the labelled rows show about the panel and about each seat."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean

from roundtable.domain.calibration import VERDICT, Measured, SeatValue
from roundtable.fitting.acceptance import curve_of
from roundtable.fitting.examples import Pilot
from roundtable.fitting.scoring import Trial, expected_loss, is_unanimous, share, share_right
from roundtable.fitting.sparing import ALLOWED_LOSS, sample_of
from roundtable.fitting.weights import Fit, fit_weights
from roundtable.workflow.weighing.chances import weigh_all
from roundtable.workflow.weighing.subjects import Subject, Votes

# A seat that changes no verdict may still show which are right. This is the least mean squared change in confidence
# that counts: about five points on each row.
_TELLING_CHANGE = 0.0025


def measure(pilot: Pilot, fit: Fit, trials: Sequence[Trial], joint: tuple[float, float]) -> Measured:
    recall = _recall(pilot, trials)
    return Measured(
        labels=len(trials),
        accuracy=share_right(trials),
        plain_accuracy=share([_plain_winner(own, votes) == label for own, votes, label in _labelled(pilot, fit)]),
        recall=recall,
        balanced_accuracy=round(fmean(recall.values()), 4) if recall else None,
        seats=dict(_seat_values(pilot, fit)),
        curve=curve_of([trial.scored(joint) for trial in trials if trial.is_complete]),
        rows=len(pilot.rows),
        unanimous=share([is_unanimous(pilot.subjects, row.votes) for row in pilot.rows]),
    )


def _labelled(pilot: Pilot, fit: Fit) -> Iterator[tuple[Subject, Votes, str]]:
    for example in pilot.examples:
        for name in fit.whole.keys() & example.labels.keys():
            yield pilot.subjects[name], example.votes[name], example.labels[name]


def _plain_winner(subject: Subject, votes: Votes) -> str | None:
    held = Counter(subject.ballot(votes).last.values())
    return max(held, key=held.__getitem__, default=None)


def _recall(pilot: Pilot, trials: Sequence[Trial]) -> dict[str, float]:
    choices = pilot.subjects[VERDICT].choices if VERDICT in pilot.subjects else {}
    with_label = {name: [one for one in trials if one.example.labels[VERDICT] == key] for key, name in choices.items()}
    return {name: share_right(own) for name, own in with_label.items() if own}


def _seat_values(pilot: Pilot, fit: Fit) -> Iterator[tuple[str, SeatValue]]:
    """Judge each seat by what the panel would say without it, after weighing the others anew."""
    subjects = {name: pilot.subjects[name] for name in fit.whole}
    sample = sample_of(pilot.examples)
    with_all = [weigh_all(fit.whole, subjects, row.votes) for row in sample]
    for seat, cost in pilot.costs.items():
        others = [row.with_votes(partial(Votes.without, left_out=seat)) for row in sample]
        weights = fit_weights(subjects, others, folds=0).whole
        pairs = [(weigh_all(weights, subjects, row.votes), full) for row, full in zip(others, with_all, strict=True)]
        adds = fmean(expected_loss(part, full) for part, full in pairs)
        change = fmean((part[name].confidence - full[name].confidence) ** 2 for part, full in pairs for name in full)
        heard = replace(pilot, examples=[row for row in pilot.examples if seat not in row.unheard])
        own = ((subject, votes.first.get(seat), label) for subject, votes, label in _labelled(heard, fit))
        accuracy = share([held is not None and subject.answer(held) == label for subject, held, label in own])
        is_needed = adds > ALLOWED_LOSS or change > _TELLING_CHANGE
        yield seat, SeatValue(accuracy=accuracy, adds=round(adds, 4), cost_usd=cost, is_needed=is_needed)
