"""What all the turns of a claimed run share, at every table in it."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from roundtable.domain.runs import Citation
from roundtable.domain.table import Table
from roundtable.domain.tooling import Risk
from roundtable.runtime import entries
from roundtable.runtime.mcp_prompts import login_name
from roundtable.runtime.orders import Options
from roundtable.runtime.ownership import Claim
from roundtable.runtime.record import Record, load_record
from roundtable.runtime.revisiting.heritage import Heritage
from roundtable.runtime.services import Services
from roundtable.runtime.sources import SourceList
from roundtable.runtime.turns.budget import Budget
from roundtable.tools.sources.library import Library, Passage
from roundtable_store.journal import Entry

PASSAGES_UP_FRONT = 6


@dataclass(slots=True)
class Work:
    services: Services
    claim: Claim
    record: Record
    options: Options
    sources: SourceList
    library: Library
    budget: Budget
    # How many notes the run had at its last write.
    notes: int
    heritage: Heritage | None = None
    # The risks that tools had when the run began. Declaring less later does not loosen its gate.
    pinned_risks: Mapping[str, Risk] = field(default_factory=dict)
    _passages: list[Passage] | None = None
    _searching: asyncio.Lock = field(default_factory=asyncio.Lock)

    @classmethod
    async def load(cls, services: Services, claim: Claim, table: Table) -> "Work":
        store, options = services.store, Options.model_validate(claim.row.launch.options)
        sources, record = await services.shelf.source_list(options.sources), await load_record(store, claim)
        library = Library(services.shelf, services.indexes, sources.documents)
        budget = Budget(services, claim, record.closed, options.caps(table))
        work = cls(services, claim, record, options, sources, library, budget, claim.row.head.notes)
        for result in work.tool_results():
            work.add_sources(result)
        if (fork := options.fork) and (parent := await store.runs.by_id(fork.run)):
            work.heritage = Heritage(await store.journal.load(parent.head.pk, before_seq=fork.before))
        return work

    @property
    def is_replay(self) -> bool:
        return self.heritage is not None and self.heritage.offline

    def add_sources(self, result: Entry) -> None:
        for source, digest in result.data.get("sources", {}).items():
            self.library.add(source, digest)

    def forget_fetched_sources(self) -> None:
        self.library = Library(self.services.shelf, self.services.indexes, self.sources.documents)

    @property
    def workspace(self) -> Path | None:
        return Path(self.options.workspace) if self.options.workspace else None

    @property
    def login_name(self) -> str:
        return login_name(self.claim.row.launch.tenant_id, self.claim.row.launch.user_id)

    def tool_results(self) -> list[Entry]:
        return [entry for entry in self.record.journal.values() if entry.kind == entries.RESULT]

    async def passages(self) -> list[Passage]:
        """The best passages for the task, so that a model without tool calls can still cite."""
        async with self._searching:
            if self._passages is None:
                # Only the launch's sources, so that the prompt is the same before and after a resume.
                given = Library(self.services.shelf, self.services.indexes, self.sources.documents)
                self._passages = await given.search(self.claim.row.launch.task, PASSAGES_UP_FRONT)
        return self._passages

    async def citations(self, text: str) -> list[Citation]:
        return await self.library.citations(text) if any(bracket in text for bracket in "[［【(（") else []
