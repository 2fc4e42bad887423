"""A table within a flow. Like one that takes a seat, it has no checkpoint, and its steps follow from the journal."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from roundtable.domain import inputs, limits
from roundtable.domain.drafts import caveats_of
from roundtable.domain.errors import InvalidInputError, RoundtableError
from roundtable.domain.runs import Result
from roundtable.domain.table import ModelConfig, Table
from roundtable.domain.text import fingerprint
from roundtable.models.providers import DEFAULT_MODEL
from roundtable.runtime import entries
from roundtable.runtime.execution.budget import Budget
from roundtable.runtime.execution.journal import DivergedError, Reuse
from roundtable.runtime.execution.table_cap import TableCap
from roundtable.runtime.flow.calls import CallFailedError, misuse
from roundtable.runtime.flow.state import CallKey, FlowRun, name_in, step_ended, step_event
from roundtable.runtime.flow.table_sources import GivenSources, TableSources
from roundtable.runtime.requests import TableSource, table_of
from roundtable.runtime.snapshots import Snapshot
from roundtable.runtime.sources import SourceList
from roundtable.runtime.table.context import first_state
from roundtable.runtime.table.nested import result_of
from roundtable.runtime.table.panel import check_calibrations
from roundtable.runtime.table.resolve import ResolvedTable, configs_of, default_model, with_inner
from roundtable.runtime.table.turns import JournalledAdapter
from roundtable.tools.policy import stricter
from roundtable.workflow.turns import StepFailedError
from roundtable_store.journal import Entry
from roundtable_store.transaction import RunHead, Transaction


@dataclass(frozen=True, slots=True)
class TableRequest:
    """What the user gave to `ctx.table`."""

    table: TableSource
    task: str
    model: str | None
    force_panel: bool
    sources: GivenSources


class TableCall:
    """Below its key are the pin of the table that it began with, and that table's turns."""

    def __init__(self, state: FlowRun, request: TableRequest, call: CallKey) -> None:
        self._state = state
        self._run = state.run
        self._request = request
        self._call = call
        self._pin_key = f"{call.key}/table"
        self._about: dict[str, Any] = {"kind": "table"}

    async def result(self) -> Result:
        """Raises `CallFailedError` if the table fails, and `PausedError` if it needs a person."""
        state = self._state
        name = self._call.name
        journal = self._run.journal
        key = self._call.key
        # A table that could not sit left nothing to go through again, but its failure.
        never_sat = state.original and key in state.original.recorded and not self._original_pin()
        ended = partial(step_ended, self._call, self._about)
        entry = await journal.once(key, self._outcome, event=ended, reuse=Reuse(key) if never_sat else None)
        if entry.kind == entries.STEP_FAILURE:
            error = RoundtableError(f"The table '{name}' failed. {entry.text}", code=entry.data["code"])
            raise CallFailedError(
                name, error, [key, *entry.data.get("causes", ())], passing=entry.data.get("passing", False)
            )
        state.interjections_seen = max(state.interjections_seen, journal[self._pin_key].data["notes"])
        result = Result.model_validate_json(entry.text)
        state.table_warnings.update(f"At the table {name}: {warning}" for warning in caveats_of(result))
        state.table_assumptions.update(result.assumptions)
        return result

    async def _outcome(self) -> Entry:
        run = self._run
        call = self._call
        try:
            task = inputs.text("task", self._request.task, limits.TASK_CHARS)
            inputs.name("model", self._request.model)
            given = TableSources.checked(self._request.sources)
        except InvalidInputError as error:
            raise misuse(f"The table '{call.name}' cannot sit. {error.message}") from None
        pinned = run.journal.get(self._pin_key)
        snapshot = await (run.services.snapshots.load_table(pinned.data["snapshot"]) if pinned else self._snapshot())
        self._about["name"] = snapshot.table.name
        run.events.post(step_event("step.started", call, self._about))
        try:
            result = await self._sit(snapshot, task, given, self._connections() if pinned else {})
        except InvalidInputError as error:
            return Entry(call.key, entries.STEP_FAILURE, error.message, {"code": error.code})
        except StepFailedError as error:
            data = {"code": error.code, "causes": list(error.keys), "passing": error.passing}
            return Entry(call.key, entries.STEP_FAILURE, error.message, data)
        self._about["verdict"] = result.verdict
        return Entry(call.key, entries.STEP, result.model_dump_json(), {"table": snapshot.table.name})

    async def _sit(
        self, snapshot: Snapshot, task: str, given: TableSources, connections: Mapping[str, ModelConfig]
    ) -> Result:
        resolved = self._resolved(snapshot.table, connections)
        check_calibrations(resolved)
        sources = await self._sources(given, snapshot.table)
        run = self._run.for_table(sources, self._budget(snapshot.table))
        if not run.claim.is_replay:
            await resolved.connect(run.services, run.options.features, with_prices=run.budget.has_cap_in_dollars)
        about = {
            "given": given.digest,
            "documents": sources.documents,
            "unread": sources.warnings,
            # All that shapes its replies, and is not in the text of its requests.
            "setup": fingerprint([snapshot.digest, resolved.model, resolved.policy, sources.documents]),
        }
        pin = await run.journal.once(self._pin_key, partial(self._pin, snapshot, about))
        self._reuse_only_if_unchanged(pin)
        state = first_state(
            run.claim.row,
            snapshot,
            resolved,
            task,
            key_prefix=f"{self._call.place}/table/",
            attempts=self._state.attempts,
            force_panel=self._request.force_panel or run.options.force_panel,
            has_material=run.options.has_material,
            note_keys=await self._interjections(pin.data["notes"]),
            warnings=list(sources.warnings),
        )
        return await result_of(run, snapshot, resolved, state, JournalledAdapter)

    async def _sources(self, given: TableSources, table: Table) -> SourceList:
        """Its own sources. They are read once, and a fork or a replay that names the same ones needs no file."""
        run = self._run
        pin = run.journal.get(self._pin_key)
        if pin is None and (original := self._original_pin()):
            if original.data.get("given") == given.digest:
                pin = original
            elif run.claim.is_replay:
                raise DivergedError(self._call.key, missing=False)
        if pin:
            return SourceList(pin.data.get("documents", {}), pin.data.get("unread", []))
        if run.claim.is_replay and given.digest:
            raise DivergedError(self._call.key, missing=True)
        return await given.read(run.services.sources, table.web)

    def _budget(self, table: Table) -> Budget:
        run = self._run
        caps = {"max_cost_usd": table.max_cost_usd, "max_total_tokens": table.max_total_tokens}
        if not any(caps.values()):
            return run.budget
        prefix = f"{self._call.place}/table/"
        recorded = partial(run.journal.below, prefix)
        deferred = [call for key, call in run.deferred.items() if key.startswith(prefix)]
        return run.budget.under(TableCap(self._call.name, prefix, caps, run.closed, run.claim, recorded, deferred))

    def _reuse_only_if_unchanged(self, pin: Entry) -> None:
        """In a batch's rerun, give up the earlier run's replies unless each of its attempts had this very setup."""
        parent = self._run.journal.parent
        if parent and self._state.is_rerun:
            earlier = (one for one in parent.recorded.values() if one.kind == entries.PIN)
            setups = {one.data.get("setup") for one in earlier if name_in(one.key) == self._call.name}
            if setups != {pin.data.get("setup")}:
                parent.forget_below(f"{self._call.place}/")

    async def _snapshot(self) -> Snapshot:
        """The table as it is now. If a fork or a replay finds it unchanged, it keeps the prompts of the original."""
        services = self._run.services
        table = table_of(self._request.table)
        now = services.snapshots.take(table, small_model=self._resolved(table, {}).is_small(services.models))
        if pin := self._original_pin():
            then = await services.snapshots.load_table(pin.data["snapshot"])
            if then.table_as_given().model_dump() == table.model_dump() and not table.prompts_dir:
                return then
        return now

    def _resolved(self, table: Table, connections: Mapping[str, ModelConfig]) -> ResolvedTable:
        run = self._run
        flow = self._state.flow
        # If nobody named the run's model, a table whose seats name theirs has no need of the default.
        usual = run.claim.row.launch.model
        model = default_model(
            table, self._request.model or run.options.model, None if usual == DEFAULT_MODEL else usual
        )
        configs = {**flow.models, **configs_of(table, connections)}
        policy = stricter(table.write_policy, flow.write_policy or table.write_policy)
        return with_inner(ResolvedTable(table, model, configs, policy, (self._call.name,), self._request.task))

    def _connections(self) -> Mapping[str, ModelConfig]:
        """How the table reaches its models now, which wins over what was pinned. Its file may be gone."""
        with suppress(InvalidInputError):
            return table_of(self._request.table).models
        return {}

    def _original_pin(self) -> Entry | None:
        original = self._state.original
        return original.recorded.get(self._pin_key) if original else None

    async def _pin(self, snapshot: Snapshot, about: Mapping[str, Any]) -> Entry:
        run = self._run
        store = run.services.store

        async def add(tx: Transaction, _: RunHead) -> None:
            store.snapshots.add(tx, snapshot.digest, snapshot.body)

        if not run.claim.is_replay:
            store.writer.post(run.claim.lease, add)
        original = self._original_pin()
        notes = original.data["notes"] if original else run.journal.interjections
        more = {name: value for name, value in about.items() if value}
        return Entry(self._pin_key, entries.PIN, "", {"snapshot": snapshot.digest, "notes": notes, **more})

    async def _interjections(self, number: int) -> list[str]:
        """The keys of what people had said when the table began."""
        run = self._run
        keys = [entries.interjection_key(at) for at in range(1, number + 1)]
        if missing := [key for key in keys if key not in run.journal]:
            run.journal.load((await run.services.store.journal.load(run.claim.lease.run_pk, missing)).values())
        return keys
