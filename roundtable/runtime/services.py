"""The parts of one process's runtime: opened together, passed to whatever needs them, closed together."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from roundtable.domain.errors import (
    ConflictError,
    InvalidInputError,
    NotFoundError,
    RoundtableError,
    StorageError,
)
from roundtable.models.roster import Roster
from roundtable.runtime.live import Hub
from roundtable.runtime.presence import Presence
from roundtable.runtime.snapshots import Snapshots
from roundtable_store import Store, StoreError
from roundtable_store.database import close_store, database_url, open_store

_ERRORS: dict[str, type[RoundtableError]] = {
    "not_found": NotFoundError,
    "invalid_input": InvalidInputError,
    "unsupported_version": ConflictError,
}


@dataclass(frozen=True, slots=True)
class Services:
    store: Store
    roster: Roster
    snapshots: Snapshots
    hub: Hub
    presence: Presence

    @classmethod
    async def open(cls, db: str | PathLike[str], roster: Roster, *, migrate: bool) -> "Services":
        url = database_url(db)
        store = await open_store(url, migrate=migrate)
        return cls(store, roster, Snapshots(store), Hub(), Presence(Path(f"{url.database}-owners")))

    async def close(self) -> None:
        try:
            await close_store(self.store)
        finally:
            self.presence.leave()


@contextmanager
def store_errors() -> Iterator[None]:
    """Callers catch Roundtable's errors, never the store's."""
    try:
        yield
    except StoreError as error:
        raise _ERRORS.get(error.code, StorageError)(str(error), code=error.code) from error
