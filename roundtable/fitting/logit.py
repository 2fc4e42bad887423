"""A conditional logit with a normal prior: of each row's alternatives, one is the true one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

_MOST_STEPS = 50
_CLOSE_ENOUGH = 1e-5


@dataclass(frozen=True, slots=True)
class Problem:
    # By row, alternative and feature.
    features: Array
    # By row and alternative: whether the row has it.
    is_offered: Array
    # Each row's true alternative.
    truth: Array
    # Each feature's weight is expected near its `mean`, with this standard deviation.
    spread: Array
    mean: Array | float = 0.0

    def on_rows(self, rows: Array) -> "Problem":
        return Problem(self.features[rows], self.is_offered[rows], self.truth[rows], self.spread, self.mean)


@dataclass(frozen=True, slots=True)
class Solution:
    weights: Array
    # The log of how likely the truth is under the prior, by Laplace's approximation. It compares sets of features.
    evidence: float


def solve(problem: Problem, start: Array | None = None) -> Solution:
    """The likeliest weights, by Newton's method. There is one optimum, so `start` only saves time."""
    features = problem.features
    flat = features.reshape(-1, features.shape[2])
    observed = features[np.arange(len(features)), problem.truth].sum(axis=0)
    precision = problem.spread**-2.0
    weights = np.zeros_like(precision) if start is None else start
    loss, chances = _loss(problem, flat, weights)
    for _ in range(_MOST_STEPS):
        expected = np.einsum("ra,raf->rf", chances, features)
        gradient = expected.sum(axis=0) - observed + precision * (weights - problem.mean)
        hessian = (flat * chances.reshape(-1, 1)).T @ flat - expected.T @ expected + np.diag(precision)
        step = np.linalg.solve(hessian, gradient)
        if gradient @ step < _CLOSE_ENOUGH:
            break
        while (tried := _loss(problem, flat, weights - step))[0] > loss:
            step /= 2
        weights = weights - step
        loss, chances = tried
    return Solution(weights, -loss - np.log(problem.spread).sum() - np.linalg.slogdet(hessian)[1] / 2)


def _loss(problem: Problem, flat: Array, weights: Array) -> tuple[float, Array]:
    """The negative log posterior, and each alternative's chance."""
    scores = np.where(problem.is_offered, (flat @ weights).reshape(problem.is_offered.shape), -np.inf)
    scores -= scores.max(axis=1, keepdims=True)
    odds = np.exp(scores)
    totals = odds.sum(axis=1)
    misfit = np.log(totals).sum() - scores[np.arange(len(scores)), problem.truth].sum()
    return misfit + (((weights - problem.mean) / problem.spread) ** 2).sum() / 2, odds / totals[:, None]
