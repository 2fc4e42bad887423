"""What all the runs of a process share: opened together, passed to whatever needs them, closed together."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from roundtable.domain.errors import (
    ConflictError,
    InvalidInputError,
    NotFoundError,
    RoundtableError,
    StorageError,
    missing_extra,
)
from roundtable.domain.table import ModelConfig
from roundtable.models.in_flight import CallsInFlight
from roundtable.models.registry import ModelRegistry
from roundtable.runtime.amounts import OpenReservations
from roundtable.runtime.attachments import StoredAttachments
from roundtable.runtime.batch_index import BatchIndexes
from roundtable.runtime.flow_registry import FlowRegistry
from roundtable.runtime.live.hub import Hub
from roundtable.runtime.live.relay import Relay
from roundtable.runtime.owner_lock import OwnerLock
from roundtable.runtime.retries import RetryPolicy
from roundtable.runtime.snapshots import Snapshots
from roundtable.runtime.sources import StoredSources
from roundtable.tools.registry import ToolRegistry
from roundtable.tools.sources.run_sources import SourceCache
from roundtable_store import Store, StoreError
from roundtable_store.database import close_store, database_url, open_store

_ERRORS: dict[str, type[RoundtableError]] = {
    "not_found": NotFoundError,
    "invalid_input": InvalidInputError,
    "unsupported_version": ConflictError,
}


@dataclass(slots=True)
class ActiveBatch:
    """What the runs of one batch share in this process."""

    reservations: OpenReservations = field(default_factory=OpenReservations)
    # How the batch's table reaches its models now, which wins over what its earlier runs pinned.
    connections: Mapping[str, ModelConfig] = field(default_factory=dict)
    # A run holds one only while it takes its steps, so that the next can be stored and claimed meanwhile.
    slots: AbstractAsyncContextManager[object] = field(default_factory=nullcontext)


@dataclass(frozen=True, slots=True, kw_only=True)
class Services:
    store: Store
    models: ModelRegistry
    tools: ToolRegistry
    flows: FlowRegistry
    # The user's connections and secrets, for tools and flows.
    deps: Any = field(repr=False)
    approvals: bool
    sources: StoredSources
    attachments: StoredAttachments
    snapshots: Snapshots
    relay: Relay
    owner: OwnerLock
    # The database and its companions, which no file tool may touch.
    own_files: tuple[Path, ...]
    source_cache: SourceCache = field(default_factory=SourceCache)
    batches: defaultdict[str, ActiveBatch] = field(default_factory=lambda: defaultdict(ActiveBatch))
    batch_indexes: BatchIndexes = field(default_factory=BatchIndexes)
    in_flight: CallsInFlight = field(default_factory=CallsInFlight)
    # Only a worker has one. A caller who waits for a run gets its failure at once, and can decide.
    retries: RetryPolicy | None = None

    @property
    def hub(self) -> Hub:
        return self.relay.hub

    @classmethod
    async def open(
        cls,
        db: str | PathLike[str],
        models: ModelRegistry,
        tools: ToolRegistry,
        flows: FlowRegistry,
        *,
        deps: Any,
        migrate: bool,
        approvals: bool,
    ) -> "Services":
        url = database_url(db)
        store = await open_store(url, migrate=migrate)
        files: tuple[Path, ...] = ()
        if url.get_backend_name() == "sqlite":
            files = tuple(Path(f"{url.database}{suffix}") for suffix in ("", "-wal", "-shm", "-journal", "-owners"))
        return cls(
            store=store,
            models=models,
            tools=tools,
            flows=flows,
            deps=deps,
            approvals=approvals,
            sources=StoredSources(store),
            attachments=StoredAttachments(store),
            snapshots=Snapshots(store),
            relay=Relay(store),
            owner=OwnerLock(files[-1], sees_all=True) if files else OwnerLock.among_machines(),
            own_files=files,
        )

    async def close(self) -> None:
        try:
            await self.store.writer.drain()
            await self.relay.close()
            await close_store(self.store)
        finally:
            self.owner.release()
            self.source_cache.close()


@contextmanager
def store_errors() -> Iterator[None]:
    """Raise the store's errors as Roundtable's, which are the only ones that callers catch."""
    try:
        yield
    except StoreError as error:
        if error.code == "missing_extra":
            raise missing_extra("postgres", "PostgreSQL") from error
        raise _ERRORS.get(error.code, StorageError)(str(error), code=error.code) from error
