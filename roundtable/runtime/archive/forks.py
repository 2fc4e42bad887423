"""A new run that starts from a point in another, and draws on that one's journal up to there."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from roundtable.domain import inputs, limits
from roundtable.domain.errors import InvalidInputError, NotFoundError
from roundtable.domain.flow import Definition
from roundtable.domain.text import fingerprint
from roundtable.runtime import entries
from roundtable.runtime.answer_forms import Reply, content_of
from roundtable.runtime.execution.program import ForkPoint, Program
from roundtable.runtime.launch import same_request, store_run
from roundtable.runtime.pauses import INHERITED_SEQ, is_inherited
from roundtable.runtime.programs import definition_of, load_program, pin_program, program_of
from roundtable.runtime.queries import find_pause, originals_of
from roundtable.runtime.requests import Fork, ForkRequest, RunOptions
from roundtable.runtime.services import Services
from roundtable.runtime.snapshots import AnySnapshot
from roundtable_store import Store
from roundtable_store.ids import new_id, new_pk
from roundtable_store.journal import Entry
from roundtable_store.pauses import PauseRow
from roundtable_store.runs import RunFilter, RunRow
from roundtable_store.transaction import Transaction


class _Start(NamedTuple):
    """The run whose work is kept, the point up to which it is, and the answers that go with it."""

    source: RunRow
    point: ForkPoint
    pauses: list[PauseRow]


async def fork(services: Services, parent: RunRow, request: ForkRequest) -> RunRow:
    store = services.store
    chosen_model = inputs.name("model", request.model)
    request_id = inputs.name("request_id", request.request_id)
    original = await load_program(services, parent.launch)
    source, (before, beside), pauses = await _starting_point(services, original, parent, request)
    recorded = await store.journal.load(source.head.pk, before_seq=before)
    interjections = [entry for entry in recorded.values() if entry.kind == entries.INTERJECTION]
    note = _note(request, parent, len(pauses), sum(bool(entry.text) for entry in interjections))
    checkpoint = await store.runs.checkpoint(source.head.pk)

    options = RunOptions(**parent.launch.options)
    options.model = chosen_model or options.model
    options.history_of = options.history_of or (parent.head.id if options.joins_session else None)
    attempts = (await load_program(services, source.launch)).attempts(source, checkpoint) if checkpoint else {}
    asked_in = None if source is parent else source.head.id
    options.fork = Fork(run=parent.head.id, before=before, attempts=attempts, beside=list(beside), asked_in=asked_in)
    options.joins_session = False
    options.row = options.rerun = None
    table = None if request.table is None else definition_of(services.flows, request.table)
    model = chosen_model or (table and table.model) or parent.launch.model
    if table:
        snapshot = (
            await _pinned_before(services, parent, request_id, table)
            or pin_program(services, table, model, options).snapshot
        )
    else:
        snapshot = original.snapshot
    options.flow_version = snapshot.flow_version
    point = request.key or request.pause_id or request.answer or request.round_number or 1
    asked = [parent.head.id, point, request.answer, snapshot.digest, model, *filter(None, [request.note])]
    launch = parent.launch._replace(
        request_id=request_id,
        request_hash=request_id and fingerprint(asked),
        batch=None,
        table_name=snapshot.table.name,
        snapshot=snapshot.digest,
        model=model,
        options=options.model_dump(exclude_defaults=True),
    )

    async def change(tx: Transaction) -> RunRow:
        if earlier := await same_request(store, tx, launch):
            return earlier
        row = await store_run(store, tx, launch, program_of(services, snapshot, launch), None)
        run = tx.heads[row.head.pk]
        for pause in pauses:
            asked = pause.request | {"seq": INHERITED_SEQ}
            copy = replace(pause, pk=new_pk(tx.now), id=new_id(), run_pk=run.pk, request=asked, receipt=None)
            store.pauses.add(tx, copy)
        notes = [*interjections, *filter(None, [note])]
        for entry in notes:
            store.journal.add(tx, run, entry)
        run.notes = sum(bool(entry.text) for entry in notes)
        return RunRow(run.copy(), row.launch)

    return await store.writer.write(change)


def _note(request: ForkRequest, parent: RunRow, answers: int, earlier_notes: int) -> Entry | None:
    """The fork's own note. It is held back until the fork's point, so that the calls before that stay the same."""
    if request.note is None:
        return None
    if parent.launch.options.get("flow_version") is not None:
        raise InvalidInputError("Only the fork of a table's run takes a note.")
    text = inputs.text("note", request.note, limits.ANSWER_CHARS)
    is_from_pause = request.pause_id is not None or request.answer is not None
    first_round = (request.round_number or 1) if parent.head.round else 0
    held = {"after_answers": answers} if is_from_pause else {"from_round": first_round}
    return Entry(entries.interjection_key(earlier_notes + 1), entries.INTERJECTION, text, held)


async def _pinned_before(
    services: Services, parent: RunRow, request_id: str | None, table: Definition
) -> AnySnapshot | None:
    """What an earlier try of this request pinned for the same table, perhaps with an earlier release's prompts."""
    where = RunFilter(user_id=parent.launch.user_id, tenant_id=parent.launch.tenant_id, request_id=request_id)
    for earlier in await services.store.runs.newest(where, limit=1) if request_id else ():
        snapshot = await services.snapshots.load(earlier.launch.snapshot)
        if snapshot.table_as_given().model_dump() == table.model_dump():
            return snapshot
    return None


