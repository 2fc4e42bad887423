"""A new run that starts from a point in another, and draws on that one's journal up to there."""

from dataclasses import replace

from roundtable.domain import inputs
from roundtable.domain.errors import InvalidInputError, NotFoundError
from roundtable.domain.text import fingerprint
from roundtable.runtime import entries
from roundtable.runtime.admission import same_request, store_run
from roundtable.runtime.answer_forms import answer_content
from roundtable.runtime.casting import all_small
from roundtable.runtime.checkpoints import attempts_of
from roundtable.runtime.lookup import find_pause
from roundtable.runtime.orders import Fork, Options, TableSource, table_of
from roundtable.runtime.queries import stored_events
from roundtable.runtime.services import Services
from roundtable.workflow.state import SYNTHESIS, VALIDATION
from roundtable_store import Store
from roundtable_store.ids import new_id, new_pk
from roundtable_store.pauses import PauseRow
from roundtable_store.runs import RunFilter, RunRow
from roundtable_store.transaction import Transaction


async def fork(
    services: Services,
    parent: RunRow,
    *,
    round_number: int | None,
    pause_id: str | None,
    answer: str | None,
    table: TableSource,
    model: str | None,
    request_id: str | None = None,
) -> RunRow:
    store = services.store
    model = chosen = inputs.name("model", model)
    request_id = inputs.name("request_id", request_id)
    pauses = await store.pauses.of_runs([parent.head.pk])
    before, pauses = await _point(store, parent, pauses, round_number, pause_id, answer)
    notes = [
        e for e in (await store.journal.load(parent.head.pk, before_seq=before)).values() if e.kind == entries.NOTE
    ]

    snapshot = await services.snapshots.load(parent.launch.snapshot)
    if table is not None:
        given = table_of(table)
        model = model or given.model or parent.launch.model
        snapshot = services.snapshots.take(given, small_model=all_small(services.roster, given, model))
    options = Options(**parent.launch.options)
    options.model = chosen or options.model
    options.history_of = options.history_of or (parent.head.id if options.joins_session else None)
    attempts = attempts_of(parent, await store.runs.checkpoint(parent.head.pk))
    options.fork = Fork(run=parent.head.id, before=before, attempts=attempts)
    options.joins_session, options.row = False, None
    model = model or parent.launch.model
    point = pause_id or answer or round_number or 1
    launch = parent.launch._replace(
        request_id=request_id,
        request_hash=request_id and fingerprint([parent.head.id, point, answer, snapshot.digest, model]),
        batch=None,
        table_name=snapshot.table.name,
        snapshot=snapshot.digest,
        model=model,
        options=options.model_dump(exclude_defaults=True),
    )

    async def change(tx: Transaction) -> RunRow:
        if earlier := await same_request(store, tx, launch):
            return earlier
        row = await store_run(store, tx, launch, snapshot, None, options.needs)
        run = tx.heads[row.head.pk]
        for pause in pauses:
            request = pause.request | {"seq": 0}
            store.pauses.add(
                tx, replace(pause, pk=new_pk(tx.now), id=new_id(), run_pk=run.pk, request=request, receipt=None)
            )
        for note in notes:
            store.journal.add(tx, run, note)
        run.notes = sum(bool(note.text) for note in notes)
        return RunRow(run.copy(), row.launch)

    return await store.writer.write(change)


async def _point(
    store: Store,
    parent: RunRow,
    pauses: list[PauseRow],
    round_number: int | None,
    pause_id: str | None,
    answer: str | None,
) -> tuple[int, list[PauseRow]]:
    """The event number before which the parent's work is kept, and the answers that go with it.

    Approvals never do: a call that the fork makes again is a new call.
    """
    if pause_id is None and answer is not None:
        asked = [pause for pause in pauses if pause.kind == "clarification"]
        if len(asked) != 1:
            raise InvalidInputError(f"The run asked {len(asked)} questions. Say which pause the answer is for.")
        pause_id = asked[0].id
    if pause_id is not None and round_number is not None:
        raise InvalidInputError("Fork from a round or from a pause, not both.")
    kept = [pause for pause in pauses if pause.kind == "clarification" and pause.status != "open"]
    if pause_id is None:
        before = await _start_of_round(store, parent, 1 if round_number is None else round_number)
        return before, [pause for pause in kept if pause.request["seq"] < before]
    chosen = await find_pause(
        store, pause_id, RunFilter(user_id=parent.launch.user_id, tenant_id=parent.launch.tenant_id)
    )
    if chosen.run_pk != parent.head.pk:
        raise NotFoundError(f"The pause {chosen.id} belongs to another run.")
    before = chosen.request["seq"] + 1
    kept = [pause for pause in kept if pause.request["seq"] < before and pause.key != chosen.key]
    if answer is not None:
        if chosen.kind != "clarification":
            raise InvalidInputError("Only a clarification takes an answer here. Without one, the fork asks anew.")
        kept.append(replace(chosen, status="answered", answer=answer_content(chosen, answer, "accept", None)))
    return before, kept


async def _start_of_round(store: Store, parent: RunRow, number: int) -> int:
    """The round after the last one starts where the chair did."""
    number = inputs.whole_number("The round", number, 1, parent.head.round + 1)
    async for event in stored_events(store, parent, 0, parent.head.last_seq):
        starts = event.type == "round.started" and event.data["round"] == number
        concludes = event.type == "turn.started" and event.data["stage"] in (SYNTHESIS, VALIDATION)
        if event.seq and not event.scope and (starts or concludes):
            return event.seq
    return parent.head.last_seq + 1
