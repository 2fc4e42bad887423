"""What a row needs, and doing it."""

from enum import Enum, auto

from roundtable.batch.cells import ASSUME, shown_pause
from roundtable.batch.plan import Plan
from roundtable.batch.rows import merged
from roundtable.batch.slots import Slot, Standing
from roundtable.domain.errors import ConflictError, InvalidInputError
from roundtable.domain.runs import WORKING, Pause
from roundtable.domain.text import fingerprint
from roundtable.runtime import admission, answer_forms, answers, transitions
from roundtable.runtime.driver import Driver
from roundtable.runtime.lookup import find_pause, find_run
from roundtable.runtime.orders import Order, RowMark
from roundtable.runtime.questions import NO_CAP

# Faults of the set-up, not of a row. The first kind is certain, and the second shows by repeating.
CERTAIN_FAULTS = ("bad_key", "quota_exceeded", "unknown_model", "invalid_table")
LIKELY_FAULTS = ("model_unreachable", "rate_limited", "tool_unavailable")


class Job(Enum):
    LAUNCH = auto()
    GO_ON = auto()


def jobs_of(plan: Plan) -> list[tuple[Slot, Job]]:
    return [(slot, job) for slot in plan.in_reach if (job := _job_for(plan, slot))]


def _job_for(plan: Plan, slot: Slot) -> Job | None:
    run, request = slot.run, plan.request
    if slot.error:
        return None
    if run is None:
        return Job.LAUNCH
    not_its_fault = run.error is not None and run.error.code in (*CERTAIN_FAULTS, *LIKELY_FAULTS)
    if run.status == "cancelled":
        wanted = request.retry_failed or (plan.is_stale(slot) and request.on_change == "rerun")
        return Job.LAUNCH if wanted else None
    if plan.is_stale(slot) and (request.on_change == "rerun" or not_its_fault or not run.usage.model_calls):
        return Job.LAUNCH
    if run.status == "failed":
        return Job.GO_ON if request.retry_failed or not_its_fault else None
    has_answer = slot.has_reply or any(_higher_cap(plan, pause) for pause in run.pauses)
    return Job.GO_ON if run.status in WORKING or has_answer else None


async def do_job(driver: Driver, plan: Plan, slot: Slot, job: Job) -> None:
    """Work on the row until its run waits or ends."""
    services = driver.services
    if job is Job.LAUNCH:
        if slot.excused:
            raise InvalidInputError(slot.excused.message, code=slot.excused.code)
        for superseded in slot.open_run_ids:
            await transitions.cancel(services.store, (await find_run(services.store, superseded)).head.pk)
        mark = RowMark(identity=slot.identity, content=slot.content, rules=plan.rules)
        row = await admission.admit(services, await _order(driver, plan, slot, mark), check_setup=False)
        slot.run_ids.append(row.head.id)
    else:
        assert slot.run
        mark = slot.run.mark
        await _answer_pauses(driver, plan, slot, slot.run)
        row = await find_run(services.store, slot.run.id)
        if slot.run.status == "failed":
            row = await driver.requeue(row)
    slot.run = Standing.of(await driver.settle(row), mark, plan.data)


async def _order(driver: Driver, plan: Plan, slot: Slot, mark: RowMark) -> Order:
    sources = merged(slot.sources, plan.shared) if slot.sources else plan.shared
    owner = plan.request.owner
    return Order(
        plan.table,
        slot.task,
        # Two invocations at once make the same id, and so share the run.
        request_id=f"batch:{fingerprint([plan.name, mark.model_dump(), len(slot.run_ids)])}",
        user_id=owner.user_id if owner else None,
        tenant_id=owner.tenant_id if owner else None,
        model=plan.model,
        batch=plan.name,
        row=mark,
        source_list=await driver.services.shelf.keep(sources) if sources.documents or sources.warnings else None,
    )


async def _answer_pauses(driver: Driver, plan: Plan, slot: Slot, run: Standing) -> None:
    for pause in run.pauses:
        if caps := _higher_cap(plan, pause):
            await _answer(driver, pause, None, "accept", caps)
    if slot.has_reply:
        pause, declines = shown_pause(run.pauses), slot.reply.casefold() == ASSUME
        if await _answer(driver, pause, None if declines else slot.reply, "decline" if declines else "accept", None):
            slot.reply = ""


async def _answer(driver: Driver, pause: Pause, text: str | None, action: str, data: object) -> bool:
    """False if the pause was closed in the meantime."""
    asked = await find_pause(driver.services.store, pause.id)
    try:
        await answers.answer(driver.services, asked, answer_forms.answer_content(asked, text, action, data), None, None)
    except ConflictError:
        return False
    return True


def _higher_cap(plan: Plan, pause: Pause) -> dict[str, float] | None:
    """The answer to a budget pause whose cap has been raised since: the batch's, or in the table the run's."""
    if pause.kind != "budget" or not pause.answer_schema:
        return None
    ((name, field),) = pause.answer_schema["properties"].items()
    cap = getattr(plan.account if pause.cap == "batch" else plan.table, name) or NO_CAP
    return {name: min(cap, NO_CAP)} if cap > field["exclusiveMinimum"] else None
