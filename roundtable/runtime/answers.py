"""Accepting a person's answer, exactly once."""

from dataclasses import asdict

from roundtable.domain import inputs
from roundtable.domain.errors import ConflictError
from roundtable.domain.runs import Receipt
from roundtable.runtime.answer_forms import Decisions, Reply, content_of
from roundtable.runtime.pauses import as_open, expire, go_on, is_overdue
from roundtable.runtime.services import Services
from roundtable.runtime.transitions import report_pause
from roundtable.runtime.views import run_view
from roundtable_store import Store
from roundtable_store.ids import new_id
from roundtable_store.pauses import PauseRow
from roundtable_store.runs import RunRow
from roundtable_store.transaction import BatchRow, RunHead, Transaction


async def answer(
    services: Services,
    asked: PauseRow,
    given: Reply | Decisions,
    key: str | None,
    expected_version: int | None,
    via: str | None,
) -> Receipt:
    """Store the answer, and queue the run if it was its last open pause. A repeat gets the same receipt."""
    store = services.store
    content = content_of(asked, given)
    launch = (await store.runs.get(asked.run_pk)).launch
    key = inputs.name("idempotency_key", key)
    if expected_version is not None:
        inputs.whole_number("expected_version", expected_version, 0, 2**31)

    async def change(tx: Transaction, run: RunHead) -> tuple[PauseRow, list[PauseRow]]:
        pauses = await store.pauses.within(tx, run)
        pause = next(pause for pause in pauses if pause.pk == asked.pk)
        if key is not None and pause.idempotency_key == key:
            if pause.answer != content:
                raise ConflictError("This key came with another answer before.", code="idempotency_conflict")
        elif is_overdue(pause, tx.now):
            expire(store, tx, run, pauses)
        elif pause.status != "expired":
            _check(pause, run, expected_version)
            if "calls" in pause.request and content["action"] == "accept" and not services.approvals:
                raise ConflictError("Approvals are switched off. Reject the calls.", code="approvals_disabled")
            if launch.batch and pause.request.get("cap") == "batch" and content["data"]:
                _raise_cap(await tx.batch(launch.batch), content["data"])
                await store.sheets.reset(tx, launch.batch, tx.now)  # A server's batch can now start more rows.
            pause.answer = content
            pause.idempotency_key = key
            pause.answered_by = launch.user_id
            pause.answered_via = via
            _accept(store, tx, run, pause, pauses)
        return pause, pauses

    pause, pauses = await store.writer.write_run(asked.run_pk, change)
    if pause.receipt is None:
        raise ConflictError("The question's deadline has passed. Resume its run.", code="pause_expired")
    then = RunRow(RunHead(**pause.receipt["run"]), launch)
    open_then = [as_open(other) for other in pauses if other.id in pause.receipt["open"]]
    return Receipt(input_id=pause.receipt["input_id"], run=run_view(then, open_then))


async def wake(services: Services, row: RunRow, input_id: str) -> None:
    """Call the workers to a run whose answer has this receipt. It changes nothing, so it is safe to repeat."""
    if row.head.status == "cancelled":
        raise ConflictError("This run was cancelled.", code="run_not_resumable")
    pauses = await services.store.pauses.of_runs([row.head.pk])
    if not any(pause.receipt and pause.receipt["input_id"] == input_id for pause in pauses):
        raise ConflictError("No answer to this run has that receipt.", code="receipt_mismatch")
    services.relay.announce([row.head])


def _check(pause: PauseRow, run: RunHead, expected_version: int | None) -> None:
    if pause.status != "open":
        raise ConflictError(f"This question was already {pause.status}.", code="pause_not_open")
    if expected_version not in (None, run.version):
        message = f"The run is at version {run.version}, not {expected_version}. Read it again, then answer."
        raise ConflictError(message, code="version_conflict")


def _accept(store: Store, tx: Transaction, run: RunHead, pause: PauseRow, pauses: list[PauseRow]) -> None:
    pause.status = "answered"
    report_pause(store, tx, run, "pause.answered", pause)
    if still_open := [other.id for other in pauses if other.status == "open"]:
        run.version += 1
    else:
        go_on(store, tx, run, pause, "answered")
    pause.receipt = {"input_id": new_id(), "run": asdict(run), "open": still_open}
    store.pauses.save_outcome(tx, pause)


def _raise_cap(batch: BatchRow, caps: dict[str, float]) -> None:
    for name, cap in caps.items():
        if (current := getattr(batch, name)) is not None:
            setattr(batch, name, max(current, cap))
