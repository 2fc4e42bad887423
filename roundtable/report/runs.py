"""The report of one run."""

from collections import defaultdict
from collections.abc import Sequence

from roundtable.domain.events import Event
from roundtable.domain.runs import Citation, Given, Run, Usage, add_costs
from roundtable.report.movement import movement_of
from roundtable.report.rendering import Format, render
from roundtable.report.transcript import transcript_of
from roundtable.report.wording import models_in, speaker


def run_report(
    run: Run,
    events: Sequence[Event],
    format: Format,  # noqa: A002
    quotes: Sequence[Citation] = (),
    given: Given | None = None,
) -> str:
    """A whole document for a run in any status, given its stored events and the checked quotes of its turns."""
    return render(
        "run",
        format,
        run=run,
        given=given,
        movement=movement_of(run, events),
        spending=_spending(run, events),
        transcript=transcript_of(events, quotes),
        models=models_in(events),
    )


def _spending(run: Run, events: Sequence[Event]) -> dict[str, Usage]:
    """The usage of each agent that called a model, by name."""
    spent: defaultdict[str, Usage] = defaultdict(Usage)
    for event in events:
        if event.type in ("turn.completed", "turn.failed") and event.data["usage"]["model_calls"]:
            spent[speaker(event.scope, event.agent_id)] += Usage(**event.data["usage"])
    by_agent = dict(sorted(spent.items()))
    accounted = sum(spent.values(), Usage())
    # A turn that stopped at a tool call has been paid for, but has no event that says so.
    if run.usage.model_calls > accounted.model_calls:
        by_agent["(unfinished turns)"] = _difference(run.usage, accounted)
    return by_agent


def _difference(whole: Usage, part: Usage) -> Usage:
    return Usage(
        model_calls=whole.model_calls - part.model_calls,
        input_tokens=whole.input_tokens - part.input_tokens,
        output_tokens=whole.output_tokens - part.output_tokens,
        cost_usd=add_costs(whole.cost_usd, part.cost_usd and -part.cost_usd),
        estimated=whole.estimated,
        cached_tokens=whole.cached_tokens - part.cached_tokens,
        reasoning_tokens=whole.reasoning_tokens - part.reasoning_tokens,
    )
