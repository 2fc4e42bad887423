"""Where a batch stands."""

from collections import Counter, defaultdict

from roundtable.batch.drift import drift_warning
from roundtable.batch.items import total_of
from roundtable.batch.jobs import jobs_of
from roundtable.batch.plan import Plan
from roundtable.batch.sheets.sheet import named_rows
from roundtable.domain.batches import BatchSummary
from roundtable.domain.text import counted

_REASONS_TOLD = 10


def summarise(plan: Plan, *, to_do: int = 0, done_now: int = 0, seconds: float = 0) -> BatchSummary:
    counts = Counter(item.status for item in plan.items)
    runs = [item.run for item in plan.items if item.run]
    sample = total_of([item.full_usage for item in plan.items if item.run and item.run.status == "succeeded"])
    scale = counts["succeeded"] and sum(not item.error for item in plan.items) / counts["succeeded"]
    verdicts = Counter(run.cells.get("rt_review") for run in runs if not run.review)
    agreements = (run.cells.get("rt_agreement") for run in runs if run.mark.rules == plan.rules)
    drift = drift_warning(plan.table, agreements)
    warnings = [*plan.shared.warnings, *plan.warnings, *plan.repeats, *(plan.output.warnings if plan.output else ())]
    if plan.request.owner:  # A server has no output file in which to see these rows.
        warnings += _unfit_rows(plan)
    return BatchSummary(
        name=plan.name,
        out=str(plan.request.out_path or ""),
        rows=len(plan.items),
        succeeded=counts["succeeded"],
        waiting=counts["waiting_input"],
        failed=counts["failed"] + counts["cancelled"],
        running=counts["running"],
        pending=counts["pending"] + counts["queued"],
        short=sum(item.run.is_short for item in plan.items if item.run and item.status == "succeeded"),
        accepted=verdicts["accepted"],
        to_review=verdicts["needed"],
        doubtful=sum(bool(run.tints) for run in runs if not run.review),
        unusable=sum(item.error is not None for item in plan.items),
        to_do=to_do,
        done_now=done_now,
        usage=total_of([run.usage for run in runs]),
        projected_cost_usd=sample.cost_usd * scale if scale and sample.cost_usd is not None else None,
        projected_tokens=round((sample.input_tokens + sample.output_tokens) * scale) if scale else None,
        seconds_left=seconds / done_now * (to_do - done_now) if done_now else None,
        warnings=[*warnings, *filter(None, [drift])],
        **plan.account.spending,
    )


def preview(plan: Plan) -> BatchSummary:
    """The summary before any work, as a dry run gives it."""
    summary = summarise(plan, to_do=len(jobs_of(plan)))
    summary.warnings += filter(None, [plan.change_of_rules()])
    return summary


def _unfit_rows(plan: Plan) -> list[str]:
    """A sentence for each reason why rows cannot run."""
    by_reason = defaultdict[str, list[int]](list)
    for item in plan.items:
        if item.error:
            by_reason[item.error.message].append(item.row.number)
    return [
        f"Row{'s' * (len(rows) > 1)} {named_rows(rows)} cannot run. {reason}"
        for reason, rows in list(by_reason.items())[:_REASONS_TOLD]
    ]


def closing_warnings(plan: Plan) -> list[str]:
    warnings = []
    if rows := [item.row.number for item in plan.items if item.has_stray_reply]:
        warnings.append(
            f"The reply to input row {named_rows(rows)} was not used, since no question that it can answer is open."
        )
    if stale := sum(map(plan.is_stale, plan.items)):
        warnings.append(
            f"An earlier table, model or shared sources made {counted(stale, 'row')}; rt_warnings says which."
        )
    return warnings
