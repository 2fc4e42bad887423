"""Where a batch stands."""

from collections import Counter
from collections.abc import Sequence

from roundtable.batch.jobs import jobs_of
from roundtable.batch.plan import Plan
from roundtable.domain.batches import BatchSummary
from roundtable.domain.runs import Usage
from roundtable.domain.text import counted

_ROWS_NAMED = 10


def summarise(plan: Plan, *, to_do: int = 0, done_now: int = 0, seconds: float = 0) -> BatchSummary:
    counts = Counter(item.status for item in plan.items)
    runs = [item.run for item in plan.items if item.run]
    sample = _total([run.usage for run in runs if run.status == "succeeded"])
    scale = counts["succeeded"] and sum(not item.error for item in plan.items) / counts["succeeded"]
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
        to_do=to_do,
        done_now=done_now,
        usage=_total([run.usage for run in runs]),
        projected_cost_usd=sample.cost_usd * scale if scale and sample.cost_usd is not None else None,
        projected_tokens=round((sample.input_tokens + sample.output_tokens) * scale) if scale else None,
        seconds_left=seconds / done_now * (to_do - done_now) if done_now else None,
        warnings=[*plan.shared.warnings, *plan.warnings, *(plan.output.warnings if plan.output else ())],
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


def _total(usages: Sequence[Usage]) -> Usage:
    # Adding ten thousand models one by one is too slow for a progress bar.
    costs = [usage.cost_usd for usage in usages]
    return Usage(
        model_calls=sum(usage.model_calls for usage in usages),
        input_tokens=sum(usage.input_tokens for usage in usages),
        output_tokens=sum(usage.output_tokens for usage in usages),
        cached_tokens=sum(usage.cached_tokens for usage in usages),
        reasoning_tokens=sum(usage.reasoning_tokens for usage in usages),
        cost_usd=None if None in costs else round(sum(filter(None, costs)), 12),
        estimated=any(usage.estimated for usage in usages),
    )
