"""A run pins its table and prompt texts, and goes on with them whatever changes later."""

import json
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ValidationError

from roundtable.domain.schemas import violations
from roundtable.domain.table import Table
from roundtable.domain.text import clean_text, excerpt, fingerprint
from roundtable.workflow.briefing import Script
from roundtable.workflow.prompts import Prompts, prompt_texts
from roundtable.workflow.state import WORKFLOW_VERSION, check_version
from roundtable_store import Store

# A small model is a poor manager, and gains little from reading drafts. These apply unless the table sets them.
SMALL_MODEL_DEFAULTS = {"routing": False, "max_rounds": 1}

_CACHED = 256


@dataclass(slots=True)
class Snapshot:
    digest: str
    body: str
    table: Table
    script: Script
    inner: dict[str, "Snapshot"]
    # A class cannot be stored. Its own validators apply only in a process that was given it.
    output_class: type[BaseModel] | None = None

    def table_as_given(self) -> Table:
        table = _table(json.loads(self.body), with_defaults=False)
        table._output_class = self.output_class
        return table

    def output_problems(self, data: Any) -> list[str]:
        problems = violations(self.table.output_schema or {}, data)
        if problems or not self.output_class:
            return problems
        try:
            self.output_class.model_validate_json(json.dumps(data))
        except ValidationError as error:
            details = error.errors()[:5]
            return [f"{'.'.join(map(str, ('$', *e['loc'])))}: {excerpt(e['msg'], 200)}" for e in details]
        return []


class Snapshots:
    """Keeps recent snapshots with their templates compiled."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._cache: OrderedDict[object, Snapshot] = OrderedDict()

    def take(self, table: Table, *, small_model: bool) -> Snapshot:
        key = (table.model_dump_json(), small_model, table._output_class, *_all_that_varies(table, small_model))
        if not (snapshot := self._cache.get(key)):
            content = {"workflow_version": WORKFLOW_VERSION, **_content(table, small_model)}
            if table._output_class:
                # Only to tell this snapshot from one with the bare schema. It is never imported.
                content["output_class"] = table._output_class.__qualname__
            snapshot = build_snapshot(fingerprint(content), clean_text(json.dumps(content, ensure_ascii=False)))
            self._keep(key, snapshot)
        snapshot.output_class = table._output_class
        return self._keep(snapshot.digest, snapshot)

    async def load(self, digest: str) -> Snapshot:
        if digest not in self._cache:
            body = await self._store.snapshots.get(digest)
            if digest not in self._cache:
                self._keep(digest, build_snapshot(digest, body))
        return self._cache[digest]

    def _keep(self, key: object, snapshot: Snapshot) -> Snapshot:
        self._cache[key] = snapshot
        self._cache.move_to_end(key)
        if len(self._cache) > _CACHED:
            self._cache.popitem(last=False)
        return snapshot


def _unset(table: Table) -> tuple[str, ...]:
    return tuple(name for name in SMALL_MODEL_DEFAULTS if name not in table.model_fields_set)


def _all_that_varies(table: Table, small_model: bool) -> Iterator[object]:
    """What two tables with equal fields may still differ in."""
    yield _unset(table)
    yield from prompt_texts(short=small_model, overrides=table.prompts_dir).items()
    for seat in table.seats:
        if seat.table:
            yield from _all_that_varies(seat.table, small_model)


def _content(table: Table, small_model: bool) -> dict[str, Any]:
    fields = table.model_dump(mode="json", exclude={"seats": {"__all__": {"table"}}})
    defaults = {name: fields.pop(name) for name in _unset(table)}
    return {
        "table": fields,
        "defaults": {name: SMALL_MODEL_DEFAULTS[name] for name in defaults} if small_model else defaults,
        "prompts": prompt_texts(short=small_model, overrides=table.prompts_dir),
        "inner": {seat.id: _content(seat.table, small_model) for seat in table.seats if seat.table},
    }


def _table(content: dict[str, Any], *, with_defaults: bool) -> Table:
    inner = {seat: _table(part, with_defaults=with_defaults) for seat, part in content["inner"].items()}
    seats = [seat | {"table": inner.get(seat["id"])} for seat in content["table"]["seats"]]
    return Table(**(content["defaults"] if with_defaults else {}), **content["table"] | {"seats": seats})


def build_snapshot(digest: str, body: str) -> Snapshot:
    def build(content: dict[str, Any]) -> Snapshot:
        table = _table(content, with_defaults=True)
        inner = {seat: build(part) for seat, part in content["inner"].items()}
        return Snapshot(digest, body, table, Script(table, Prompts(content["prompts"])), inner)

    content = json.loads(body)
    check_version(content.get("workflow_version"))
    return build(content)
