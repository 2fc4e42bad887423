"""All that a program has of its claimed run. The record is read once at the claim, and for a new run not at all."""

import asyncio
from collections.abc import Mapping, Sequence
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from roundtable.domain.flow import Definition
from roundtable.domain.runs import Citation
from roundtable.domain.text import clean_json
from roundtable.domain.tooling import Risk
from roundtable.models.protocol import Attachment
from roundtable.runtime import entries
from roundtable.runtime.execution.budget import Budget
from roundtable.runtime.execution.closed_pauses import ClosedPauses
from roundtable.runtime.execution.events import EventWriter
from roundtable.runtime.execution.journal import Journal, ParentJournal
from roundtable.runtime.leases import Claim
from roundtable.runtime.requests import RunOptions
from roundtable.runtime.services import Services
from roundtable.runtime.sources import SourceList
from roundtable.tools.protocol import ToolContext
from roundtable.tools.sources.run_sources import Passage, RunSources
from roundtable_store.deferred import CallRow
from roundtable_store.journal import Entry
from roundtable_store.transaction import RunHead, Transaction
from roundtable_store.writer import RunChange

PASSAGES_UP_FRONT = 6


class RunLimits(NamedTuple):
    run_timeout_seconds: float | None
    pause_timeout_seconds: float | None
    on_pause_timeout: str
    max_cost_usd: float | None
    max_total_tokens: int | None

    @classmethod
    def of(cls, rules: Definition, options: RunOptions) -> "RunLimits":
        """The limits of a table or a flow. A launch's caps replace its own."""
        return cls(
            rules.run_timeout_seconds,
            rules.pause_timeout_seconds,
            rules.on_pause_timeout,
            options.max_cost_usd or rules.max_cost_usd,
            options.max_total_tokens or rules.max_total_tokens,
        )


class Checkpoint(NamedTuple):
    """A program's state between two steps, with what the run's row shows of it."""

    text: str
    stage: str
    round: int


