"""What a row needs, and doing it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from enum import Enum, auto
from typing import Any

from roundtable.batch.cells import ASSUME, shown_pause
from roundtable.batch.items import BatchItem, RunSummary
from roundtable.batch.plan import Plan
from roundtable.domain.errors import SETUP_FAULTS, ConflictError, InvalidInputError
from roundtable.domain.limits import NO_CAP
from roundtable.domain.runs import ENDED, WORKING, Pause
from roundtable.domain.text import fingerprint
from roundtable.runtime import batches
from roundtable.runtime.answer_forms import Reply
from roundtable.runtime.engine import Engine
from roundtable.runtime.group_answers import standing_reply
from roundtable.runtime.requests import LaunchRequest, RowMark

# Faults of the set-up, not of a row. The first kind is certain, and the second shows by repeating.
CERTAIN_FAULTS = (*SETUP_FAULTS, "invalid_table")
LIKELY_FAULTS = ("model_unreachable", "rate_limited", "tool_unavailable")
# A row has waited for a model for as long as the batch's patience allows.
OUT_OF_PATIENCE = "model_unavailable"


class Job(Enum):
    LAUNCH = auto()
    GO_ON = auto()


def jobs_of(plan: Plan) -> list[tuple[BatchItem, Job]]:
    rows = [item for item in plan.selected if not plan.request.only_retries or _is_retried(plan, item)]
    return [(item, job) for item in rows if (job := _job_for(plan, item))]


def _is_retried(plan: Plan, item: BatchItem) -> bool:
    """Whether the row is one that the request retries, or is under way already."""
    if not (run := item.run):
        return False
    lacks_seats = run.is_short or run.lacks_quorum
    has_failed = run.status in ("failed", "cancelled")
    is_wanted = (plan.request.retry_failed and has_failed) or (plan.request.retry_absent and lacks_seats)
    return is_wanted or run.status not in ENDED


def _job_for(plan: Plan, item: BatchItem) -> Job | None:
    run = item.run
    request = plan.request
    if item.error:
        return None
    if run is None:
        return Job.LAUNCH
    not_its_fault = run.error is not None and run.error.code in (*CERTAIN_FAULTS, *LIKELY_FAULTS, OUT_OF_PATIENCE)
    if run.status == "cancelled":
        wanted = request.retry_failed or (plan.is_stale(item) and request.on_change == "rerun")
        return Job.LAUNCH if wanted else None
    if plan.is_stale(item) and (request.on_change == "rerun" or not_its_fault or not run.has_work):
        return Job.LAUNCH
    if run.status == "failed":
        lacks_seats = request.retry_absent and run.lacks_quorum
        return Job.GO_ON if request.retry_failed or not_its_fault or lacks_seats else None
    if run.is_short and request.retry_absent:
        return Job.GO_ON
    has_answer = item.has_reply or any(_ready_reply(plan, plan.account.settings, pause) for pause in run.pauses)
    return Job.GO_ON if run.status in WORKING or has_answer else None


async def do_job(engine: Engine, plan: Plan, item: BatchItem, job: Job) -> None:
    """Work on the row until its run waits or ends. In a deferred batch, waiting for a provider counts too."""
    waiting = {"drive": plan.drives, "until_deferred": plan.defers}
    if job is Job.LAUNCH:
        if item.source_error:
            raise InvalidInputError(item.source_error.message, code=item.source_error.code)
        for superseded in item.open_run_ids:
            await engine.cancel(superseded)
        await engine.services.store.batches.mark_replaced([item.run.id] if item.run else [], is_replaced=True)
        if item.run and item.run.status == "succeeded":
            item.first_usage = item.first_usage or item.run.usage
        mark = RowMark(identity=item.identity, content=item.content(with_scans=plan.counts_scans), rules=plan.rules)
        run = await engine.run(_launch_request(plan, item, mark), **waiting)
        item.run_ids.append(run.id)
    else:
        assert item.run
        mark = item.run.mark
        await _answer_pauses(engine, plan, item, item.run)
        if item.run.status == "failed":
            await engine.resume(item.run.id, will_drive=plan.drives)
        elif item.run.is_short:
            await engine.ask_absent_seats(item.run.id, will_drive=plan.drives)
        run = await engine.wait(item.run.id, None, **waiting)
    item.run = RunSummary.of(run, mark, plan.data)
    if await _give_ready_replies(engine, plan, run.pauses):
        await do_job(engine, plan, item, Job.GO_ON)


def _launch_request(plan: Plan, item: BatchItem, mark: RowMark) -> LaunchRequest:
    own = set(item.sources.documents.values() if item.sources and plan.shared.documents else ())
    owner = plan.request.owner
    return LaunchRequest(
        plan.table,
        item.task,
        # Two invocations at once make the same id, and so share the run.
        request_id=f"batch:{fingerprint([plan.name, asdict(mark), len(item.run_ids)])}",
        user_id=owner.user_id if owner else None,
        tenant_id=owner.tenant_id if owner else None,
        model=plan.request.model,
        usual_model=plan.model,
        batch=plan.name,
        row=mark,
        date=plan.account.settings.get("date"),
        source_list=plan.sources_of(item),
        attached=plan.attachments_of(item) or None,
        rerun=plan.reruns.by_run.get(item.run.id) if item.run and not plan.request.fresh else None,
        never_asks=plan.request.assume,
        own_documents=sorted(own.difference(plan.shared.documents.values())),
    )


async def pass_on_reply(engine: Engine, item: BatchItem) -> None:
    """Answer the row's question with what was typed beside it, if that question is still open."""
    if item.has_reply and item.run:
        reply = Reply(action="decline") if item.reply.casefold() == ASSUME else Reply(item.reply)
        with suppress(ConflictError):
            await engine.answer(shown_pause(item.run.pauses).id, reply)
            item.reply = ""


