"""A run's facts in words. The terminal, the reports and the web app all say these, and only lay them out."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from rich.filesize import decimal

from roundtable.domain.batches import Spending
from roundtable.domain.events import Event
from roundtable.domain.runs import Citation, Result, Review, Run, Tally, Usage
from roundtable.domain.text import counted
from roundtable.workflow.fields.values import in_words
from roundtable.workflow.vote import NO_DISSENT_LINE, votes_in

Tone = Literal["event", "person", "trouble"]

STATES = {
    "succeeded": "Answered",
    "waiting_input": "Waiting",
    "failed": "Failed",
    "cancelled": "Cancelled",
    "running": "Running",
    "queued": "Queued",
    "pending": "Pending",
}
PAUSES = {
    "clarification": "has a question",
    "elicitation": "passes on a tool's question",
    "approval": "needs approval",
    "unknown_outcome": "was interrupted in a tool call",
    "budget": "reached the spending cap",
}
# What an agent does in its turn. A seat in a round needs no such words.
ACTIONS = {
    "peer_ranking": "ranks the drafts",
    "synthesis": "writes the answer",
    "code_task": "reports",
    "flow": "replies",
}
LOADING = {"download": "Downloading", "convert": "Converting", "load": "Loading"}
AGREEMENT = "Agreement"
JUDGED = "The chair judged which seats agree."
FIELD_KEY = (
    "A missed value is null where one was expected, and an invented one stands where null was. A whole row is right"
    " if all its expected fields are. Blank and unreadable labels are left out."
)
CUT_OFF = "The reply was cut off at its token limit."
NOT_FOUND = "not found in the source"

_STOPS = {
    "direct": "the manager answered alone",
    "unanimous": "the seats agreed",
    "finished": "no further round was needed",
    "stalled": "no seat changed its position",
    "max_rounds": "the last round was reached",
    "budget": "the spending cap was reached, so it answered with what had been paid for",
}
_ROUTES = {
    "clarification": "decides to ask",
    "direct": "answers alone",
    "dispatch": "calls a round",
    "finish": "ends the discussion",
    "code": "hands the task to the table's code program",
}
_OVERRULED = {"rule": " (by the table's rules)", "fallback": " (as a fallback)"}
# By an event's type, or its type and reason: a tone, a headline and a detail. The event's data fills the braces.
_EVENTS: dict[str, tuple[Tone, str, str]] = {
    "direct.skipped": ("event", "The manager gave no answer of its own, so every seat is asked.", ""),
    "direct.skipped code_task": ("event", "The manager cannot do a code task alone, so every seat is asked.", ""),
    "direct.skipped expected_files": (
        "event",
        "The manager cannot write the expected files alone, so every seat is asked.",
        "",
    ),
    "direct.skipped fields": ("event", "The fields need a vote, so every seat is asked.", ""),
    "session.escalated": ("event", "The last answer was the manager's alone. This one goes to the panel.", ""),
    "step.completed": ("event", "Step {step}", "{result}"),
    "step.failed": ("trouble", "Step {step} failed", "{message}"),
    "seats.spared": ("event", "The vote is sure enough, so the other seats are spared.", ""),
    "run.recovered": ("event", "Going on from where the run stopped.", ""),
    "run.resumed retry": ("event", "The run is resumed.", ""),
    "run.interjected": ("person", "A note for the manager", "{text}"),
    "pause.closed": ("event", "The question closed unanswered ({status}).", ""),
    "run.deferred": ("event", "{message} That may take a day. You may leave, and resume the run later.", ""),
    "run.retrying": ("trouble", "Attempt {attempt} follows in {delay_seconds}s, after {code}", "{message}"),
    "validation.failed": ("trouble", "The result failed its checks", "{reason}"),
    "run.failed": ("trouble", "The run failed ({code})", "{message}"),
    "run.cancelled": ("trouble", "The run was cancelled.", ""),
    "run.cancelled operator": ("trouble", "The run was cancelled.", "{cancelled_by} stopped it."),
}
# The web app's scripts describe events as they arrive, from these.
FOR_SCRIPTS = {
    "STATES": STATES,
    "PAUSES": PAUSES,
    "ACTIONS": ACTIONS,
    "LOADING": LOADING,
    "AGREEMENT": AGREEMENT,
    "NO_DISSENT_LINE": NO_DISSENT_LINE,
    "CUT_OFF": CUT_OFF,
    "ROUTES": _ROUTES,
    "OVERRULED": _OVERRULED,
    "EVENTS": _EVENTS,
}


@dataclass(frozen=True, slots=True)
class Fact:
    """One thing to know about a result. `seat` is whom it is about, and `hint` explains a figure."""

    label: str
    text: str
    seat: str = ""
    hint: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, [self.seat and f"{self.seat}:", self.text, self.hint]))


@dataclass(frozen=True, slots=True)
class FieldLine:
    """A field of the data. `doubt` says why its value is unsupported, if it is."""

    name: str
    value: str
    votes: str
    is_disputed: bool
    quote: Citation | None
    doubt: str


@dataclass(frozen=True, slots=True)
class Description:
    """What happened in an event. If the event has an agent, the headline goes after its name."""

    tone: Tone
    headline: str
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.headline}: {self.detail}" if self.detail else self.headline


def figures(result: Result) -> Iterator[Fact]:
    """The verdict, and how many seats are behind it."""
    tally = result.tally
    if result.verdict:
        yield Fact("Verdict", result.verdict, hint="(tied)" if tally and tally.tied else "")
    if result.confidence is not None:
        yield Fact("Confidence", chance(result.confidence), hint="(accepted)" if result.accepted else "(needs review)")
    if result.agreement is not None:
        judged = ", as the chair judged" if is_judged(result) else ""
        missing = f" ({without_a_vote(tally)})" if tally and without_a_vote(tally) else ""
        yield Fact(AGREEMENT, percent(result.agreement), hint=f"of the seats that answered{judged}{missing}")
    if tally:
        where = f", on the least agreed field{' (tied)' if tally.tied else ''}" if result.fields else ""
        yield Fact("Votes", votes_in(tally), hint=f"seats that were asked{where}")


def tally_lines(result: Result) -> Iterator[Fact]:
    """Who voted for what. A vote on fields has a line for each field instead."""
    if result.tally and not result.fields:
        yield from (
            Fact("Tally", f"{position}: {', '.join(seats)}") for position, seats in result.tally.positions.items()
        )
        if result.tally.abstained:
            yield Fact("Abstained", ", ".join(result.tally.abstained))


def field_lines(result: Result) -> Iterator[FieldLine]:
    """Each field that was voted on, with its votes and its best quote."""
    for name, field in result.fields.items():
        tally = field.tally
        sure = "" if field.confidence is None else f"{chance(field.confidence)} sure"
        caveats = ", ".join(filter(None, ["tied" if tally.tied else "", without_a_vote(tally), sure]))
        quote = next(iter(field.citations), None)
        yield FieldLine(
            name=name,
            value=in_words(field.value) if tally.positions else "no usable value",
            votes=f"{votes_in(tally)} ({caveats})" if caveats else votes_in(tally),
            is_disputed=len(tally.positions) > 1,
            quote=quote,
            doubt=_doubt(quote) if field.supported is False or (quote and not quote.verified) else "",
        )


def _doubt(quote: Citation | None) -> str:
    if quote is None:
        return "no quote was given"
    return "the quote does not hold the value" if quote.verified else f"the quote is {NOT_FOUND}"


def is_judged(result: Result) -> bool:
    """Whether the agreement is the chair's judgement, and not a count."""
    return bool(result.tally and result.tally.counted_by == "chair" and NO_DISSENT_LINE not in result.warnings)


