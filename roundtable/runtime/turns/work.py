"""What all the turns of a claimed run share, at every table in it."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from roundtable.domain.runs import Citation
from roundtable.domain.tooling import Risk
from roundtable.runtime import entries
from roundtable.runtime.mcp_prompts import login_name
from roundtable.runtime.orders import Options
from roundtable.runtime.ownership import Claim
from roundtable.runtime.record import Record, load_record
from roundtable.runtime.services import Services
from roundtable.runtime.sources import SourceList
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
    # The risks that tools had when the run began. Declaring less later does not loosen its gate.
    pinned_risks: Mapping[str, Risk] = field(default_factory=dict)
    _passages: list[Passage] | None = None
    _searching: asyncio.Lock = field(default_factory=asyncio.Lock)

    @classmethod
    async def load(cls, services: Services, claim: Claim) -> "Work":
        options = Options.model_validate(claim.row.launch.options)
        sources = await services.shelf.source_list(options.sources)
        library = Library(services.shelf, services.indexes, sources.documents)
        work = cls(services, claim, await load_record(services.store, claim), options, sources, library)
        for result in work.tool_results():
            for source, digest in result.data.get("sources", {}).items():
                library.add(source, digest)
        return work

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
        return await self.library.citations(text) if any(bracket in text for bracket in "[［【") else []
