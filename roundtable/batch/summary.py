"""Where a batch stands."""

from collections import Counter

from roundtable.batch.drift import drift_warning
from roundtable.batch.items import total_of
from roundtable.batch.jobs import jobs_of
from roundtable.batch.plan import Plan
from roundtable.domain.batches import BatchSummary
from roundtable.domain.text import counted

_ROWS_NAMED = 10


def summarise(plan: Plan, *, to_do: int = 0, done_now: int = 0, seconds: float = 0) -> BatchSummary:
    counts = Counter(item.status for item in plan.items)
    runs = [item.run for item in plan.items if item.run]
    sample = total_of([run.usage for run in runs if run.status == "succeeded"])
    scale = counts["succeeded"] and sum(not item.error for item in plan.items) / counts["succeeded"]
    verdicts = Counter(run.cells.get("rt_review") for run in runs if not run.review)
    agreements = (run.cells.get("rt_agreement") for run in runs if run.mark.rules == plan.rules)
    drift = drift_warning(plan.table, [agreement == 1 for agreement in agreements if agreement is not None])
    warnings = [*plan.shared.warnings, *plan.warnings, *(plan.output.warnings if plan.output else ())]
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


def closing_warnings(plan: Plan) -> list[str]:
    warnings = []
    if rows := [str(item.row.number) for item in plan.items if item.has_stray_reply]:
        named = ", ".join(rows[:_ROWS_NAMED]) + (" and more" if len(rows) > _ROWS_NAMED else "")
        warnings.append(f"The reply to input row {named} was not used, since no question that it can answer is open.")
    if stale := sum(map(plan.is_stale, plan.items)):
        warnings.append(
            f"An earlier table, model or shared sources made {counted(stale, 'row')}; rt_warnings says which."
        )
    return warnings
