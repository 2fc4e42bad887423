"""Finding a run, a pause or a session by its id, or by a prefix that only it has."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from roundtable.domain.errors import InvalidInputError, NotFoundError
from roundtable.domain.text import clean_text, excerpt
from roundtable_store import SessionRow, Store
from roundtable_store.pauses import PauseRow
from roundtable_store.runs import RunFilter, RunRow

T = TypeVar("T")


# Given `among`, what is outside it does not exist, and cannot make a prefix ambiguous.
ALL = RunFilter()


async def find_run(store: Store, prefix: str, among: RunFilter = ALL) -> RunRow:
    return await only("run", prefix, lambda start: store.runs.with_prefix(start, among), lambda row: row.head.id)


async def find_pause(store: Store, prefix: str, among: RunFilter = ALL) -> PauseRow:
    return await only("pause", prefix, lambda start: store.pauses.with_prefix(start, among), lambda row: row.id)


async def find_session(store: Store, prefix: str, among: RunFilter = ALL) -> SessionRow:
    return await only(
        "session", prefix, lambda start: store.sessions.with_prefix(start, **among.owner), lambda row: row["id"]
    )


async def only(kind: str, prefix: str, search: Callable[[str], Awaitable[Sequence[T]]], id_of: Callable[[T], str]) -> T:
    if not isinstance(prefix, str) or not prefix.strip():
        raise InvalidInputError(f"Give the {kind}'s id, as text.")
    prefix = clean_text(prefix).strip()
    rows = await search(prefix)
    if not rows:
        raise NotFoundError(f"There is no {kind} '{excerpt(prefix, 80)}' in this database.")
    if len(rows) > 1 and id_of(rows[0]) != prefix:
        raise InvalidInputError(f"More than one {kind} has an id that starts with '{prefix}'. Give more of it.")
    return rows[0]
