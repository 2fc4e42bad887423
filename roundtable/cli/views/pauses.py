"""A question, and the commands that answer it."""

from collections.abc import Callable

from rich.console import Group, RenderableType

from roundtable.cli.hints import Hint, Hints
from roundtable.cli.text import styled
from roundtable.cli.views.wording import deadline
from roundtable.domain.runs import Pause, PauseKind


def question(pause: Pause, *, numbered: bool = True) -> RenderableType:
    marks = [f"{number}." for number in numbered_options(pause)] if numbered else []
    lines = [styled((f"{pause.agent_id} asks: ", "bold yellow"), (pause.question, "bold"))]
    for mark, option in zip(marks or "•" * len(pause.options), pause.options, strict=True):
        lines.append(styled((f"  {mark} ", "cyan"), option))
    if pause.assumption:
        lines.append(styled(("Assumption: ", "dim"), pause.assumption))
    if pause.expires_at:
        lines.append(styled(("Deadline: ", "dim"), deadline(pause.expires_at)))
    return Group(*lines)


def numbered_options(pause: Pause) -> dict[str, str]:
    """The options by their numbers. Empty if a number could be taken for another option."""
    options = {str(number): option for number, option in enumerate(pause.options, start=1)}
    return {} if any(options.get(option, option) != option for option in pause.options) else options


def open_question(pause: Pause, hints: Hints) -> RenderableType:
    # `answer` takes its text as it is, so numbers would mislead here.
    return Group(question(pause, numbered=False), *ways_to_answer(pause, hints))


def ways_to_answer(pause: Pause, hints: Hints) -> list[Hint]:
    return _WAYS[pause.kind](pause, hints)


def _ways_to_clarify(pause: Pause, hints: Hints) -> list[Hint]:
    ways = [hints.to("To answer", "answer", pause.id, "YOUR ANSWER")]
    if pause.assumption:
        ways.append(hints.to("To go on with the assumption", "answer", pause.id, "--decline"))
    return ways


_WAYS: dict[PauseKind, Callable[[Pause, Hints], list[Hint]]] = {"clarification": _ways_to_clarify}
