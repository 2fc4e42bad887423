"""What a server lets its callers launch. They give names, and never a path, an address or a program."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from roundtable.domain import inputs, limits
from roundtable.domain.access import Principal
from roundtable.domain.bundled import built_in_tables
from roundtable.domain.errors import InvalidInputError, InvalidTableError, StorageError, nearest
from roundtable.domain.flow import Definition, Flow
from roundtable.domain.offers import SeatInfo, TableInfo
from roundtable.domain.sent_schemas import require_quick
from roundtable.domain.table import Table, with_keys
from roundtable.domain.text import excerpt, fingerprint
from roundtable.runtime import access
from roundtable.runtime.engine import Engine
from roundtable.runtime.programs import definition_of
from roundtable.runtime.requests import ForkRequest, Launchable, LaunchRequest
from roundtable.runtime.service import uploads
from roundtable.runtime.table.resolve import default_model, models_used, resolve
from roundtable.tools.workspace.tools import WORKSPACE_TOOLS
from roundtable_store import Store
from roundtable_store.runs import RunFilter, RunRow


class Catalog:
    """A server's tables, flows and models. With no `tables` it has the built-in ones, and it always has the flows.

    The first of `models` serves the tables that name none.
    """

    def __init__(self, engine: Engine, tables: Iterable[Launchable], models: Sequence[str], files: Path) -> None:
        self.files = files
        self._engine = engine
        self._tables: dict[str, Definition] = {}
        self._models = [*models, *engine.models.given]
        self._usual_model = next(iter(models), None)
        chosen = list(tables) or sorted(built_in_tables(), key=lambda name: name != "default")
        for table in [*(definition_of(engine.flows, source) for source in chosen), *engine.flows.given]:
            if self._tables.setdefault(table.name, table) is not table:
                raise InvalidTableError(f"Two tables or flows have the name '{table.name}'. Give each its own `name`.")

    @property
    def tables(self) -> list[Definition]:
        return list(self._tables.values())

    def describe(self) -> list[TableInfo]:
        return [
            TableInfo(
                name=table.name,
                description=table.description,
                model=self.model_for(table, None),
                models=self._models_of(table),
                **_particulars(table),
            )
            for table in self._tables.values()
        ]

    def table(self, name: str | None) -> Definition:
        """The table of this name, or by default the first."""
        if name is None:
            return next(iter(self._tables.values()))
        if name not in self._tables:
            raise InvalidTableError(f"This server has no table '{excerpt(name, 80)}'. {nearest(name, self._tables)}")
        return self._tables[name]

    def model_for(self, table: Definition, name: str | None) -> str:
        if name is not None and name not in (known := self._models_of(table)):
            raise InvalidInputError(f"This server has no model '{excerpt(name, 80)}'. {nearest(name, known)}")
        return default_model(table, name, self._usual_model)

    def models_used(self, name: str, model: str) -> list[str]:
        """Empty if the server has lost the table."""
        return models_used(self._tables[name], model) if name in self._tables else []

    def own_models(self) -> dict[str, list[str]]:
        """For each table, the models that it uses if a launch names none."""
        return {name: models_used(table, self.model_for(table, None)) for name, table in self._tables.items()}

    async def launch_request(self, who: Principal, asked: Mapping[str, Any]) -> LaunchRequest:
        """Check what a caller asks: the keywords of `start`, with names for `table`, and upload ids for `sources`."""
        services = self._engine.services
        fields = dict(asked)
        name = fields.pop("table")
        upload_ids = fields.pop("sources")
        wants_workspace = fields.pop("workspace")
        schema = inputs.json_data("output_schema", fields.pop("output_schema"), limits.SCHEMA_CHARS)
        last = None
        if fields["session_id"] is not None:
            session = await access.visible_session(services.store, who, fields["session_id"])
            access.require_owner(who, session["user_id"])
            last = await _followed_up(services.store, session["pk"], fields["request_id"]) if name is None else None
        table = await self._pinned_table(last) if last else self.table(name)
        self.model_for(table, fields["model"])
        needs_one = wants_workspace or fields["expected_files"] or fields["kind"] == "code" or _uses_workspace(table)
        if needs_one and not (last and last.launch.options.get("workspace")):
            fields["workspace"] = self._workspace_of(who)
        if upload_ids:
            fields["source_list"], fields["sources_key"] = await uploads.source_list(services, who, upload_ids)
        elif upload_ids is not None:
            fields["sources"] = []
        if (attachment_ids := fields.pop("attachments", None)) is not None:
            fields["attached"] = await uploads.attached_files(services, who, attachment_ids)
        fields |= {"user_id": who.user_id, "tenant_id": who.tenant_id, "usual_model": self._usual_model}
        if schema is not None:
            if isinstance(table, Table) and schema != table.output_schema:
                await asyncio.to_thread(require_quick, schema)
            table = _with_schema(await self._table_as_given(last) if last else table, schema)
        return LaunchRequest(None if last and schema is None else table, listed_commands_only=True, **fields)

    async def fork_request(self, who: Principal, run_id: str, asked: Mapping[str, Any]) -> ForkRequest:
        """Check what a caller asks: the fields of the request, with a name for `table`."""
        parent = await access.own_run(self._engine.services.store, who, run_id)
        table = None if asked["table"] is None else self.table(asked["table"])
        self.model_for(table or await self._pinned_table(parent), asked["model"])
        return ForkRequest(**{**asked, "table": table})

    async def _pinned_table(self, row: RunRow) -> Definition:
        return (await self._engine.services.snapshots.load(row.launch.snapshot)).table

    async def _table_as_given(self, row: RunRow) -> Definition:
        return (await self._engine.services.snapshots.load(row.launch.snapshot)).table_as_given()

    def _models_of(self, table: Definition) -> list[str]:
        return list(dict.fromkeys([default_model(table, None, self._usual_model), *table.models, *self._models]))

    def _workspace_of(self, who: Principal) -> Path:
        """The user's folder. It is named by a hash, so that no user's name is ever part of a path."""
        folder = self.files / "workspaces" / fingerprint([who.tenant_id, who.user_id])
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StorageError(f"Cannot make {folder}: {error.strerror}.") from error
        return folder


def _with_schema(table: Definition, schema: dict[str, Any]) -> Table:
    if isinstance(table, Flow):
        raise InvalidInputError(f"'{table.name}' is a flow, which takes no output_schema.")
    return with_keys(table, output_schema=schema)


async def _followed_up(store: Store, session_pk: int, request_id: str | None) -> RunRow | None:
    """The session's last run. For a repeat it is the one that the first try found, so that both ask the same."""
    in_session = RunFilter(session_pk=session_pk)
    last = await store.runs.newest(in_session, limit=1)
    # Read second, since the first try may be getting in just now.
    if request_id := inputs.name("request_id", request_id):
        for first_try in await store.runs.newest(replace(in_session, request_id=request_id), limit=1):
            last = await store.runs.newest(in_session, before_pk=first_try.head.pk, limit=1)
    return next(iter(last), None)


def _particulars(table: Definition) -> dict[str, Any]:
    if isinstance(table, Flow):
        return {"flow_version": table.version, "mode": "structured", "max_rounds": 1, "vote": None, "seats": []}
    return {
        "mode": table.mode,
        "max_rounds": table.max_rounds,
        "vote": table.vote if table.vote == "number" or isinstance(table.vote, list) else None,
        "vote_kind": "choices" if isinstance(table.vote, list) else table.vote,
        "seats": [SeatInfo(id=seat.id, description=seat.description, tools=seat.tools) for seat in table.seats],
    }


def _uses_workspace(table: Definition) -> bool:
    if isinstance(table, Flow):  # Its tables are not known before it runs, so the caller must ask for one.
        return False
    seats = (seat for at in resolve(table, "").all() for seat in at.table.seats)
    return any(tool.spec.name in seat.tools for seat in seats for tool in WORKSPACE_TOOLS)
