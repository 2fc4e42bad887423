"""A question, and the commands that answer it."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from rich.console import Group, RenderableType
from rich.padding import Padding

from roundtable.cli.forms import Field, fields_of
from roundtable.cli.hints import Hint, Hints
from roundtable.cli.text import styled, unbroken
from roundtable.cli.views.calls import proposals
from roundtable.cli.views.wording import deadline
from roundtable.domain.runs import Pause, PauseKind
from roundtable.domain.text import counted
from roundtable.report.wording import speaker


def question(pause: Pause, *, numbered: bool = True) -> RenderableType:
    """All but a pause's calls and fields, which a dialogue shows one at a time."""
    lines = [_headline(pause)]
    if not pause.calls:
        marks = [f"{number}." for number in numbered_options(pause)] if numbered else []
        for mark, option in zip(marks or "•" * len(pause.options), pause.options, strict=True):
            lines.append(styled((f"  {mark} ", "cyan"), option))
    if pause.url:
        lines.append(unbroken(f"  {pause.url}", "cyan"))
    if pause.assumption and pause.kind != "budget":
        lines.append(styled(("Assumption: ", "dim"), pause.assumption))
    if pause.expires_at:
        lines.append(styled(("Deadline: ", "dim"), deadline(pause.expires_at)))
    return Group(*lines)


def numbered_options(pause: Pause) -> dict[str, str]:
    """The options by their numbers. Empty if a number could be taken for another option."""
    options = {str(number): option for number, option in enumerate(pause.options, start=1)}
    return {} if any(options.get(option, option) != option for option in pause.options) else options


def form_field(field: Field, *, numbered: bool) -> RenderableType:
    about = f": {field.description}" if field.description else ""
    lines = [styled((field.name, "bold"), about, (f" ({field.kind})", "dim"))]
    for number, choice in enumerate(field.choices, start=1):
        lines.append(styled((f"  {number}. " if numbered else "  • ", "cyan"), str(choice)))
    return Group(*lines)


def open_question(pause: Pause, hints: Hints, everyone: Sequence[str] = ()) -> RenderableType:
    """`everyone` is the options that make a command answer the pause's whole group."""
    ways = _WAYS[pause.kind](pause, replace(hints, also=tuple(everyone)))
    # `answer` takes its text as it is, so numbers would mislead here.
    return Group(question(pause, numbered=False), *_particulars(pause), *ways)


def cap_unit(pause: Pause) -> str:
    return "dollars" if "max_cost_usd" in pause.missing_fields else "tokens"


def _headline(pause: Pause) -> RenderableType:
    who = speaker(pause.scope, pause.agent_id)
    lead, words = {
        "approval": (f"{who} needs your approval for {counted(len(pause.calls), 'call')}.", ""),
        "unknown_outcome": (f"A call by {who} was interrupted. ", pause.question),
        "budget": ("Out of budget. ", pause.question),
        "elicitation": (f"A tool of {who} asks: ", pause.question),
    }.get(pause.kind, (f"{who} asks: ", pause.question))
    return styled((lead, "bold yellow"), (words, "bold"))


def _particulars(pause: Pause) -> Iterator[RenderableType]:
    for shown in proposals(pause.calls):
        yield from ("", shown)
    if pause.calls:
        yield ""
    if pause.kind == "elicitation":
        for field in fields_of(pause.answer_schema):
            yield Padding(form_field(field, numbered=False), (0, 0, 0, 2), expand=False)


def _ways_to_clarify(pause: Pause, hints: Hints) -> Iterator[Hint]:
    yield hints.to("To answer", "answer", pause.id, "YOUR ANSWER")
    if pause.assumption:
        yield hints.to("To go on with the assumption", "answer", pause.id, "--decline")


def _ways_to_approve(pause: Pause, hints: Hints) -> Iterator[Hint]:
    several = len(pause.calls) > 1
    yield hints.to("To approve them all" if several else "To approve", "approve", pause.id)
    if several:
        yield hints.to("To approve some, and reject the rest", "approve", pause.id, "--only", "CALL_ID")
    yield hints.to("To reject (--reason tells the model why)", "reject", pause.id)


def _ways_to_recover(pause: Pause, hints: Hints) -> Iterator[Hint]:
    yield hints.to("To run it again", "approve", pause.id)
    yield hints.to("To skip it", "reject", pause.id)


def _ways_to_give_input(pause: Pause, hints: Hints) -> Iterator[Hint]:
    if pause.url:
        yield hints.to("Once that is done (after a login, add the address in quotes)", "answer", pause.id)
    elif fields := fields_of(pause.answer_schema):
        blanks = {field.name: "..." for field in [f for f in fields if f.required] or fields}
        yield hints.to("To answer", "answer", pause.id, "--data", json.dumps(blanks, ensure_ascii=False))
    else:
        yield hints.to("To accept", "answer", pause.id)
    yield hints.to("To decline", "answer", pause.id, "--decline")


def _ways_to_budget(pause: Pause, hints: Hints) -> Iterator[Hint]:
    yield hints.to(f"To go on with a higher cap, in {cap_unit(pause)}", "answer", pause.id, "NEW_CAP")
    yield hints.to("To stop with what has been paid for", "answer", pause.id, "--decline")


_WAYS: dict[PauseKind, Callable[[Pause, Hints], Iterator[Hint]]] = {
    "clarification": _ways_to_clarify,
    "approval": _ways_to_approve,
    "unknown_outcome": _ways_to_recover,
    "elicitation": _ways_to_give_input,
    "budget": _ways_to_budget,
}