def without_a_vote(tally: Tally) -> str:
    """How many seats abstained, were absent or were spared, as in "1 abstained, 2 absent". Empty if none."""
    groups = {"abstained": tally.abstained, "absent": tally.absent, "spared": tally.spared}
    return ", ".join(f"{len(seats)} {word}" for word, seats in groups.items() if seats)


def qualifications(result: Result) -> Iterator[Fact]:
    """All that a reader should know before relying on the answer."""
    yield from (Fact("Dissent", dissent.position, dissent.seat) for dissent in result.dissent)
    if result.ranking:
        yield Fact("Ranking", ", ".join(result.ranking))
    yield from (Fact("Absent", absence.reason, absence.seat) for absence in result.absent)
    yield from (Fact("Assumed", assumption) for assumption in result.assumptions)
    yield from (Fact("Warning", warning) for warning in result.warnings)


def review_outcome(review: Review) -> str:
    return "Confirmed" if review.status == "confirmed" else f"Corrected to {reviewed_value(review)}"


def reviewed_value(review: Review) -> str:
    """The person's verdict, and the fields that they corrected."""
    fields = (f"{name} = {in_words(review.data[name])}" for name in review.corrected_fields)
    return "; ".join(filter(None, [review.verdict, *fields])) or in_words(review.data)


