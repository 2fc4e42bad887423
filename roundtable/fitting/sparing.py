"""Planning `stop_when_sure`: the order of the seats, weights for each number asked, and how sure is sure enough."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import takewhile

import numpy as np

from roundtable.domain.calibration import Acceptance, Calibration, Rule, Sparing, Weights
from roundtable.fitting.acceptance import acceptance_of
from roundtable.fitting.examples import Example, Pilot, Target
from roundtable.fitting.logit import Array
from roundtable.fitting.scoring import Trial, expected_loss, is_unanimous, random_sample, share, share_right
from roundtable.fitting.weights import Fit, fit_weights, folds_of
from roundtable.workflow.weighing.chances import least_confidence, weigh_all
from roundtable.workflow.weighing.sparing import Interim
from roundtable.workflow.weighing.subjects import RunVotes, Subject, Votes

# The accuracy that sparing may be expected to cost. The true loss varies around it, and should stay under twice this.
ALLOWED_LOSS = 0.0025
# Orders and thresholds are compared on at most so many rows.
SAMPLE_ROWS = 1000
# The share of the rows that sparing may be expected to send to a person, although all the seats would have sufficed.
_ALLOWED_REVIEWS = 0.1
# Mean confidences that are this close count as equal.
_SLACK = 0.01
_THRESHOLDS = [percent / 100 for percent in range(50, 101)]

Stages = Mapping[int, Mapping[str, Weights]]


@dataclass(frozen=True, slots=True)
class Policy:
    """All that decides where a run stops, from all labels or from those outside a fold."""

    order: Sequence[str]
    rule: Rule
    stages: Stages
    full: Mapping[str, Weights]
    threshold: float | None

    @classmethod
    def of(cls, calibration: Calibration) -> "Policy":
        sparing = calibration.sparing
        assert sparing
        return cls(sparing.order, sparing.rule, sparing.stages, calibration.weights, calibration.acceptance.threshold)


@dataclass(frozen=True, slots=True)
class _Plan:
    order: Sequence[str]
    rule: Rule
    # The fewest seats that were enough for any row.
    first: int
    cost: float


def fit_sparing(
    pilot: Pilot, full: Fit, joint: tuple[float, float], target: Target, accepted: Acceptance
) -> Sparing | None:
    """None if no seat could be spared on any row. `accepted` is what a vote of all the seats gets accepted."""
    if len(pilot.costs) < 2:
        return None
    plan = min((_plan_for(pilot, full, order, accepted) for order in _orders(pilot, full)), key=lambda plan: plan.cost)
    fits = {number: _fit_stage(pilot, full, plan.order[:number]) for number in range(plan.first, len(plan.order))}
    if not fits:
        return None
    policies = [
        Policy(plan.order, plan.rule, {number: fit.folds[at] for number, fit in fits.items()}, own, accepted.threshold)
        for at, own in enumerate(full.folds)
    ]
    folds = folds_of(len(pilot.examples)) + folds_of(len(pilot.unlabelled))
    stops = [until_sure(pilot.subjects, policies[at], row.votes) for row, at in zip(pilot.rows, folds, strict=True)]
    trials = [Trial(row, stop.weighed) for row, stop in zip(pilot.examples, stops, strict=False)]
    stages = {number: fit.whole for number, fit in fits.items()}
    final = Policy(plan.order, plan.rule, stages, full.whole, accepted.threshold)
    as_fitted = [Trial(row, until_sure(pilot.subjects, final, row.votes).weighed) for row in pilot.examples]
    return Sparing(
        order=list(plan.order),
        stages=stages,
        rule=plan.rule,
        acceptance=acceptance_of(random_sample(trials, joint), random_sample(as_fitted, joint), target),
        accuracy=share_right(trials),
        calls_spared=round(sum(len(stop.unasked) for stop in stops) / len(stops) / len(plan.order), 4),
        unanimous=share([is_unanimous(pilot.subjects, stop.votes) for stop in stops]),
    )


def sample_of(rows: Sequence[Example]) -> list[Example]:
    return [rows[at] for at in np.random.default_rng(0).permutation(len(rows))[:SAMPLE_ROWS]]


def _prices(pilot: Pilot) -> dict[str, float]:
    """Each seat's price. Unless all are known, every call counts the same."""
    known = {seat: cost for seat, cost in pilot.costs.items() if cost is not None}
    if len(known) < len(pilot.costs) or not any(known.values()):
        return dict.fromkeys(pilot.costs, 1)
    # Even a free seat takes time.
    return {seat: max(cost, max(known.values()) / 1000) for seat, cost in known.items()}