class RunContext:
    def __init__(
        self, services: Services, claim: Claim, limits: RunLimits, sources: SourceList, closed: ClosedPauses
    ) -> None:
        self.services = services
        self.claim = claim
        self.options = RunOptions.model_validate(claim.row.launch.options)
        self.checkpoint: str | None = None
        self.closed = closed
        self.given_sources = sources
        self.attachments: Sequence[Attachment] = ()
        # What the result must disclose about the sources and the attachments.
        self.warnings_of_files = sources.warnings
        # The sources that the run was given, and those that its tools have fetched.
        self.sources = self.launch_sources()
        self.events = EventWriter(services, claim)
        self.budget = Budget(services, claim, closed, limits.max_cost_usd, limits.max_total_tokens)
        self.journal = Journal(services.store, claim, self.events, partial(add_fetched_sources, self.sources))
        # The risks that tools had when the run began. Declaring less later does not loosen its gate.
        self.pinned_risks: Mapping[str, Risk] = {}
        # Its deferred calls as they were at the claim, by key.
        self.deferred: Mapping[str, CallRow] = {}
        self._passages: dict[str, list[Passage]] = {}
        self._searching = asyncio.Lock()

    @classmethod
    async def load(cls, services: Services, claim: Claim, limits: RunLimits) -> "RunContext":
        context = await cls._with_record(services, claim, limits)
        if files := context.options.attachments:
            context.attachments = await services.attachments.pictures(files)
            context.warnings_of_files = [*context.warnings_of_files, *await services.attachments.warnings(files)]
        return context

    @classmethod
    async def _with_record(cls, services: Services, claim: Claim, limits: RunLimits) -> "RunContext":
        store = services.store
        run, launch, _ = claim.row
        sources = await services.sources.load_list(launch.options.get("sources"))
        if claim.lease.token == 1 and not run.notes and not launch.options.keys() & {"fork", "rerun"}:
            return cls(services, claim, limits, sources, ClosedPauses())
        context = cls(services, claim, limits, sources, ClosedPauses.of(await store.pauses.of_runs([run.pk])))
        context.checkpoint = await store.runs.checkpoint(run.pk)
        context.events.load(await store.events.with_keys(run))
        context.deferred = {call.key: call for call in await store.deferred.of_run(run.pk)}
        recorded = await store.journal.load(run.pk)
        if claim.is_replay:
            # It begins with an empty journal, and takes each entry only if it asks for the same.
            context.journal.parent = ParentJournal(recorded)
            recorded = {key: entry for key, entry in recorded.items() if entry.kind == entries.INTERJECTION}
        elif (fork := context.options.fork) and (parent := await store.runs.by_id(fork.asked_in or fork.run)):
            context.journal.parent = ParentJournal(
                await store.journal.load(parent.head.pk, before_seq=fork.before, or_below=fork.beside)
            )
        elif (rerun := context.options.rerun) and (earlier := await store.runs.by_id(rerun.run)):
            before = await store.journal.load(earlier.head.pk)
            is_flow = context.options.flow_version is not None
            context.journal.parent = ParentJournal(
                entries.reusable_in_flow(before) if is_flow else entries.reusable(before, rerun.agents)
            )
        context.journal.load(recorded.values())
        return context

    @property
    def workspace(self) -> Path | None:
        return Path(self.options.workspace) if self.options.workspace else None

    def for_table(self, sources: SourceList, budget: Budget) -> "RunContext":
        """The run as one of a flow's tables sees it, with sources and a budget that the others do not share."""
        context = copy(self)
        context.budget = budget
        if sources.documents:
            given = context.given_sources = self.given_sources.with_more(sources)
            own = {name: digest for name, digest in given.documents.items() if name not in self.given_sources.documents}
            context.sources = self.sources.with_more(own)
            digests = [*self.options.own_documents, *own.values()]
            context.options = self.options.model_copy(
                update={"sources": given.digest, "own_documents": digests, "whole_sources": True}
            )
            context._passages = {}
        return context

    def tool_context(self, call_id: str) -> ToolContext:
        run, launch, _ = self.claim.row
        # A copy, so that a tool that edits it does not change what the next one gets.
        return ToolContext(clean_json(self.options.context), run.id, launch.user_id, call_id, self.services.deps)

    def save(self, checkpoint: Checkpoint) -> None:
        """Queue a checkpoint. If a crash loses it, the step runs again and finds its calls in the journal."""
        self.checkpoint = checkpoint.text
        if not self.claim.is_replay:
            self.services.store.writer.post(self.claim.lease, self._saving(checkpoint, None))

    async def save_last(self, checkpoint: Checkpoint, stop: RunChange[None]) -> RunHead:
        """Commit a checkpoint together with `stop`, which parks or ends the run. Returns the run as it then is."""
        head: RunHead = await self.services.store.writer.write_owned(self.claim.lease, self._saving(checkpoint, stop))
        return head

    async def passages(self, subject: str | None) -> list[Passage]:
        """The best passages for the subject, or the run's task, so that a model without tool calls can still cite."""
        query = subject or self.claim.row.launch.task
        async with self._searching:
            if query not in self._passages:
                self._passages[query] = await self.launch_sources().search(query, PASSAGES_UP_FRONT)
        return self._passages[query]

    def launch_sources(self) -> RunSources:
        """The sources without those that tools have fetched, so that a prompt is the same after a resume."""
        documents = self.given_sources.documents
        return RunSources(self.services.sources, self.services.source_cache, documents, self.options.own_documents)

    async def citations(self, text: str) -> list[Citation]:
        return await self.sources.citations(text) if any(bracket in text for bracket in "[［【(（") else []

    def _saving(self, checkpoint: Checkpoint, stop: RunChange[None] | None) -> RunChange[Any]:
        events = self.events.take_step_events()

        async def change(tx: Transaction, run: RunHead) -> RunHead | None:
            tx.save_checkpoint(run, checkpoint.text)
            run.stage = checkpoint.stage
            run.round = checkpoint.round
            await self.claim.beat(tx, run)
            for event in events:
                self.events.add(tx, run, event)
            if stop is None:
                run.setbacks = 0
                run.waited_seconds = 0.0
                return None
            await stop(tx, run)
            return run.copy()

        return change


def add_fetched_sources(sources: RunSources, entry: Entry) -> None:
    for source, digest in entry.data.get("sources", {}).items():
        sources.add(source, digest)
