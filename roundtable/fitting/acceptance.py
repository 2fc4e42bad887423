"""Which rows to accept: the lowest threshold of confidence that passes an exact binomial test.

Thresholds are tested in a fixed order, and the first failure ends it, so trying several spends no extra risk.
The order starts where the confidences alone make a pass likeliest.
"""

import math
from collections.abc import Sequence
from itertools import takewhile
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from roundtable.domain.calibration import Acceptance, CurvePoint
from roundtable.fitting.examples import Target
from roundtable.fitting.logit import Array

# Thresholds are a twentieth of the rows apart.
_STEPS = 20
# Confidences are flat if they expect the surer rows to be wrong at least this share as often as all rows.
_FLAT = 0.6


class Scored(NamedTuple):
    """A labelled row and how it came out. A row of fields has no one `verdict` or `label`."""

    confidence: float
    is_right: bool
    verdict: str | None = None
    label: str | None = None


class _Test(NamedTuple):
    """That fewer than `rate` of such rows are errors. `expected` is how many errors the confidences foretell."""

    rows: int
    errors: int
    expected: float
    rate: float

    @property
    def expected_rate(self) -> float:
        return self.expected / max(self.rows, 1)

    def passes(self, risk: float) -> bool:
        return self.errors <= _most_errors(self.rows, self.rate, risk)

    def power(self, on_all_rows: "_Test", risk: float) -> float:
        """The chance of passing. Noisy confidences pick the surest rows, so only half their lead is trusted."""
        if (allowed := _most_errors(self.rows, self.rate, risk)) < 0:
            return 0
        rate = (self.expected_rate + min(on_all_rows.expected_rate, self.rate)) / 2
        return float(_binomial_cdf(self.rows, rate)[allowed])


def acceptance_of(rows: Sequence[Scored], as_fitted: Sequence[Scored], target: Target) -> Acceptance:
    """`rows` are scored by weights that did not see them, and `as_fitted` are the same rows under the final weights.

    A threshold must pass on both. The folds spread rows with equal votes over several confidences, so a threshold can
    pass on a part of such rows, where the final weights would accept them all.
    """
    tests = {threshold: _tests(rows, threshold, target) for threshold in _thresholds(rows)}
    order = list(tests)
    start = _start(list(tests.values()), target.risk) if tests else 0
    passed = list(takewhile(lambda threshold: _all_pass(tests[threshold], target), order[start:]))
    for threshold in reversed(passed):
        if _all_pass(final := _tests(as_fitted, threshold, target), target):
            return Acceptance(threshold=threshold, share=final[0].rows / len(rows))
    needed = min(
        (max(_labels_needed(test, len(rows), target.risk) for test in own) for own in tests.values()), default=0
    )
    return Acceptance(threshold=None, share=0, labels_needed=needed or _rows_for(0, 1 - target.accuracy, target.risk))


def curve_of(rows: Sequence[Scored]) -> list[CurvePoint]:
    tests = {threshold: _tests(rows, threshold, Target())[0] for threshold in _thresholds(rows)}
    return [
        CurvePoint(share=round(test.rows / len(rows), 4), confidence=at, accuracy=round(1 - test.errors / test.rows, 4))
        for at, test in tests.items()
    ]


def _start(tests: Sequence[list[_Test]], risk: float) -> int:
    """The place of the threshold to test first. It must not depend on which rows were right."""
    on_all_rows = tests[-1]
    pairs = (zip(own, on_all_rows, strict=True) for own in tests)
    likeliest = int(np.argmax([math.prod(test.power(widest, risk) for test, widest in own) for own in pairs]))
    # Where one seat decides, the confidences barely tell rows apart, and a part of the rows only has fewer labels.
    is_flat = tests[likeliest][0].expected_rate >= _FLAT * on_all_rows[0].expected_rate
    return len(tests) - 1 if is_flat and all(test.expected_rate < test.rate for test in on_all_rows) else likeliest


def _all_pass(tests: Sequence[_Test], target: Target) -> bool:
    return all(test.passes(target.risk) for test in tests)


def _thresholds(rows: Sequence[Scored]) -> list[float]:
    """From the highest down. A row with no verdict has a confidence of 0, and is never accepted."""
    ranked = sorted((row.confidence for row in rows if row.confidence), reverse=True)
    places = (math.ceil(len(ranked) * step / _STEPS) for step in range(1, _STEPS + 1))
    return list(dict.fromkeys(ranked[place - 1] for place in places if place))


def _tests(rows: Sequence[Scored], threshold: float, target: Target) -> list[_Test]:
    """All that must pass at a threshold. The test of accuracy comes first."""
    accepted = [row for row in rows if row.confidence >= threshold]
    wrong = [row for row in accepted if not row.is_right]
    tests = [_Test(len(accepted), len(wrong), sum(1 - row.confidence for row in accepted), 1 - target.accuracy)]
    for label, recall in target.recall.items():
        with_label = sum(row.label == label for row in rows)
        expected = sum(1 - row.confidence for row in accepted if row.verdict != label)
        tests.append(_Test(with_label, sum(row.label == label for row in wrong), expected, 1 - recall))
    return tests


def _labels_needed(test: _Test, labels: int, risk: float) -> int:
    """About how many more labels the test needs, if they are like those so far. If that is hopeless, very many."""
    rows = _rows_for(test.errors, test.rate, risk)
    seen = (test.errors + test.expected) / (2 * test.rows) if test.errors else 0
    # Within a tenth of the allowed rate, the estimate would only be noise.
    margin = max(test.rate - seen, test.rate / 10)
    if seen:
        rows = max(rows, math.ceil(NormalDist().inv_cdf(1 - risk) ** 2 * test.rate * (1 - test.rate) / margin**2))
    return max(math.ceil(labels * (rows / max(test.rows, 1) - 1)), math.ceil(labels / 10))


def _rows_for(errors: int, rate: float, risk: float) -> int:
    """About the fewest rows among which so many errors pass."""
    rows = math.ceil(math.log(risk) / math.log1p(-rate))
    while _binomial_cdf(rows, rate, errors)[-1] > risk:
        rows += math.ceil(rows / 10)
    return rows


def _most_errors(rows: int, rate: float, risk: float) -> int:
    """The most errors that are still too few to be chance at this rate, or -1."""
    return int(np.searchsorted(_binomial_cdf(rows, rate), risk, side="right")) - 1


def _binomial_cdf(rows: int, rate: float, up_to: int | None = None) -> Array:
    """The chance of at most 0, 1, 2... errors."""
    rate = min(max(rate, 1e-12), 1 - 1e-12)
    errors = np.arange(rows if up_to is None else min(rows, up_to))
    steps = np.log((rows - errors) / (errors + 1) * rate / (1 - rate))
    return np.cumsum(np.exp(rows * math.log1p(-rate) + np.concatenate([[0], steps.cumsum()])))
