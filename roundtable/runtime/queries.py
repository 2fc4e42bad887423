"""Finding and reading runs, pauses and events. Any id may be cut to a prefix that only it has."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar, get_args

from roundtable.domain import inputs, limits
from roundtable.domain.errors import InvalidInputError, NotFoundError, TooLargeError
from roundtable.domain.events import Event
from roundtable.domain.runs import ENDED, Pause, PauseStatus, Run, RunStatus
from roundtable.domain.text import clean_text, excerpt
from roundtable.runtime.labels import Label, review_of
from roundtable.runtime.pauses import expire_overdue, is_overdue
from roundtable.runtime.results import completed
from roundtable.runtime.views import event_view, pause_view, run_view
from roundtable_store import SessionRow, Store
from roundtable_store.pauses import PauseRow
from roundtable_store.reviews import subject_of
from roundtable_store.runs import RunFilter, RunRow

T = TypeVar("T")

ALL = RunFilter()
EVENTS_PER_READ = 200
_PAUSES_PER_READ = 500
# Each is a condition of the query.
_METADATA_ENTRIES = 100


async def find_run(store: Store, prefix: str, among: RunFilter = ALL) -> RunRow:
    """The run with this id. What is outside `among` does not exist, and cannot make a prefix ambiguous."""
    return await only("run", prefix, lambda start: store.runs.with_prefix(start, among), lambda row: row.head.id)


async def find_pause(store: Store, prefix: str, among: RunFilter = ALL) -> PauseRow:
    return await only("pause", prefix, lambda start: store.pauses.with_prefix(start, among), lambda row: row.id)


async def find_session(store: Store, prefix: str, among: RunFilter = ALL) -> SessionRow:
    return await only(
        "session", prefix, lambda start: store.sessions.with_prefix(start, **among.owner), lambda row: row["id"]
    )


async def only(kind: str, prefix: str, search: Callable[[str], Awaitable[Sequence[T]]], id_of: Callable[[T], str]) -> T:
    """The one row that `search` finds for a prefix."""
    if not isinstance(prefix, str) or not prefix.strip():
        raise InvalidInputError(f"Give the {kind}'s id, as text.")
    prefix = clean_text(prefix).strip()
    rows = await search(prefix)
    if not rows:
        raise NotFoundError(f"There is no {kind} '{excerpt(prefix, 80)}' in this database.")
    if len(rows) > 1 and id_of(rows[0]) != prefix:
        raise InvalidInputError(f"More than one {kind} has an id that starts with '{prefix}'. Give more of it.")
    return rows[0]


async def view(store: Store, row: RunRow, *, has_just_run: bool = False) -> Run:
    """The run with its open pauses. It is read again if they closed in the meantime, or are overdue.

    Nobody can have reviewed a run that `has_just_run`, which spares every run a query.
    """
    while row.head.status == "waiting_input":
        pauses = _open(await store.pauses.of_runs([row.head.pk]))
        if any(is_overdue(pause, store.clock.now()) for pause in pauses):
            await expire_overdue(store)
        elif pauses:
            return run_view(row, pauses)
        seen = row.head.version
        row = await store.runs.get(row.head.pk)
        if row.head.version == seen and not pauses:
            break
    (row,) = await completed(store, [row])
    return run_view(row) if has_just_run else (await _with_reviews(store, [row], [run_view(row)]))[0]


async def run_filter(
    store: Store,
    user_id: str | None = None,
    tenant_id: str | None = None,
    session_id: str | None = None,
    request_id: str | None = None,
    batch: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    search: str | None = None,
) -> RunFilter:
    owner = RunFilter(user_id=inputs.name("user_id", user_id), tenant_id=inputs.name("tenant_id", tenant_id))
    if len(metadata := inputs.metadata(metadata)) > _METADATA_ENTRIES:
        raise TooLargeError(f"A metadata filter takes at most {_METADATA_ENTRIES} entries.")
    return replace(
        owner,
        session_pk=None if session_id is None else (await find_session(store, session_id, owner))["pk"],
        search=inputs.name("search", search),
        request_id=inputs.name("request_id", request_id),
        batch=inputs.name("batch", batch),
        metadata=metadata,
    )


async def list_runs(
    store: Store, where: RunFilter, *, status: str | Sequence[str] | None, after: str | None, limit: int
) -> list[Run]:
    await expire_overdue(store)
    rows = await store.runs.newest(
        where,
        statuses=inputs.statuses(status, get_args(RunStatus)),
        before_pk=None if after is None else (await find_run(store, after, _owner(where))).head.pk,
        limit=inputs.whole_number("limit", limit, 1, limits.PAGE),
    )
    return await views(store, rows)


async def current(store: Store, row: RunRow) -> Run:
    """The run as it stands after a change to it."""
    return await view(store, await store.runs.get(row.head.pk))


async def views(store: Store, rows: Sequence[RunRow], *, texts: bool = True) -> list[Run]:
    """The runs, in a few queries for all. Without `texts`, their results lack the drafts and the critiques."""
    rows = await completed(store, rows, texts=texts)
    pauses: dict[int, list[PauseRow]] = {row.head.pk: [] for row in rows if row.head.status == "waiting_input"}
    for pause in _open(await store.pauses.of_runs(list(pauses))):
        pauses[pause.run_pk].append(pause)
    # A waiting run with no open pause has moved on since its row was read.
    moved = {pk for pk, found in pauses.items() if not found}
    runs = [
        await view(store, row) if row.head.pk in moved else run_view(row, pauses.get(row.head.pk, ())) for row in rows
    ]
    return await _with_reviews(store, rows, runs)


def subject_of_run(row: RunRow) -> str:
    return subject_of(row.head.id, row.launch.batch, row.launch.options.get("row"))


async def _with_reviews(store: Store, rows: Sequence[RunRow], runs: list[Run]) -> list[Run]:
    stored = await store.reviews.of_subjects({subject_of_run(row) for row in rows if row.head.status in ENDED})
    for row, run in zip(rows, runs, strict=True):
        run.review = review_of(stored.get(subject_of_run(row)), run.id, Label.of(run.result) if run.result else None)
    return runs


async def list_pauses(
    store: Store,
    where: RunFilter,
    *,
    status: str | Sequence[str] | None,
    run_id: str | None,
    after: str | None,
    limit: int,
) -> list[Pause]:
    await expire_overdue(store)
    rows = await store.pauses.oldest(
        where,
        statuses=inputs.statuses(status, get_args(PauseStatus)),
        run_pk=None if run_id is None else (await find_run(store, run_id, _owner(where))).head.pk,
        after_pk=None if after is None else (await find_pause(store, after, _owner(where))).pk,
        limit=inputs.whole_number("limit", limit, 1, limits.PAGE),
    )
    return [pause_view(pause, run) for pause, run in rows]


async def open_pauses(store: Store, where: RunFilter) -> AsyncGenerator[Pause]:
    after = None
    while page := await list_pauses(store, where, status="open", run_id=None, after=after, limit=_PAUSES_PER_READ):
        for pause in page:
            yield pause
        after = page[-1].id


def stored_events(store: Store, row: RunRow, after: int, until: int) -> AsyncGenerator[Event]:
    return session_events(store, row.head.session_pk, row.launch.session_id, after, until, row.head.pk)


async def session_events(
    store: Store, session_pk: int, session_id: str, after: int, until: int, run_pk: int | None = None
) -> AsyncGenerator[Event]:
    while after < until:
        page = await store.events.page(session_pk, run_pk, after=after, until=until, limit=EVENTS_PER_READ)
        asking = {event.run_pk for event in page if event.data and "pause_id" in event.data}
        pauses = {pause.id: pause for pause in await store.pauses.of_runs(asking)}
        for event in page:
            yield event_view(event, session_id, pauses)
        after = page[-1].seq if len(page) == EVENTS_PER_READ else until


def _owner(where: RunFilter) -> RunFilter:
    return RunFilter(user_id=where.user_id, tenant_id=where.tenant_id)


def _open(pauses: Sequence[PauseRow]) -> list[PauseRow]:
    return [pause for pause in pauses if pause.status == "open"]


async def originals_of(store: Store, row: RunRow) -> list[RunRow]:
    """The run that this one is a fork of, the one that that is a fork of, and so on, as far as they are still there."""
    runs = {row.head.id: row}
    while (fork := row.launch.options.get("fork")) and fork["run"] not in runs:
        if not (original := await store.runs.by_id(fork["run"])):
            break
        row = runs[original.head.id] = original
    return list(runs.values())[1:]
