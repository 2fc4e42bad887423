"""What a server lets its callers launch. They give names, and never a path, an address or a program."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from roundtable.domain import inputs
from roundtable.domain.access import Principal
from roundtable.domain.bundled import built_in_tables
from roundtable.domain.errors import InvalidInputError, InvalidTableError, StorageError, nearest
from roundtable.domain.offers import SeatInfo, TableInfo
from roundtable.domain.table import Table
from roundtable.domain.text import excerpt, fingerprint
from roundtable.runtime import admission
from roundtable.runtime.casting import Place, default_model
from roundtable.runtime.orders import Order, TableSource, table_of
from roundtable.runtime.revisiting import forks
from roundtable.runtime.services import Services
from roundtable.runtime.serving import access, uploads
from roundtable.tools.workspace.tools import WORKSPACE_TOOLS
from roundtable_store import Store
from roundtable_store.runs import RunFilter, RunRow


class Catalog:
    """With no `tables` it has the built-in ones. The first of `models` serves the tables that name none."""

    def __init__(self, tables: Iterable[TableSource], models: Sequence[str], given: Iterable[str], files: Path) -> None:
        self.files = files
        self._tables: dict[str, Table] = {}
        self._models, self._usual_model = [*models, *given], next(iter(models), None)
        for table in map(table_of, list(tables) or sorted(built_in_tables(), key=lambda name: name != "default")):
            if self._tables.setdefault(table.name, table) is not table:
                raise InvalidTableError(f"Two tables have the name '{table.name}'. Give each its own `name`.")

    def describe(self) -> list[TableInfo]:
        return [
            TableInfo(
                **table.model_dump(include={"name", "description", "mode", "vote", "max_rounds"}),
                seats=[SeatInfo(id=seat.id, description=seat.description, tools=seat.tools) for seat in table.seats],
                model=self.model_for(table, None),
                models=self._models_of(table),
            )
            for table in self._tables.values()
        ]

    def table(self, name: str | None) -> Table:
        """By default the first."""
        if name is None:
            return next(iter(self._tables.values()))
        if name not in self._tables:
            raise InvalidTableError(f"This server has no table '{excerpt(name, 80)}'. {nearest(name, self._tables)}")
        return self._tables[name]

    def model_for(self, table: Table, name: str | None) -> str:
        if name is not None and name not in (known := self._models_of(table)):
            raise InvalidInputError(f"This server has no model '{excerpt(name, 80)}'. {nearest(name, known)}")
        return default_model(table, name, self._usual_model)

    async def launch(self, services: Services, who: Principal, asked: Mapping[str, Any]) -> RunRow:
        return await admission.admit(services, await self.order(services, who, asked), check_setup=False)

    async def order(self, services: Services, who: Principal, asked: Mapping[str, Any]) -> Order:
        """`asked` has the keywords of `start`, with names for `table`, upload ids for `sources`, and no paths."""
        fields, store, last = dict(asked), services.store, None
        name, upload_ids, wants_workspace = fields.pop("table"), fields.pop("sources"), fields.pop("workspace")
        if fields["session_id"] is not None:
            session = await access.own_session(store, who, fields["session_id"])
            last = await _followed_up(store, session["pk"], fields["request_id"]) if name is None else None
        table = (await services.snapshots.load(last.launch.snapshot)).table if last else self.table(name)
        self.model_for(table, fields["model"])
        needs_one = wants_workspace or fields["expected_files"] or fields["kind"] == "code" or _uses_workspace(table)
        if needs_one and not (last and last.launch.options.get("workspace")):
            fields["workspace"] = self._workspace_of(who)
        if upload_ids:
            fields["source_list"] = await services.shelf.keep(await uploads.source_list(services, who, upload_ids))
        elif upload_ids is not None:
            fields["sources"] = []
        fields |= {"user_id": who.user_id, "tenant_id": who.tenant_id, "usual_model": self._usual_model}
        return Order(None if last else table, listed_commands_only=True, **fields)

    async def fork(self, services: Services, parent: RunRow, asked: Mapping[str, Any]) -> RunRow:
        """`asked` has the keywords of `forks.fork`, with a name for `table`."""
        table = None if asked["table"] is None else self.table(asked["table"])
        self.model_for(table or (await services.snapshots.load(parent.launch.snapshot)).table, asked["model"])
        return await forks.fork(services, parent, **{**asked, "table": table})

    def _models_of(self, table: Table) -> list[str]:
        return list(dict.fromkeys([default_model(table, None, self._usual_model), *table.models, *self._models]))

    def _workspace_of(self, who: Principal) -> Path:
        """Named by a hash, so that no user's name is ever part of a path."""
        folder = self.files / "workspaces" / fingerprint([who.tenant_id, who.user_id])
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StorageError(f"Cannot make {folder}: {error.strerror}.") from error
        return folder


async def _followed_up(store: Store, session_pk: int, request_id: str | None) -> RunRow | None:
    """The session's last run. For a repeat it is the one that the first try found, so that both ask the same."""
    in_session = RunFilter(session_pk=session_pk)
    last = await store.runs.newest(in_session, limit=1)
    # Read second, since the first try may be getting in just now.
    if request_id := inputs.name("request_id", request_id):
        for first_try in await store.runs.newest(replace(in_session, request_id=request_id), limit=1):
            last = await store.runs.newest(in_session, before_pk=first_try.head.pk, limit=1)
    return next(iter(last), None)


def _uses_workspace(table: Table) -> bool:
    seats = (seat for place in Place.outermost(table, "").all() for seat in place.table.seats)
    return any(tool.spec.name in seat.tools for seat in seats for tool in WORKSPACE_TOOLS)
