"""Accepting a person's answer, exactly once."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import NamedTuple

from roundtable.domain import inputs
from roundtable.domain.errors import ConflictError
from roundtable.domain.runs import Receipt
from roundtable.runtime.answer_forms import Content, Decisions, Reply, content_of
from roundtable.runtime.pauses import as_open, expire, go_on, is_overdue
from roundtable.runtime.services import Services
from roundtable.runtime.transitions import report_pause
from roundtable.runtime.views import run_view
from roundtable_store import Store
from roundtable_store.ids import new_id
from roundtable_store.pauses import PauseRow
from roundtable_store.repository import in_parts
from roundtable_store.runs import Launch, RunRow
from roundtable_store.transaction import BatchRow, RunHead, Transaction


class _Answer(NamedTuple):
    pause: PauseRow
    content: Content
    launch: Launch
    key: str | None
    via: str | None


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

    answered = _Answer(asked, content, launch, key, via)
    pause, pauses = await store.writer.write_run(
        asked.run_pk, lambda tx, run: _store(services, tx, run, answered, expected_version)
    )
    if pause.receipt is None:
        raise ConflictError("The question's deadline has passed. Resume its run.", code="pause_expired")
    return _receipt(pause, pauses, launch)


async def answer_together(
    services: Services, asked: Sequence[PauseRow], given: Reply, key: str | None, via: str | None
) -> list[Receipt]:
    """Store one answer for all these pauses, or for none. Those that have closed meanwhile are passed over."""
    store = services.store
    launches = await store.runs.launches({pause.run_pk for pause in asked})
    key = inputs.name("idempotency_key", key)
    each = [_Answer(pause, content_of(pause, given), launches[pause.run_pk], key, via) for pause in asked]

    async def change(tx: Transaction) -> list[Receipt]:
        for some in in_parts(sorted(launches)):
            await tx.load(some)
        receipts = []
        for one in each:
            try:
                pause, pauses = await _store(services, tx, tx.heads[one.pause.run_pk], one, None)
            except ConflictError as error:
                if error.code != "pause_not_open":
                    raise
            else:
                receipts += [_receipt(pause, pauses, one.launch)] if pause.receipt else []
        return receipts

    return await store.writer.write(change)


async def wake(services: Services, row: RunRow, input_id: str) -> None:
    """Call the workers to a run whose answer has this receipt. It changes nothing, so it is safe to repeat."""
    if row.head.status == "cancelled":
        raise ConflictError("This run was cancelled.", code="run_not_resumable")
    pauses = await services.store.pauses.of_runs([row.head.pk])
    if not any(pause.receipt and pause.receipt["input_id"] == input_id for pause in pauses):
        raise ConflictError("No answer to this run has that receipt.", code="receipt_mismatch")
    services.relay.announce([row.head])


async def _store(
    services: Services, tx: Transaction, run: RunHead, given: _Answer, expected_version: int | None
) -> tuple[PauseRow, list[PauseRow]]:
    """The pause as it then is, which has no receipt if it has expired, and all the pauses of its run."""
    store = services.store
    asked, content, launch, key, via = given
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


def _receipt(pause: PauseRow, pauses: list[PauseRow], launch: Launch) -> Receipt:
    assert pause.receipt
    then = RunRow(RunHead(**pause.receipt["run"]), launch)
    open_then = [as_open(other) for other in pauses if other.id in pause.receipt["open"]]
    return Receipt(input_id=pause.receipt["input_id"], run=run_view(then, open_then))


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