async def _answer_pauses(engine: Engine, plan: Plan, item: BatchItem, run: RunSummary) -> None:
    """Pass on a reply from the sheet, and then those that the batch has ready. A pause may have closed meanwhile."""
    await pass_on_reply(engine, item)
    for pause in run.pauses:
        if ready := _ready_reply(plan, plan.account.settings, pause):
            with suppress(ConflictError):
                await engine.answer(pause.id, ready)


async def _give_ready_replies(engine: Engine, plan: Plan, pauses: Sequence[Pause]) -> bool:
    """Answer the questions that a row has just asked, if the batch can. True if it could answer any."""
    asked = [pause for pause in pauses if pause.kind == "clarification"]
    # Read anew, since a standing answer may be given while the batch runs.
    settings = await batches.settings_of(engine.services.store, plan.name) if asked else None
    replies = {pause.id: reply for pause in asked if (reply := _ready_reply(plan, settings or {}, pause))}
    for pause_id, reply in replies.items():
        with suppress(ConflictError):
            await engine.answer(pause_id, reply)
    return bool(replies)


def _ready_reply(plan: Plan, settings: Mapping[str, Any], pause: Pause) -> Reply | None:
    """A raised cap, a standing answer, or under `assume` the assumption."""
    if caps := _higher_cap(plan, pause):
        return Reply(data=caps)
    assumed = Reply(action="decline") if plan.request.assume and pause.kind == "clarification" else None
    return standing_reply(settings, pause) or assumed


def _higher_cap(plan: Plan, pause: Pause) -> dict[str, float] | None:
    """The answer to a budget pause whose cap has been raised since: the batch's, or in the table the run's."""
    # With a `step` it is the cap of one of a flow's tables, which the batch does not know.
    if pause.kind != "budget" or not pause.answer_schema or pause.step:
        return None
    ((name, field),) = pause.answer_schema["properties"].items()
    cap = getattr(plan.account if pause.cap == "batch" else plan.table, name) or NO_CAP
    return {name: min(cap, NO_CAP)} if cap > field["exclusiveMinimum"] else None
