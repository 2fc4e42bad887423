"""The workflow's way to the world: look in the journal, call the model if need be, and record the outcome."""

from collections.abc import Iterator, Mapping
from typing import Any

from roundtable.domain.runs import Usage, add_costs
from roundtable.models.calling import Caller
from roundtable.models.protocol import ModelError, ModelRequest
from roundtable.runtime import entries
from roundtable.runtime.broadcast import Broadcast
from roundtable.runtime.casting import Cast
from roundtable.runtime.ownership import Claim
from roundtable.runtime.record import Record
from roundtable.runtime.services import Services
from roundtable.runtime.snapshots import Snapshot
from roundtable.workflow.briefing import Briefing
from roundtable.workflow.state import RoundtableState
from roundtable.workflow.turns import Spoken, Turn
from roundtable_store.journal import Entry
from roundtable_store.transaction import RunHead, Transaction


class JournalledAdapter:
    def __init__(
        self,
        services: Services,
        claim: Claim,
        snapshot: Snapshot,
        cast: Cast,
        record: Record,
        state: RoundtableState,
    ) -> None:
        self._store, self._hub = services.store, services.hub
        self._claim, self._snapshot, self._cast, self._record, self._state = (
            claim,
            snapshot,
            cast,
            record,
            state,
        )
        self._heard: dict[str, Spoken] = {}
        self._briefing = Briefing(
            snapshot.script, record.history.exchanges, state, record.clarifications, self._spoken
        )

    @property
    def output_schema(self) -> Mapping[str, Any] | None:
        return self._snapshot.table.output_schema

    def output_problems(self, data: Any) -> list[str]:
        return self._snapshot.output_problems(data)

    def recall(self, key: str) -> Spoken | None:
        entry = self._record.journal.get(key)
        return self._spoken(key) if entry and entry.kind == entries.REPLY else None

    def open_thread(self, agent_id: str) -> str:
        thread_id = f"{self._state.session_id}/{agent_id}"

        async def bind(tx: Transaction, run: RunHead) -> None:
            self._store.participants.open_thread(tx, run.session_pk, agent_id, thread_id)

        self._store.writer.post(self._claim.lease, bind)
        return thread_id

    async def run_seat_turn(self, turn: Turn) -> Spoken:
        entry = self._record.journal.get(turn.key) or await self._make(turn)
        if entry.kind == entries.FAILURE:
            raise entries.failure_of(entry)
        return self._spoken(turn.key)

    def _spoken(self, key: str) -> Spoken:
        if key not in self._heard:
            self._heard[key] = entries.spoken_of(self._record.journal[key])
        return self._heard[key]

    async def _make(self, turn: Turn) -> Entry:
        await self._announce(turn)
        broadcast = Broadcast(self._hub, self._claim.row, turn)
        try:
            entry = await self._call(turn, broadcast)
        finally:
            broadcast.stop()
        if entry.kind == entries.REPLY and self._hub.is_watched(self._claim.lease.run_pk):
            broadcast.finish(entries.shown(entry).text)
        data = {"message_id": broadcast.message_id} if broadcast.message_id else None

        async def record(tx: Transaction, run: RunHead) -> None:
            kind = "turn.completed" if entry.kind == entries.REPLY else "turn.failed"
            self._store.journal.add(tx, run, entry)
            self._store.events.add(tx, run, kind, data, agent_id=turn.agent_id, key=turn.key)
            _charge(run, entries.usage_of(entry))

        await self._store.writer.write_owned(self._claim.lease, record)
        self._record.journal[turn.key] = entry
        return entry

    async def _announce(self, turn: Turn) -> None:
        lease = self._claim.lease
        if lease.failure:
            raise lease.failure  # The reply could not be recorded, so it must not be paid for.
        if turn.key in self._record.started:
            return

        async def start(tx: Transaction, run: RunHead) -> None:
            data = {"stage": turn.stage, "round": turn.round}
            self._store.events.add(tx, run, "turn.started", data, agent_id=turn.agent_id, key=turn.key)

        # Only a watcher needs the start stored before the first delta. Otherwise the call need not wait.
        if self._hub.is_watched(lease.run_pk):
            await self._store.writer.write_owned(lease, start)
        else:
            self._store.writer.post(lease, start)

    async def _call(self, turn: Turn, broadcast: Broadcast) -> Entry:
        caller = Caller(self._cast[turn.agent_id], self._snapshot.table.seat_timeout_seconds, broadcast)
        try:
            answered = await caller.call(lambda: self._requests(turn))
        except ModelError as error:
            return entries.failure_entry(turn, error.code, error.message)
        if turn.schema is None and not answered.reply.text.strip():
            cause = (
                "used up max_tokens before it wrote anything"
                if answered.reply.cut_off
                else "sent an empty reply"
            )
            return entries.failure_entry(turn, "empty_reply", f"{answered.model} {cause}.", answered)
        return entries.reply_entry(turn, answered)

    def _requests(self, turn: Turn) -> Iterator[ModelRequest]:
        for messages in self._briefing.versions(turn):
            yield ModelRequest(
                agent_id=turn.agent_id,
                stage=turn.stage,
                round=turn.round,
                messages=messages,
                schema=turn.schema,
                closing_lines=turn.closing_lines,
                reasoning_effort=self._state.reasoning_effort,
            )


def _charge(run: RunHead, usage: Usage) -> None:
    run.model_calls += usage.model_calls
    run.input_tokens += usage.input_tokens
    run.output_tokens += usage.output_tokens
    run.cost_usd = add_costs(run.cost_usd, usage.cost_usd)
    run.estimated |= usage.estimated