def review_of(review: Review) -> str:
    """What a person said, who, and when."""
    note = f" Note: {review.note}" if review.note else ""
    return f"{review_outcome(review)} by {review.reviewed_by}, {moment(review.reviewed_at)}.{note}"


def quote_source(citation: Citation) -> Fact:
    """Whether a quote was verified, and where it is said to be."""
    place = ", ".join(filter(None, [citation.source, citation.locator, "by OCR" if citation.ocr else ""]))
    return Fact("Verified", place) if citation.verified else Fact("UNVERIFIED", place, hint=NOT_FOUND)


def unverified(result: Result) -> str:
    """How many quotes could not be verified. Empty if all were."""
    number = sum(not citation.verified for citation in result.citations)
    return f"{counted(number, 'quote')} could not be verified." if number else ""


def choices(options: Sequence[str], assumption: str | None) -> Iterator[Fact]:
    """What a question offers to the person who answers it."""
    if options:
        yield Fact("Options", ", ".join(options))
    if assumption:
        yield Fact("Without an answer", assumption)


def models_in(events: Sequence[Event]) -> list[str]:
    """The models that have spoken. A run's own `model` is only for agents that name none."""
    models = (event.data.get("model") for event in events if event.type == "turn.completed")
    return sorted(set(filter(None, models)))


def what_ran(run: Run, models: Sequence[str]) -> str:
    if run.flow_version is None:
        return " · ".join(filter(None, [f"table {run.table}", some(models, 4)]))
    return f"flow {run.table} · version {run.flow_version}"


def is_only_data(result: Result) -> bool:
    """Whether the answer is just the data as JSON, as a flow's may be, so that one of the two is enough."""
    return result.data is not None and result.answer == as_json(result.data, indent=None)


def why_it_ended(run: Run) -> str:
    assert run.result
    result = run.result
    if run.flow_version is not None and result.stop_reason == "finished":
        return "the flow returned"
    if run.kind == "code" and not run.round:
        return "the code program finished"
    if result.stop_reason == "unanimous" and result.tally and (missing := without_a_vote(result.tally)):
        return f"the seats that voted agreed ({missing})"
    return _STOPS[result.stop_reason]


def why_it_stopped(run: Run) -> Description:
    """Why a run that has no open question has no answer either."""
    if run.error:
        return _filled_in("run.failed", run.error.model_dump())
    if run.status == "cancelled":
        return _filled_in("run.cancelled", {})
    return Description("event", "The run has not finished", run.blocked_reason or "")


def describe(event: Event) -> Description | None:
    """None for an event that each view shows in a form of its own, such as a turn, and for an unknown one."""
    data = event.data
    if event.type == "intent.routed":
        return _route(data["route"], data["source"], data["reason"])
    if event.type == "round.started":
        manner = ", in turn" if data["execution_mode"] == "sequential" else ""
        return Description("event", f"Round {data['round']}", ", ".join(data["seats"]) + manner)
    if event.type == "turn.failed" and data["stage"] == "position":
        return Description("trouble", "could not be asked for its position", data["message"])
    if event.type == "turn.failed":
        return Description("trouble", "is absent" if data["stage"] == "seat_round" else "failed", data["message"])
    if event.type == "pause.answered":
        return _answer(data)
    key = next((key for key in (f"{event.type} {data.get('reason')}", event.type) if key in _EVENTS), None)
    return _filled_in(key, data) if key else None


