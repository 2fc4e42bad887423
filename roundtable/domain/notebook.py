"""Results and summaries as HTML for a notebook, which shows what an object's `_repr_html_` gives."""

import json
from collections.abc import Iterable, Iterator
from html import escape
from typing import TYPE_CHECKING, Any

from roundtable.domain.text import counted

if TYPE_CHECKING:
    from roundtable.domain.batches import BatchSummary
    from roundtable.domain.runs import Result, Run, Tally, Usage

Facts = Iterable[tuple[str, str | None]]

_TEXT = "white-space:pre-wrap;text-align:left;vertical-align:top"
# Without these classes, a notebook would read "$5 or $6" as mathematics.
_NO_MATHEMATICS = "tex2jax_ignore mathjax_ignore"


def result_html(result: "Result") -> str:
    return _html(result.answer, _result_facts(result))


def run_html(run: "Run") -> str:
    review = run.review
    facts = [
        ("Review", f"{review.status.capitalize()}: {review.verdict or _value(review.data)}" if review else None),
        *(_result_facts(run.result) if run.result else ()),
        *(("Question", f"{pause.question} (pause {pause.id})") for pause in run.pauses),
        ("Error", f"{run.error.code}: {run.error.message}" if run.error else None),
        ("Usage", _usage(run.usage)),
        ("Run", f"{run.id}, {run.status}"),
    ]
    return _html(run.result.answer if run.result else run.task, facts)


def summary_html(summary: "BatchSummary") -> str:
    states = ("succeeded", "waiting", "failed", "running", "pending")
    facts = [
        *((state.capitalize(), f"{rows:,}") for state in states if (rows := getattr(summary, state))),
        ("Usage", _usage(summary.usage)),
        ("Output", summary.out),
        ("Stopped", summary.stopped.message if summary.stopped else None),
        *(("Warning", warning) for warning in summary.warnings),
    ]
    return _html(f"{summary.name}: {counted(summary.rows, 'row')}", facts)


def _result_facts(result: "Result") -> Iterator[tuple[str, str | None]]:
    yield "Verdict", result.verdict
    yield "Confidence", None if result.confidence is None else f"{result.confidence:.0%}"
    yield "Votes", _votes(result.tally) if result.tally and not result.fields else None
    for name, field in result.fields.items():
        doubt = " (unsupported)" if field.supported is False else ""
        yield name, f"{_value(field.value)}{doubt}\n{_votes(field.tally)}"
    yield "Data", None if result.data is None or result.fields else _value(result.data)
    yield from (("Dissent", f"{dissent.seat}: {dissent.position}") for dissent in result.dissent)
    yield from (
        ("Verified" if one.verified else "UNVERIFIED", f'{one.source}: "{one.quote}"') for one in result.citations
    )
    yield from (("Absent", f"{absence.seat}: {absence.reason}") for absence in result.absent)
    yield from (("Assumed", assumption) for assumption in result.assumptions)
    yield from (("Warning", warning) for warning in result.warnings)


def _votes(tally: "Tally") -> str:
    groups = [*tally.positions.items(), ("abstained", tally.abstained), ("absent", tally.absent)]
    return "; ".join(f"{position} ({', '.join(seats)})" for position, seats in groups if seats)


def _value(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _usage(usage: "Usage") -> str:
    cost = "" if usage.cost_usd is None else f", ${usage.cost_usd:,.4f}"
    return f"{counted(usage.model_calls, 'call')}, {counted(usage.input_tokens + usage.output_tokens, 'token')}{cost}"


def _html(text: str, facts: Facts) -> str:
    rows = "".join(
        f'<tr><th style="{_TEXT}">{escape(label)}</th><td style="{_TEXT}">{escape(value)}</td></tr>'
        for label, value in facts
        if value
    )
    return f'<div class="{_NO_MATHEMATICS}"><p style="{_TEXT}">{escape(text)}</p><table>{rows}</table></div>'
