"""How far a count of right answers can be trusted."""

from math import sqrt
from statistics import NormalDist

SIGNIFICANCE = 0.05
_Z = NormalDist().inv_cdf(1 - SIGNIFICANCE / 2)


def wilson_interval(right: int, total: int) -> tuple[float, float]:
    """The 95% score interval. Unlike the usual approximation, it holds for few rows and near 0% or 100%."""
    middle = (right + _Z**2 / 2) / (total + _Z**2)
    reach = _Z * sqrt(right * (total - right) / total + _Z**2 / 4) / (total + _Z**2)
    return max(0.0, middle - reach), min(1.0, middle + reach)


def mcnemar(only_one: int, only_other: int) -> float:
    """The exact two-sided p-value for two answerers of the same rows, from the rows that just one got right."""
    differing = only_one + only_other
    tail, ways = 0, 1
    for fewer in range(min(only_one, only_other) + 1):
        tail += ways
        ways = ways * (differing - fewer) // (fewer + 1)
    return min(1.0, 2 * tail / (1 << differing))
