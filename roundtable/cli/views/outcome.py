"""Where a run stands: its answer with all that qualifies it, its question, or why it stopped."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.rule import Rule

from roundtable.cli.hints import Hint, Hints
from roundtable.cli.output import Output
from roundtable.cli.text import styled
from roundtable.cli.views.drafts import drafts_view
from roundtable.cli.views.layout import Facts, deadline, full_usage, local_time, prose
from roundtable.cli.views.pauses import open_question
from roundtable.cli.views.queue import start_a_worker
from roundtable.domain.runs import Citation, Result, Run
from roundtable.report import wording

_STANDINGS = {
    "queued": "is queued",
    "running": "is running",
    "waiting_input": "is waiting for an answer",
    "succeeded": "has succeeded",
    "failed": "has failed",
    "cancelled": "was cancelled",
}
# Failures that a user is likely to fix by editing the table.
_OF_THE_TABLE = ("unknown_model", "model_unreachable", "context_overflow", "invalid_table")


def tell_outcome(run: Run, out: Output, hints: Hints, *, with_drafts: bool = False) -> None:
    """The end of a command that drove the run. An answer or a question is a result; a failure is not."""
    blocks = outcome(run, hints, rendered=out.stdout.is_terminal, with_tally=with_drafts)
    if run.result and out.stdout.is_terminal:
        blocks = [Rule(style="dim"), *blocks]
    if with_drafts and run.result and run.result.drafts:
        heading = [] if out.stdout.is_terminal else [styled("── The answer ──")]
        blocks = [
            *drafts_view(run.result.drafts, out.stdout.width if out.stdout.is_terminal else None),
            *heading,
            *blocks,
        ]
    if run.result or (run.pauses and not out.as_json):
        out.result(run, *blocks)
    else:
        out.result(run)
        out.inform(*blocks)
    if run.result:
        out.suggest("", follow_up(run, hints))


def tell_detached(run: Run, out: Output, hints: Hints) -> None:
    """The end of a command that only stored. A repeated request may find its run in any state."""
    out.result(run, styled(f"Run {run.id} {_STANDINGS[run.status]}."))
    needs_one = run.status == "queued" and not hints.url
    out.suggest(*([start_a_worker(hints)] if needs_one else []), hints.to("To see it", "show", run.id))


def outcome(run: Run, hints: Hints, *, rendered: bool, with_tally: bool = False) -> list[RenderableType]:
    if run.result:
        quoted = evidence(run.result)
        block: list[RenderableType] = [Facts(quoted), ""] if quoted else []
        tally = [(fact.label, str(fact)) for fact in wording.tally_lines(run.result)] if with_tally else []
        answer = prose(run.result.answer, rendered=rendered and not wording.is_only_data(run.result))
        return [answer, "", *block, Facts([*tally, *_facts(run, run.result)])]
    if run.pauses:
        return [block for pause in run.pauses for block in ("", open_question(pause, hints))][1:]
    if run.error:
        why = wording.why_it_stopped(run)
        caveat = same_table(run, run.error.code)
        return [
            styled((f"{why.headline}: ", "bold red"), why.detail),
            *([styled(caveat)] if caveat else []),
            hints.to("Finished turns are kept. To try again", "resume", run.id),
        ]
    if run.status == "cancelled":
        return [styled(f"Run {run.id} {_STANDINGS[run.status]}. Its finished turns are kept.")]
    return [hints.to("To go on with it, or to watch it", "resume", run.id)]


def evidence(result: Result) -> list[tuple[str, str]]:
    """The fields with their votes, and the quotes."""
    return [*_fields(result), *map(_quote, _other_citations(result))]


def heading(run: Run, models: list[str], *, task: str) -> Facts:
    return Facts(
        [
            ("Task", task),
            ("Status", run.status),
            ("Blocked", run.blocked_reason),
            ("Retry at", deadline(run.retry_at) if run.retry_at else None),
            ("Attempts", str(run.attempts) if run.attempts > 1 else None),
            ("Table", run.table) if run.flow_version is None else ("Flow", f"{run.table}, version {run.flow_version}"),
            ("Model", ", ".join(models) or None),
            ("Started", local_time(run.created_at)),
            ("Session", run.session_id),
            ("Batch", run.batch),
            ("Fork of", run.forked_from),
            ("Request", run.request_id),
            *([] if run.result else _last_facts(run)),
        ]
    )


def follow_up(run: Run, hints: Hints) -> Hint:
    return hints.to("To ask a follow-up", "run", "YOUR QUESTION", "--session", run.session_id)


def same_table(run: Run, code: str) -> str | None:
    if code not in _OF_THE_TABLE or run.flow_version is not None:
        return None
    request = ", with a new request id" if run.request_id else ""
    return f"Resuming uses the table that this run began with. If you edit the table, start a new run{request}."


def _last_facts(run: Run) -> list[tuple[str, str]]:
    return [("Usage", full_usage(run.usage)), ("Run", run.id)]


def _fields(result: Result) -> Iterator[tuple[str, str]]:
    for line in wording.field_lines(result):
        yield "Disputed" if line.is_disputed else "Field", f"{line.name}: {line.value} · {line.votes}"
        if line.quote:
            yield _quote(line.quote)
        if line.doubt:
            yield "Doubtful", f"{line.name} is unsupported: {line.doubt}."


def _other_citations(result: Result) -> list[Citation]:
    """The quotes that no field shows. Of a vote on fields, more that are verified would only repeat those."""
    shown = [line.quote for line in wording.field_lines(result)]
    return [one for one in result.citations if not result.fields or not (one.verified or one in shown)]


def _quote(citation: Citation) -> tuple[str, str]:
    source = wording.quote_source(citation)
    words = " ".join(f'{source.text}: "{citation.quote}"'.split())
    return source.label, f"{words} ({source.hint})" if source.hint else words


def _facts(run: Run, result: Result) -> Iterator[tuple[str, str | None]]:
    yield "Review", wording.review_of(run.review) if run.review else None
    yield from ((fact.label, str(fact)) for fact in [*wording.figures(result), *wording.qualifications(result)])
    yield (
        "Data",
        None if result.data is None or wording.is_only_data(result) else wording.as_json(result.data, indent=None),
    )
    yield from (("File", f"{file.path} ({wording.file_size(file.size)})") for file in result.artifacts)
    yield "Ended", wording.why_it_ended(run)
    yield from _last_facts(run)
