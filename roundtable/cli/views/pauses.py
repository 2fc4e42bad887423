"""Open questions, with equal ones shown once, and the commands that answer them."""

import json
from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.console import group as grouped
from rich.padding import Padding

from roundtable.cli.forms import Field, fields_of
from roundtable.cli.hints import Hints, option
from roundtable.cli.text import one_line, styled, unbroken
from roundtable.cli.views.calls import proposals
from roundtable.cli.views.layout import SHORT_ID, deadline, local_time
from roundtable.domain.inbox import PauseGroup
from roundtable.domain.runs import Pause, Run
from roundtable.domain.text import counted, excerpt
from roundtable.report.wording import speaker

_SHOWN = 3


def question(pause: Pause, *, numbered: bool = True) -> RenderableType:
    """All but a pause's calls and fields, which a dialogue shows one at a time."""
    lines = [_headline(pause)]
    if not pause.calls:
        marks = [f"{number}." for number in numbered_options(pause)] if numbered else []
        for mark, text in zip(marks or "•" * len(pause.options), pause.options, strict=True):
            lines.append(styled((f"  {mark} ", "cyan"), text))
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
    """A question with the commands that answer it. The options `everyone` make them answer its whole group."""
    ways = [hints.to(why, command, pause.id, *rest, *everyone) for why, command, *rest in _ways_to_answer(pause)]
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
            yield Padding.indent(form_field(field, numbered=False), 2)


def _ways_to_answer(pause: Pause) -> Iterator[tuple[str, ...]]:
    """A purpose for each way, with its command and what follows the pause's id."""
    match pause.kind:
        case "clarification":
            yield "To answer", "answer", "YOUR ANSWER"
            if pause.assumption:
                yield "To go on with the assumption", "answer", "--decline"
        case "approval":
            yield "To approve them all" if len(pause.calls) > 1 else "To approve", "approve"
            if len(pause.calls) > 1:
                yield "To approve some, and reject the rest", "approve", "--only", "CALL_ID"
            yield "To reject (--reason tells the model why)", "reject"
        case "unknown_outcome":
            yield "To run it again", "approve"
            yield "To skip it", "reject"
        case "elicitation":
            yield _way_to_give_input(pause)
            yield "To decline", "answer", "--decline"
        case "budget":
            yield f"To go on with a higher cap, in {cap_unit(pause)}", "answer", "NEW_CAP"
            yield "To stop with what has been paid for", "answer", "--decline"


def _way_to_give_input(pause: Pause) -> tuple[str, ...]:
    if pause.url:
        return "Once that is done (after a login, add the address in quotes)", "answer"
    if fields := fields_of(pause.answer_schema):
        blanks = {field.name: "..." for field in [one for one in fields if one.required] or fields}
        return "To answer", "answer", "--data", json.dumps(blanks, ensure_ascii=False)
    return "To accept", "answer"


def group_list(groups: Sequence[PauseGroup], hints: Hints, batch: str | None) -> Iterator[RenderableType]:
    for number, group in enumerate(groups):
        if number:
            yield ""
        yield askers(group)
        everyone = ["--all", *option("--batch", batch)] if len(group.pauses) > 1 else []
        yield open_question(representative(group), hints, everyone)


@grouped()  # Only in a Rich group are the lines cut at the terminal's edge.
def askers(group: PauseGroup) -> Iterator[RenderableType]:
    first, *others = pauses = group.pauses
    if not others:
        asked = f"Run {first.run_id[:SHORT_ID]}, {local_time(first.created_at)}"
        yield one_line(f"{asked}: {excerpt(first.task, 120)}", "dim")
        return
    yield styled((f"Asked {len(pauses):,} times", "bold cyan"), (f", since {local_time(first.created_at)}", "dim"))
    for pause in pauses[:_SHOWN]:
        line = one_line(f"{pause.run_id[:SHORT_ID]} {excerpt(pause.task, 120)}", "dim")
        line.pad_left(2)
        yield line
    if more := len(pauses[_SHOWN:]):
        yield styled(f"  and {more:,} more", style="dim")


def representative(group: PauseGroup) -> Pause:
    """The first pause, without passing off its own assumption or deadline as that of all."""
    first = group.pauses[0]
    assumptions = {pause.assumption for pause in group.pauses}
    assumption = first.assumption if all(assumptions) else None
    if assumption and len(assumptions) > 1:
        assumption = f"each has its own, such as: {assumption}"
    earliest = min((pause.expires_at for pause in group.pauses if pause.expires_at), default=None)
    return first.model_copy(update={"assumption": assumption, "expires_at": earliest})


def how_to_go_on(runs: Sequence[Run], hints: Hints) -> Iterator[RenderableType]:
    """How to go on with runs whose answers were only stored."""
    if hints.url:  # The server goes on by itself.
        return
    for batch in dict.fromkeys(run.batch for run in runs if run.batch):
        yield styled(f"To go on, run the batch '{batch}' again.")
    loose = list(dict.fromkeys(run.id for run in runs if not run.batch))
    for run_id in loose[:_SHOWN]:
        yield hints.to(f"To go on with run {run_id[:SHORT_ID]}", "resume", run_id)
    if more := len(loose[_SHOWN:]):
        yield hints.to(f"To find the {counted(more, 'other run')} to resume", "runs", "--status", "queued")