def _orders(pilot: Pilot, full: Fit) -> list[tuple[str, ...]]:
    """The orders worth trying: by what a seat tells, and by what it tells for its price."""
    prices = _prices(pilot)
    tells = {
        seat: sum(abs(one.seats.get(seat, 0) + one.opening.get(seat, 0)) for one in full.whole.values())
        for seat in prices
    }
    by_weight = sorted(prices, key=lambda seat: -tells[seat])
    by_value = sorted(prices, key=lambda seat: -tells[seat] / prices[seat])
    return list(dict.fromkeys([tuple(by_weight), tuple(by_value)]))


def _fit_stage(pilot: Pilot, full: Fit, seats: Sequence[str], *, is_trial: bool = False) -> Fit:
    subjects = {name: pilot.subjects[name] for name in full.whole}
    examples = sample_of(pilot.examples) if is_trial else pilot.examples
    opening = [example.with_votes(partial(Votes.opening, seats=seats)) for example in examples]
    return fit_weights(subjects, opening, folds=0 if is_trial else len(full.folds))


def _plan_for(pilot: Pilot, full: Fit, order: Sequence[str], accepted: Acceptance) -> _Plan:
    """The lowest thresholds that should lose little accuracy and few accepted rows, and what a row then costs."""
    stages = {number: _fit_stage(pilot, full, order[:number], is_trial=True).whole for number in range(1, len(order))}
    sample = [row.votes for row in sample_of(pilot.rows)]
    steps = ((_steps(pilot.subjects, order, stages, full.whole, votes), votes) for votes in sample)
    table = np.array([list(_outlook(pilot, full.whole, *own, accepted.threshold)) for own in steps])
    sure, losses, confidences, could_be_accepted = np.moveaxis(table, 2, 0)
    rows = np.arange(len(table))

    def stops(sure_at: float, floor: float) -> Array:
        may_stop = (sure >= sure_at) & ((confidences >= floor) | (could_be_accepted == 0))
        return np.asarray(may_stop.argmax(axis=1))

    def keeps_accuracy(sure_at: float) -> bool:
        return bool(losses[rows, stops(sure_at, 0)].mean() <= ALLOWED_LOSS)

    def keeps_rows(floor: float) -> bool:
        return (
            _rows_lost(confidences[:, -1], confidences[rows, stops(sure_at, floor)], accepted.share) <= _ALLOWED_REVIEWS
        )

    sure_at = min(takewhile(keeps_accuracy, _THRESHOLDS[::-1]), default=1.0)
    floor = next(filter(keeps_rows, [0, *_THRESHOLDS]), 1.0)
    asked = stops(sure_at, floor)
    prices = _prices(pilot)
    cost = np.cumsum([prices[seat] for seat in order])[asked].mean()
    return _Plan(order, Rule(sure_at=sure_at, floor=floor), int(asked.min()) + 1, float(cost))


def _rows_lost(in_full: Array, early: Array, accepted: float) -> float:
    """By what share fewer rows can be taken, given these confidences, that are on average as sure as the accepted."""
    surest = np.sort(in_full)[::-1][: round(accepted * len(in_full))]
    if not len(surest):
        return 0
    values, counts = np.unique(-early, return_counts=True)
    means = np.cumsum(-values * counts) / np.cumsum(counts)
    return accepted - float(counts[means >= surest.mean() - _SLACK].sum() / len(early))


def _outlook(
    pilot: Pilot, full: Mapping[str, Weights], steps: Iterable[Interim], votes: RunVotes, threshold: float | None
) -> Iterator[tuple[float, float, float, bool]]:
    """After each seat: the sureness, the expected loss, the confidence, and whether the row could yet be accepted."""
    in_full = weigh_all(full, pilot.subjects, votes)
    for one in steps:
        loss = expected_loss(one.weighed, in_full)
        yield one.sureness, loss, least_confidence(one.weighed), one.could_reach(threshold)
    yield 1, 0, least_confidence(in_full), False


def until_sure(subjects: Mapping[str, Subject], policy: Policy, votes: RunVotes) -> Interim:
    """Where a run would stop, whose seats have these votes to give."""
    for interim in _steps(subjects, policy.order, policy.stages, policy.full, votes):
        if interim.is_enough(policy.rule, policy.threshold):
            return interim
    return Interim(subjects, votes, weigh_all(policy.full, subjects, votes), policy.full, ())


def _steps(
    subjects: Mapping[str, Subject], order: Sequence[str], stages: Stages, full: Mapping[str, Weights], votes: RunVotes
) -> Iterator[Interim]:
    for number, weights in stages.items():
        so_far = {name: own.opening(order[:number]) for name, own in votes.items()}
        yield Interim(subjects, so_far, weigh_all(weights, subjects, so_far), full, order[number:])
