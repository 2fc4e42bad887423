"""Accuracy against the share of rows accepted, and against cost, laid out for a small SVG chart."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count, groupby
from typing import NamedTuple

from roundtable.domain.runs import Result, Usage
from roundtable.report.scoring import Agreement, Score
from roundtable.report.wording import dollars, percent

_LEFT, _RIGHT, _TOP, _BOTTOM = 46, 440, 14, 224
_LINE_HEIGHT = 14
_LETTER_WIDTH = 7
# A calibration gives nearly every row a confidence of its own, and a reader needs only some of those steps.
_MOST_STEPS = 20


class Step(NamedTuple):
    """The surest rows, down to those that are `least` sure, with their share of all and their score."""

    least: str
    share: float
    score: Score


class Tick(NamedTuple):
    at: float
    text: str


@dataclass(frozen=True, slots=True)
class Point:
    x: float
    y: float
    # The ends of its 95% interval.
    low: float
    high: float
    title: str
    name: str = ""
    name_y: float = 0

    @property
    def is_named_leftwards(self) -> bool:
        return self.x + _LETTER_WIDTH * len(self.name) > _RIGHT


@dataclass(frozen=True, slots=True)
class Chart:
    x_title: str
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    points: list[Point]
    is_line: bool
    frame: tuple[int, int, int, int] = (_LEFT, _RIGHT, _TOP, _BOTTOM)


def acceptance_steps(marked: Iterable[tuple[Result, bool]]) -> list[Step]:
    """How right the accepted rows are, as ever less sure ones are accepted. Equally sure rows go together."""
    results = [(result, is_right) for result, is_right in marked if result.tally]
    by_confidence = all(result.confidence is not None for result, _ in results)
    ranked = sorted(((_sureness(result, by_confidence), is_right) for result, is_right in results), reverse=True)
    steps: list[Step] = []
    right = total = 0
    for (_, least), group in groupby(ranked, key=lambda one: one[0]):
        marks = [is_right for _, is_right in group]
        right += sum(marks)
        total += len(marks)
        share = total / len(ranked)
        if not by_confidence or share == 1 or share - (steps[-1].share if steps else 0) >= 1 / _MOST_STEPS:
            steps.append(Step(least, share, Score(right, total)))
    return steps


def acceptance_chart(steps: Sequence[Step]) -> Chart | None:
    if len(steps) < 2:
        return None
    y_of, y_ticks = _accuracy_axis([step.score for step in steps])
    points = [
        _point(_x(step.share), y_of, step.score, f"{step.least} or surer: {percent(step.share)} of rows")
        for step in steps
    ]
    ticks = [Tick(_x(part / 4), percent(part / 4)) for part in range(5)]
    return Chart("Share of rows accepted, the surest first", ticks, y_ticks, points, is_line=True)


def cost_chart(answerers: Mapping[str, tuple[Score, Usage | None]]) -> Chart | None:
    """A point for each way to get answers. If one has no price, all are compared in tokens."""
    known = {name: (score, usage) for name, (score, usage) in answerers.items() if usage and score.total}
    in_dollars = all(usage.cost_usd for _, usage in known.values())
    costs = {
        name: ((usage.cost_usd or 0) * 100 if in_dollars else usage.input_tokens + usage.output_tokens) / score.total
        for name, (score, usage) in known.items()
    }
    if len(costs) < 2 or not max(costs.values()):
        return None
    step = _round_step(max(costs.values()) / 4)
    parts = math.ceil(round(max(costs.values()) / step, 9))
    worded: Callable[[float], str] = dollars if in_dollars else "{:,.0f}".format
    y_of, y_ticks = _accuracy_axis([score for score, _ in known.values()])
    dots = [
        _point(_x(costs[name] / step / parts), y_of, score, f"{name}: {worded(costs[name])}", name)
        for name, (score, _) in known.items()
    ]
    ticks = [Tick(_x(part / parts), f"{'$' * in_dollars}{part * step:,.10g}") for part in range(parts + 1)]
    return Chart(
        "Cost per 100 rows" if in_dollars else "Tokens per row", ticks, y_ticks, _with_names_apart(dots), is_line=False
    )


def _with_names_apart(dots: Sequence[Point]) -> list[Point]:
    """Give each name the line nearest to its dot on which it covers no other dot or name."""
    taken = [(dot.x - 4, dot.x + 4, dot.y) for dot in dots]
    named = []
    for dot in sorted(dots, key=lambda dot: (dot.y, dot.x)):
        width = _LETTER_WIDTH * len(dot.name)
        left = dot.x - 8 - width if dot.is_named_leftwards else dot.x + 8
        beside = [y for start, end, y in taken if start < left + width and left < end]
        lines = (dot.y + side * away * _LINE_HEIGHT / 2 for away in count() for side in (1, -1))
        line = next(y for y in lines if all(abs(y - other) >= _LINE_HEIGHT - 1 for other in beside))
        taken.append((left, left + width, line))
        named.append(replace(dot, name_y=line))
    return named


def _sureness(result: Result, by_confidence: bool) -> tuple[Agreement | float, str]:
    assert result.tally
    if by_confidence and result.confidence is not None:
        return result.confidence, f"{percent(result.confidence, 1)} confidence"
    agreement = Agreement.of(result.tally)
    return agreement, str(agreement)


def _x(part: float) -> float:
    return round(_LEFT + part * (_RIGHT - _LEFT), 1)


def _accuracy_axis(scores: Sequence[Score]) -> tuple[Callable[[float], float], list[Tick]]:
    """The axis ends at 100%, and begins at the round figure below every interval."""
    lowest = min(score.interval[0] for score in scores)
    step = next(size for size in (0.02, 0.05, 0.1, 0.2) if 1 - lowest <= 5 * size)
    parts = math.ceil(round((1 - lowest) / step, 9))

    def y_of(accuracy: float) -> float:
        return round(_TOP + (1 - accuracy) / (parts * step) * (_BOTTOM - _TOP), 1)

    return y_of, [Tick(y_of(1 - part * step), percent(abs(1 - part * step))) for part in range(parts + 1)]


def _point(x: float, y_of: Callable[[float], float], score: Score, about: str, name: str = "") -> Point:
    low, high = score.interval
    return Point(x, y_of(score.accuracy), y_of(low), y_of(high), f"{about}, {percent(score.accuracy, 1)} right", name)


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(size * power for size in (1, 2, 5, 10) if size * power >= least)