async def _starting_point(services: Services, original: Program, parent: RunRow, request: ForkRequest) -> _Start:
    """Where the fork starts. No approval goes with it: a call that the fork makes again is a new call."""
    store = services.store
    asked = [pause for pause in await store.pauses.of_runs([parent.head.pk]) if pause.kind == "clarification"]
    pause_id = _pause_meant(request, asked)
    closed = [pause for pause in asked if pause.status != "open"]
    if pause_id is None:
        point = await original.fork_point(parent, request)
        later = await _inherited_but_later(services, parent, request)
        return _Start(parent, point, [pause for pause in closed if _precedes(pause, point) and pause.key not in later])
    owner = RunFilter(user_id=parent.launch.user_id, tenant_id=parent.launch.tenant_id)
    chosen = await find_pause(store, pause_id, owner)
    if chosen.run_pk != parent.head.pk:
        raise NotFoundError(f"The pause {chosen.id} belongs to another run.")
    source, point = await _where_asked(store, parent, chosen)
    earlier = {pause.key for pause in await store.pauses.of_runs([source.head.pk]) if _precedes(pause, point)}
    kept = [pause for pause in closed if pause.key in earlier and pause.key != chosen.key and _precedes(pause, point)]
    if request.answer is not None:
        if chosen.kind != "clarification":
            raise InvalidInputError("Only a clarification takes an answer here. Without one, the fork asks anew.")
        kept.append(replace(chosen, status="answered", answer=content_of(chosen, Reply(request.answer))))
    return _Start(source, point, kept)


def _precedes(pause: PauseRow, point: ForkPoint) -> bool:
    return pause.request["seq"] < point.before or point.keeps(pause.key)


async def _own_pauses(store: Store, row: RunRow) -> list[PauseRow]:
    return [pause for pause in await store.pauses.of_runs([row.head.pk]) if not is_inherited(pause)]


async def _where_asked(store: Store, parent: RunRow, pause: PauseRow) -> tuple[RunRow, ForkPoint]:
    """The run that stopped for this pause, and the point at which it did. Only its record shows what came before."""
    if not is_inherited(pause):
        return parent, ForkPoint(pause.request["seq"] + 1)
    for run in await originals_of(store, parent):
        if stops := [own.request["seq"] for own in await _own_pauses(store, run) if own.key == pause.key]:
            if run.launch.options.get("flow_version") != parent.launch.options.get("flow_version"):
                raise InvalidInputError(
                    f"That question was asked in run {run.head.id}, under another version of the flow. "
                    "Fork that run, or fork this one from the key of a later call."
                )
            return run, ForkPoint(stops[-1] + 1)
    raise InvalidInputError("That question was asked in an earlier run, which is gone. Fork from another point.")


async def _inherited_but_later(services: Services, parent: RunRow, request: ForkRequest) -> set[str]:
    """The keys of the parent's inherited pauses that came after the requested point, in the run that asked them."""
    store = services.store
    pauses = await store.pauses.of_runs([parent.head.pk])
    unplaced = {pause.key for pause in pauses if is_inherited(pause)}
    later: set[str] = set()
    for run in await originals_of(store, parent) if unplaced else ():
        theirs = [pause for pause in await _own_pauses(store, run) if pause.key in unplaced]
        unplaced -= {pause.key for pause in theirs}
        with suppress(InvalidInputError):  # That run never came to the point.
            point = await (await load_program(services, run.launch)).fork_point(run, request)
            later.update(pause.key for pause in theirs if not _precedes(pause, point))
    return later


def _pause_meant(request: ForkRequest, asked: list[PauseRow]) -> str | None:
    """The id of the pause that the fork starts from, if it starts from one."""
    if (key := inputs.name("key", request.key)) is not None:
        if request.pause_id is not None or request.round_number is not None:
            raise InvalidInputError("Fork from a key, a round or a pause, and from only one of them.")
        pause_id = next((pause.id for pause in asked if pause.request.get("step") == key), None)
        if pause_id is None and request.answer is not None:
            raise InvalidInputError(f"The run has asked no question with the key '{key}', so it takes no answer.")
        return pause_id
    pause_id = request.pause_id
    if pause_id is None and request.answer is not None:
        if len(asked) != 1:
            raise InvalidInputError(f"The run asked {len(asked)} questions. Say which pause the answer is for.")
        pause_id = asked[0].id
    if pause_id is not None and request.round_number is not None:
        raise InvalidInputError("Fork from a round or from a pause, not both.")
    return pause_id
