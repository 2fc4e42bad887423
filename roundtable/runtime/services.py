"""The parts of one process's runtime: opened together, passed to whatever needs them, closed together."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

from roundtable.domain.errors import (
    ConflictError,
    InvalidInputError,
    NotFoundError,
    RoundtableError,
    StorageError,
    missing_extra,
)
from roundtable.domain.table import ModelConfig
from roundtable.models.roster import Roster
from roundtable.models.traffic import Traffic
from roundtable.runtime.ledger import Ledger
from roundtable.runtime.live.hub import Hub
from roundtable.runtime.live.relay import Relay
from roundtable.runtime.presence import Presence
from roundtable.runtime.retries import Retries
from roundtable.runtime.snapshots import Snapshots
from roundtable.runtime.sources import StoredShelf
from roundtable.tools.sources.library import Indexes
from roundtable.tools.toolbox import Toolbox
from roundtable_store import Store, StoreError
from roundtable_store.database import close_store, database_url, open_store

_ERRORS: dict[str, type[RoundtableError]] = {
    "not_found": NotFoundError,
    "invalid_input": InvalidInputError,
    "unsupported_version": ConflictError,
}


@dataclass(slots=True)
class AtWork:
    """What the runs of one batch share in this process."""

    ledger: Ledger = field(default_factory=Ledger)
    # How the batch's table reaches its models now, which wins over what its earlier runs pinned.
    connections: Mapping[str, ModelConfig] = field(default_factory=dict)
    # Held while a run takes its steps, so that the next can be stored and claimed meanwhile.
    floor: AbstractAsyncContextManager[object] = field(default_factory=nullcontext)


@dataclass(frozen=True, slots=True)
class Services:
    store: Store
    roster: Roster
    toolbox: Toolbox
    approvals: bool
    shelf: StoredShelf
    indexes: Indexes
    snapshots: Snapshots
    relay: Relay
    presence: Presence
    # The database and its companions, which no file tool may touch.
    own_files: tuple[Path, ...]
    batches: defaultdict[str, AtWork] = field(default_factory=lambda: defaultdict(AtWork))
    traffic: Traffic = field(default_factory=Traffic)
    # Only a worker's. A caller who waits for a run gets its failure at once, and can decide.
    retries: Retries | None = None

    @property
    def hub(self) -> Hub:
        return self.relay.hub

    @property
    def unattended(self) -> bool:
        return self.retries is not None

    @classmethod
    async def open(
        cls, db: str | PathLike[str], roster: Roster, toolbox: Toolbox, *, migrate: bool, approvals: bool
    ) -> "Services":
        url = database_url(db)
        store = await open_store(url, migrate=migrate)
        if url.get_backend_name() == "sqlite":
            files = tuple(Path(f"{url.database}{suffix}") for suffix in ("", "-wal", "-shm", "-journal", "-owners"))
            presence = Presence(files[-1], sees_all=True)
        else:
            files, presence = (), Presence.among_machines()
        shelf, snapshots = StoredShelf(store), Snapshots(store)
        return cls(store, roster, toolbox, approvals, shelf, Indexes(), snapshots, Relay(store), presence, files)

    async def close(self) -> None:
        try:
            await self.store.writer.drain()
            await self.relay.close()
            await close_store(self.store)
        finally:
            self.presence.leave()
            self.indexes.close()


@contextmanager
def store_errors() -> Iterator[None]:
    """Callers catch Roundtable's errors, never the store's."""
    try:
        yield
    except StoreError as error:
        if error.code == "missing_extra":
            raise missing_extra("postgres", "PostgreSQL") from error
        raise _ERRORS.get(error.code, StorageError)(str(error), code=error.code) from error
