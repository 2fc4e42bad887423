"""The workflow's way to the world: look in the journal, make the turn if need be, and record its outcome."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from roundtable.domain.runs import Artifact, Citation, Usage
from roundtable.runtime import entries
from roundtable.runtime.casting import Cast
from roundtable.runtime.observing import turn_span
from roundtable.runtime.turns.broadcast import Broadcast
from roundtable.runtime.turns.budget import Purse
from roundtable.runtime.turns.code_task import hand_to_program
from roundtable.runtime.turns.conversation import converse
from roundtable.runtime.turns.nested import convene
from roundtable.runtime.turns.scribe import Note, Scribe
from roundtable.runtime.turns.sitting import Sitting
from roundtable.runtime.turns.work import Work
from roundtable.telemetry.tracing import NO_SPAN
from roundtable.tools.threads import in_thread
from roundtable.tools.workspace import outputs
from roundtable.workflow.briefing import Briefing
from roundtable.workflow.result import prose_of
from roundtable.workflow.state import CODE_TASK, SEAT_ROUND, RoundtableState, place_of
from roundtable.workflow.turns import Clarification, Spoken, Turn
from roundtable_store.errors import LeaseLostError
from roundtable_store.journal import Entry
from roundtable_store.transaction import RunHead, Transaction

_SOURCES_LISTED = 50


class JournalledAdapter:
    """Serves one table of a run: the run's own, or one that sits at it."""

    def __init__(self, work: Work, cast: Cast, state: RoundtableState) -> None:
        self._work, self._cast, self._state = work, cast, state
        self._is_outermost = not cast.place.scope
        self._scribe = Scribe(work, cast.place.scope)
        self._spoken = work.record.spoken
        self._checked: dict[str, list[Citation]] = {}
        history = work.record.history.exchanges if self._is_outermost else ()
        briefing = Briefing(cast.snapshot.script, history, state, self.closed, self._spoken, self._checked)
        self._sitting = Sitting(work, cast, state, self._scribe, briefing)

    @property
    def output_schema(self) -> Mapping[str, Any] | None:
        return self._cast.place.table.output_schema

    @property
    def closed(self) -> Mapping[str, Clarification]:
        return self._work.record.closed.clarifications

    def output_problems(self, data: Any) -> list[str]:
        return self._cast.snapshot.output_problems(data)

    def recall(self, key: str) -> Spoken | None:
        entry = self._scribe.find(key)
        return self._spoken(key) if entry and entry.kind == entries.REPLY else None

    async def citations(self, key: str) -> list[Citation]:
        if key not in self._checked:
            prose = prose_of(self._work.record.journal[key].data["stage"], self._spoken(key))
            self._checked[key] = await self._work.citations(prose.text)
        return self._checked[key]

    async def unmet_files(self) -> list[str]:
        root, expected = self._work.workspace, self._work.options.expected_files
        return (
            await in_thread(lambda: outputs.unmet(root, expected, self._work.services.own_files))
            if root and not self._work.is_replay
            else []
        )

    async def artifacts(self) -> list[Artifact]:
        if not (root := self._work.workspace) or self._work.is_replay:
            return []
        paths = {path for result in self._work.tool_results() for path in result.data.get("files", ())}
        paths.update(file.path for file in self._work.options.expected_files)
        return await in_thread(lambda: outputs.artifacts(root, paths, self._work.services.own_files))

    def open_thread(self, agent_id: str) -> str:
        store, thread_id = self._work.services.store, f"{self._state.session_id}/{agent_id}"

        async def bind(tx: Transaction, run: RunHead) -> None:
            store.participants.open_thread(tx, run.session_pk, agent_id, thread_id)

        # The agents of an inner table are no participants of the session.
        if self._is_outermost and not self._work.is_replay:
            store.writer.post(self._work.claim.lease, bind)
        return thread_id

    async def run_seat_turn(self, turn: Turn) -> Spoken:
        entry = self._scribe.find(turn.key) or await self._make(turn)
        if entry.kind == entries.FAILURE:
            raise entries.failure_of(entry)
        return self._spoken(turn.key)

    async def _make(self, turn: Turn) -> Entry:
        scribe = self._scribe
        await scribe.announce(Note("turn.started", turn.agent_id, turn.key, {"stage": turn.stage, "round": turn.round}))
        broadcast, purse = Broadcast(scribe, turn), Purse(self._work.budget, turn.agent_id)
        try:
            with scribe.speaking(broadcast.repeat), NO_SPAN if self._work.is_replay else turn_span(turn) as report:
                entry = report(await self._outcome(await self._with_material(turn), broadcast, purse))
            return await scribe.write(entry, self._ending(turn, entry, broadcast), purse)
        except (asyncio.CancelledError, LeaseLostError):
            broadcast.cut_short()
            raise
        finally:
            broadcast.stop()
            purse.release()

    def _ending(self, turn: Turn, entry: Entry, broadcast: Broadcast) -> Note:
        if entry.kind == entries.REPLY and self._scribe.is_watched:
            broadcast.finish(entries.shown(entry).text)
        data: dict[str, Any] = {"message_id": broadcast.message_id} if broadcast.message_id else {}
        if usage := self._usage_with_tools(entry):
            data["usage"] = usage
        kind = "turn.completed" if entry.kind == entries.REPLY else "turn.failed"
        return Note(kind, turn.agent_id, turn.key, data)

    async def _outcome(self, turn: Turn, broadcast: Broadcast, purse: Purse) -> Entry:
        if turn.stage == CODE_TASK:
            return await hand_to_program(self._sitting, turn)
        if turn.stage == SEAT_ROUND and turn.agent_id in self._cast.inner:
            return await convene(self._sitting, turn, JournalledAdapter)
        return await converse(self._sitting, turn, broadcast, purse)

    async def _with_material(self, turn: Turn) -> Turn:
        """Check the quotes in the drafts that the turn will read, and add what the run was given."""
        work = self._work
        for key in filter(None, [turn.own_draft, *(shown.key for shown in turn.drafts)]):
            await self.citations(key)
        if not (work.options.sources or work.options.workspace):
            return turn
        facts = {
            "sources": list(work.sources.documents)[:_SOURCES_LISTED],
            "passages": await work.passages() if turn.stage == SEAT_ROUND and work.sources.documents else [],
            "workspace": bool(work.workspace),
            "expected_files": work.options.expected_files,
        }
        return replace(turn, facts={**turn.facts, **facts})

    def _usage_with_tools(self, outcome: Entry) -> dict[str, Any] | None:
        """The whole turn's usage, if it took more calls than the one that its outcome records."""
        place, steps = place_of(outcome.key), list[Usage]()
        # A turn made again after a failure has reported its earlier calls already.
        while place == outcome.key and (step := self._scribe.find(f"{place}/model/{len(steps) + 1}")):
            steps.append(entries.usage_of(step))
        return sum(steps, entries.usage_of(outcome)).model_dump() if steps else None
