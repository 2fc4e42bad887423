"""Making an agent's turn, once: by a model or an outside agent, by a table that takes the seat, or by a program."""

from dataclasses import replace
from functools import partial
from typing import Any

from roundtable.domain.runs import Usage
from roundtable.models.agents import is_run_cancelled, turn_id
from roundtable.runtime import entries
from roundtable.runtime.execution.budget import Reservation
from roundtable.runtime.execution.events import NewEvent
from roundtable.runtime.execution.tracing import turn_span
from roundtable.runtime.table.code_task import program_turn
from roundtable.runtime.table.context import TableContext
from roundtable.runtime.table.live_text import LiveText
from roundtable.runtime.table.model_turn import ModelTurn
from roundtable.runtime.table.nested import table_turn
from roundtable.telemetry.tracing import NO_SPAN
from roundtable.tools.line_numbers import with_code_numbered
from roundtable.tools.sources.run_sources import Passage
from roundtable.workflow.positions import position_of_turn
from roundtable.workflow.state import CODE_TASK, PEER_RANKING, POSITION, SEAT_ROUND, SYNTHESIS
from roundtable.workflow.turns import RecordedTurn, Turn
from roundtable_store.journal import Entry

_SOURCES_LISTED = 50
_PASSAGES_FOR_BRIEF = 3


class JournalledAdapter(TableContext):
    """The workflow's `Adapter`. A turn that is on record is returned from there, and costs nothing."""

    async def run_seat_turn(self, turn: Turn) -> RecordedTurn:
        text = LiveText(self.run, turn, self.resolved.scope)
        reservation = Reservation(self.run.budget, turn.agent_id)
        try:
            with text:
                entry = await self.run.journal.once(
                    turn.key,
                    partial(self._make, turn, text, reservation),
                    event=partial(self._ended, turn, text),
                    reservation=reservation,
                )
        finally:
            reservation.release(None)
        if entry.kind == entries.FAILURE:
            raise entries.failure_of(entry)
        return self.turns.of(entry)

    async def _make(self, turn: Turn, text: LiveText, reservation: Reservation) -> Entry:
        """The turn's outcome: a reply or a failure. Raises `PausedError` if it needs a person."""
        await self.run.events.post_before_live(
            self._event("turn.started", turn, {"stage": turn.stage, "round": turn.round})
        )
        with text.streaming(), NO_SPAN if self.run.claim.is_replay else turn_span(turn) as report:
            turn = await self._with_material(turn)
            if turn.stage == CODE_TASK:
                return report(await program_turn(self, turn))
            if turn.stage == SEAT_ROUND and turn.agent_id in self.resolved.inner:
                return report(await table_turn(self, turn, JournalledAdapter))
            turn_id.set(f"{self.state.run_id}/{turn.key}")
            is_run_cancelled.set(self.run.claim.is_cancelled)
            return report(await ModelTurn(self, turn, text, reservation).outcome())

    async def _with_material(self, turn: Turn) -> Turn:
        """Check the quotes in the drafts that the turn will read, and add what the run was given."""
        run = self.run
        for key in [turn.own_draft, *[draft.key for draft in turn.drafts]]:
            if key and key not in self._citations:
                await self.citations(key)
        if self._reviews_task(turn):
            turn = replace(turn, task=with_code_numbered(turn.task))
        if not (run.options.sources or run.options.workspace):
            return turn
        passages = await self._passages(turn)
        facts = {
            "sources": list(run.given_sources.documents)[:_SOURCES_LISTED],
            "passages": passages,
            "brief_passages": await self._brief_passages(turn, passages),
            "workspace": bool(run.workspace),
            "expected_files": run.options.expected_files,
        }
        return replace(turn, facts={**turn.facts, **facts})

    async def _passages(self, turn: Turn) -> list[Passage]:
        if not self.run.given_sources.documents or not (turn.stage == SEAT_ROUND or turn.queries):
            return []
        if (self.state.vote or self.run.options.whole_sources) and self.state.workflow_version >= 2:
            return await self.vote_passages.find(*turn.queries)
        return await self.run.passages(self.resolved.subject)

    async def _brief_passages(self, turn: Turn, shared: list[Passage]) -> list[Passage]:
        """The best passages for a seat's brief, besides those that all seats get."""
        if not (brief := turn.facts.get("brief")) or self.state.workflow_version < 2:
            return []
        found = await self.run.launch_sources().search(brief, 2 * _PASSAGES_FOR_BRIEF)
        new = [one for one in found if not any(one.source == had.source and one.text in had.text for had in shared)]
        return new[:_PASSAGES_FOR_BRIEF]

    def _reviews_task(self, turn: Turn) -> bool:
        """Whether the turn is a council's, which judges work. A table at a seat decides that for itself."""
        is_council = self.state.mode == "council" and self.state.workflow_version >= 2
        return is_council and turn.stage in (SEAT_ROUND, PEER_RANKING, SYNTHESIS) and self.has_model(turn.agent_id)

    def _ended(self, turn: Turn, text: LiveText, outcome: Entry) -> NewEvent:
        if outcome.kind == entries.REPLY and self.run.events.is_watched:
            text.finish(entries.shown(outcome).text)
        data: dict[str, Any] = {"message_id": text.message_id} if text.message_id else {}
        if outcome.kind == entries.REPLY and turn.stage in (SEAT_ROUND, POSITION):
            data["position"] = position_of_turn(self.state, self.turns.of(outcome))
        if usage := self._usage_with_tools(outcome):
            data["usage"] = usage
        return self._event("turn.completed" if outcome.kind == entries.REPLY else "turn.failed", turn, data)

    def _event(self, kind: str, turn: Turn, data: dict[str, Any]) -> NewEvent:
        return NewEvent(kind, turn.agent_id, turn.key, data, self.resolved.scope)

    def _usage_with_tools(self, outcome: Entry) -> dict[str, Any] | None:
        """The whole turn's usage, if it took more calls than the one that its outcome records."""
        steps: list[Usage] = []
        # A turn made again after a failure has reported its earlier calls already, and none is below its new key.
        while step := self.run.journal.get(f"{outcome.key}/model/{len(steps) + 1}"):
            steps.append(entries.usage_of(step))
        return sum(steps, entries.usage_of(outcome)).model_dump() if steps else None
