"""One table within a claimed run: the run's own, or one that sits at it."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from roundtable.domain.calibration import Calibration
from roundtable.domain.runs import Artifact, Citation
from roundtable.domain.text import fingerprint
from roundtable.runtime import entries
from roundtable.runtime.execution.context import RunContext
from roundtable.runtime.execution.journal import Journal
from roundtable.runtime.snapshots import Snapshot
from roundtable.runtime.table.panel import calibration_warnings
from roundtable.runtime.table.passages import VotePassages
from roundtable.runtime.table.resolve import ResolvedTable
from roundtable.tools.threads import in_thread
from roundtable.tools.workspace import outputs
from roundtable.workflow.messages import Exchange, MessageBuilder
from roundtable.workflow.positions import counted_position
from roundtable.workflow.result import prose_of
from roundtable.workflow.state import RoundtableState
from roundtable.workflow.turns import Clarification, RecordedTurn
from roundtable_store.journal import Entry
from roundtable_store.runs import RunRow
from roundtable_store.transaction import RunHead, Transaction


class TableContext:
    """All that the table's steps may look up. It is the workflow's `Adapter`, but for making turns."""

    def __init__(
        self,
        run: RunContext,
        snapshot: Snapshot,
        resolved: ResolvedTable,
        state: RoundtableState,
        history: Sequence[Exchange] = (),
    ) -> None:
        self.run = run
        self.snapshot = snapshot
        self.resolved = resolved
        self.state = state
        # Nothing here refers back to `self`, since a cycle would keep each ended run in memory for the collector.
        self.turns = turns = RecordedTurns(run.journal)
        self._citations: dict[str, list[Citation]] = {}
        self.messages = MessageBuilder(
            snapshot.prompts,
            history,
            state,
            self.closed,
            turns.under,
            lambda key: counted_position(state, turns.recall, turns.under(key)),
            self._citations,
            run.options.date,
            run.attachments,
        )

    @cached_property
    def vote_passages(self) -> VotePassages:
        return VotePassages(self.run, self.resolved.subject)

    @property
    def output_schema(self) -> Mapping[str, Any] | None:
        return self.snapshot.table.output_schema

    @property
    def calibration(self) -> Calibration | None:
        return self.snapshot.table.calibration

    @property
    def closed(self) -> Mapping[str, Clarification]:
        return self.run.closed.clarifications

    def output_problems(self, data: Any) -> list[str]:
        return self.snapshot.output_problems(data)

    def recall(self, key: str) -> RecordedTurn | None:
        return self.turns.recall(key)

    async def citations(self, key: str) -> list[Citation]:
        if key not in self._citations:
            prose = prose_of(self.run.journal[key].data["stage"], self.turns.under(key))
            self._citations[key] = await self.run.citations(prose.text)
        return self._citations[key]

    @property
    def has_sources(self) -> bool:
        return bool(self.run.sources.ids)

    async def check_quote(self, source: str, quote: str) -> Citation:
        return await self.run.sources.citation(source, quote)

    async def record_answer(self, key: str, text: str) -> None:
        await self.run.journal.put(entries.answer_entry(key, self.state.round, text))

    async def unmet_files(self) -> list[str]:
        run = self.run
        if not (root := run.workspace) or run.claim.is_replay:
            return []
        return await in_thread(lambda: outputs.unmet(root, run.options.expected_files, run.services.own_files))

    async def artifacts(self) -> list[Artifact]:
        run = self.run
        if not (root := run.workspace) or run.claim.is_replay:
            return []
        paths = {path for result in run.journal.tool_results() for path in result.data.get("files", ())}
        paths.update(file.path for file in run.options.expected_files)
        return await in_thread(lambda: outputs.artifacts(root, paths, run.services.own_files))

    def has_model(self, agent_id: str) -> bool:
        return agent_id not in self.resolved.inner

    def open_thread(self, agent_id: str) -> str:
        store = self.run.services.store
        thread_id = f"{self.state.session_id}/{agent_id}"

        async def bind(tx: Transaction, run: RunHead) -> None:
            store.participants.open_thread(tx, run.session_pk, agent_id, thread_id)

        # The agents of an inner table are no participants of the session.
        if not self.resolved.scope and not self.run.claim.is_replay:
            store.writer.post(self.run.claim.lease, bind)
        return thread_id


def first_state(row: RunRow, snapshot: Snapshot, resolved: ResolvedTable, task: str, **more: Any) -> RoundtableState:
    table = snapshot.table
    state = RoundtableState(
        workflow_version=snapshot.workflow_version,
        session_id=row.launch.session_id,
        run_id=row.head.id,
        task_text=task,
        mode=table.mode,
        model_name=resolved.model,
        reasoning_effort=table.reasoning_effort,
        max_rounds=table.max_rounds,
        max_clarifications=table.max_clarifications
        if table.clarify and not row.launch.options.get("never_asks")
        else 0,
        vote=table.vote,
        quorum=table.quorum,
        stop_when_sure=table.stop_when_sure,
        write_policy=resolved.policy,
        manager_agent_id=table.manager.id,
        chair_agent_id=table.chair.id,
        seat_agent_ids=[seat.id for seat in table.seats],
        seat_timeout_seconds=table.seat_timeout_seconds,
        schema_repair_enabled=table.schema_repair_enabled,
        dispatch_contract_enabled=table.routing,
        # From the task, so that the same question is shuffled the same way each time that it is asked.
        seed=fingerprint(row.launch.task)[:8],
        **more,
    )
    state.warn(*calibration_warnings(table))
    return state


class RecordedTurns:
    """The journal's replies. Each is read many times, so it is parsed once."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._turns: dict[str, RecordedTurn] = {}

    def of(self, entry: Entry) -> RecordedTurn:
        """The turn of an entry that the journal has, or is about to get."""
        if entry.key not in self._turns:
            self._turns[entry.key] = entries.recorded_turn(entry)
        return self._turns[entry.key]

    def under(self, key: str) -> RecordedTurn:
        return self._turns.get(key) or self.of(self._journal[key])

    def recall(self, key: str) -> RecordedTurn | None:
        entry = self._journal.get(key)
        return self.of(entry) if entry and entry.kind == entries.REPLY else None