def _filled_in(key: str, data: dict[str, Any]) -> Description:
    tone, headline, detail = _EVENTS[key]
    values = {name: f"{value:g}" if isinstance(value, float) else value for name, value in data.items()}
    return Description(tone, headline.format_map(values), detail.format_map(values))


def _route(route: str, source: str, reason: str | None) -> Description | None:
    """What the manager decided. Nothing is said of a manager that was not asked."""
    if source in ("caller", "table") and route != "code":
        return None
    return Description("event", _ROUTES.get(route, "decides") + _OVERRULED.get(source, ""), reason or "")


def _answer(data: dict[str, Any]) -> Description:
    if data["decisions"]:
        rulings = (
            " ".join(filter(None, [one["decision"], one["call_id"], one["reason"] and f"({one['reason']})"]))
            for one in data["decisions"]
        )
        return Description("person", "was told", ", ".join(rulings))
    if data["action"] == "decline":
        return Description("person", "goes on without an answer")
    if not (data["answer"] or data["data"]):
        return Description("person", "was told to go on")
    return Description("person", "was told", data["answer"] or as_json(data["data"], indent=None))


def cost(usage: Usage | None, per: float = 1, about: str = "≈") -> str:
    """What was spent, divided by `per`. An estimate is marked with `about`."""
    if usage is None or usage.cost_usd is None:
        return "unknown"
    return dollars(usage.cost_usd / per, about if usage.estimated else "")


def dollars(amount: float, about: str = "") -> str:
    if amount < 0.0001:
        return "under $0.0001" if amount else "$0"
    return f"{about}${amount:,.{2 if amount >= 1 else 4}f}"


def spent_in_all(batch: Spending) -> str | None:
    """A batch's whole bill, if that has parts which its rows' usage lacks."""
    parts = [f"{dollars(batch.replaced_cost_usd)} on rows since replaced"] if batch.replaced_cost_usd else []
    if batch.reserved_cost_usd:
        parts.append(f"{dollars(batch.reserved_cost_usd)} only set aside for deferred calls")
    if batch.lost_calls:
        lost = f"{counted(batch.lost_calls, 'call')} lost in a crash, a stop or a timeout"
        if not batch.spent_usd:
            return lost
        parts.append(f"{dollars(batch.lost_cost_usd)} counted for {lost}")
    return f"{dollars(batch.spent_usd)}, with {' and '.join(parts)}" if parts else None


def tokens(usage: Usage | None, per: int = 1, about: str = "≈") -> str:
    if usage is None:
        return "unknown"
    return f"{about if usage.estimated else ''}{(usage.input_tokens + usage.output_tokens) / per:,.0f}"


def usage_cells(usage: Usage) -> list[str]:
    """The calls, the tokens in and out, and the cost."""
    about = "≈" if usage.estimated else ""
    return [f"{usage.model_calls:,}", f"{about}{usage.input_tokens:,}", f"{about}{usage.output_tokens:,}", cost(usage)]


def usage_key(usage: Usage) -> Iterator[str]:
    """What the marks in a cost mean."""
    if usage.estimated:
        yield "≈ marks an estimate: a model gave no token counts."
    if usage.cost_usd is None:
        yield "A cost is unknown where a model has no known price."


def file_size(size: int) -> str:
    return decimal(size)


def percent(share: float, places: int = 0) -> str:
    return f"{share:.{places}%}"


def chance(confidence: float) -> str:
    """A confidence, never rounded up to certainty."""
    return percent(min(confidence, 0.99))


def p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def moment(at: datetime) -> str:
    return f"{at.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def some(items: Sequence[object], limit: int = 20) -> str:
    """The first few, and how many more there are."""
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(map(str, items[:limit])) + more


def speaker(scope: Sequence[str], agent_id: str | None) -> str:
    """An agent's name, after those of the seats at which its table sits."""
    return "/".join(filter(None, [*scope, agent_id]))


def as_json(value: Any, indent: int | None = 2) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)
