"""A run pins its table and prompt texts, and goes on with them whatever changes later."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from cachetools import LRUCache
from pydantic import BaseModel, ValidationError

from roundtable.domain.errors import ConflictError
from roundtable.domain.flow import Flow
from roundtable.domain.schemas import violations
from roundtable.domain.table import Table, TableFieldsError
from roundtable.domain.table_format import models_as_given, stated_retries, stored_fields
from roundtable.domain.text import clean_text, excerpt, fingerprint
from roundtable.workflow import state
from roundtable.workflow.messages import TablePrompts
from roundtable.workflow.prompts import Prompts, prompt_texts
from roundtable_store import Store

# A small model is a poor manager, and gains little from reading drafts. These apply unless the table sets them.
SMALL_MODEL_DEFAULTS = {"routing": False, "max_rounds": 1}

_CACHED = 256


@dataclass(slots=True)
class Snapshot:
    digest: str
    body: str
    workflow_version: int
    table: Table
    prompts: TablePrompts
    # The tables that take a seat, by that seat's id.
    inner: dict[str, "Snapshot"]
    # A class cannot be stored. Its own validators apply only in a process that was given it.
    output_class: type[BaseModel] | None = None
    flow_version: ClassVar[None] = None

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


@dataclass(slots=True)
class FlowSnapshot:
    """What a flow's run pins: its name, version and rules. The tables that it calls are pinned as they begin."""

    digest: str
    body: str
    # What stands in the place of a table, as in `Run.table`. It has no function.
    table: Flow

    @property
    def flow_version(self) -> int:
        return self.table.version

    def table_as_given(self) -> Flow:
        return self.table


AnySnapshot = Snapshot | FlowSnapshot


class Snapshots:
    """Takes and loads snapshots, and keeps recent ones with their templates compiled."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._by_table = LRUCache[object, Snapshot](_CACHED)
        self._by_digest = LRUCache[str, AnySnapshot](_CACHED)

    def take(self, table: Table, *, small_model: bool) -> Snapshot:
        key = (table.model_dump_json(), small_model, table._output_class, *_beyond_its_fields(table, small_model))
        if not (snapshot := self._by_table.get(key)):
            content = {"workflow_version": state.WORKFLOW_VERSION, **_content(table, small_model)}
            if table._output_class:
                # Only to tell this snapshot from one with the bare schema. It is never imported.
                content["output_class"] = table._output_class.__qualname__
            snapshot = _table_snapshot(fingerprint(content), clean_text(json.dumps(content, ensure_ascii=False)))
            snapshot.output_class = table._output_class
            self._by_table[key] = snapshot
        self._by_digest[snapshot.digest] = snapshot
        return snapshot

    def take_flow(self, flow: Flow) -> FlowSnapshot:
        fields = flow.model_dump(mode="json", exclude_defaults=True)
        content = {"workflow_version": state.WORKFLOW_VERSION, "flow": fields}
        return FlowSnapshot(fingerprint(content), json.dumps(content, ensure_ascii=False), flow)

    async def load_table(self, digest: str) -> Snapshot:
        snapshot = await self.load(digest)
        assert isinstance(snapshot, Snapshot)
        return snapshot

    async def load(self, digest: str) -> AnySnapshot:
        if digest not in self._by_digest:
            body = await self._store.snapshots.get(digest)
            if digest not in self._by_digest:
                self._by_digest[digest] = build_snapshot(digest, body)
        return self._by_digest[digest]


def build_snapshot(digest: str, body: str) -> AnySnapshot:
    """Raises `unsupported_version` for one that only a newer release can run."""
    content = json.loads(body)
    if "flow" not in content:
        return _table_snapshot(digest, body)
    state.check_version(content.get("workflow_version"))
    try:
        return FlowSnapshot(digest, body, Flow(**content["flow"]))
    except ValidationError:
        message = "This run's flow needs a newer release. Upgrade Roundtable."
        raise ConflictError(message, code="unsupported_version") from None


def _table_snapshot(digest: str, body: str) -> Snapshot:
    def build(content: dict[str, Any]) -> Snapshot:
        table = _table(content, with_defaults=True)
        inner = {seat: build(part) for seat, part in content["inner"].items()}
        return Snapshot(digest, body, version, table, TablePrompts(table, Prompts(content["prompts"])), inner)

    content = json.loads(body)
    version = content.get("workflow_version")
    state.check_version(version)
    try:
        return build(content)
    except TableFieldsError as error:
        message = f"This run's table needs a newer release. Upgrade Roundtable. {error.message}"
        raise ConflictError(message, code="unsupported_version") from None


def _unset(table: Table) -> tuple[str, ...]:
    return tuple(name for name in SMALL_MODEL_DEFAULTS if name not in table.model_fields_set)


def _beyond_its_fields(table: Table, small_model: bool) -> Iterator[object]:
    """What two tables with equal fields may still differ in."""
    yield _unset(table)
    yield tuple(stated_retries(table))
    yield from prompt_texts(short=small_model, overrides=table.prompts_dir).items()
    for seat in table.seats:
        if seat.table:
            yield from _beyond_its_fields(seat.table, small_model)


def _content(table: Table, small_model: bool) -> dict[str, Any]:
    fields = stored_fields(table)
    defaults = {name: fields.pop(name) for name in _unset(table)}
    return {
        "table": fields,
        "defaults": {name: SMALL_MODEL_DEFAULTS[name] for name in defaults} if small_model else defaults,
        "prompts": prompt_texts(short=small_model, overrides=table.prompts_dir),
        "inner": {seat.id: _content(seat.table, small_model) for seat in table.seats if seat.table},
        **({"stated_retries": stated} if (stated := stated_retries(table)) else {}),
    }


def _table(content: dict[str, Any], *, with_defaults: bool) -> Table:
    inner = {seat: _table(part, with_defaults=with_defaults) for seat, part in content["inner"].items()}
    seats = [seat | {"table": inner.get(seat["id"])} for seat in content["table"]["seats"]]
    models = models_as_given(content["table"]["models"], content.get("stated_retries", ()))
    fields = content["table"] | {"seats": seats, "models": models}
    return Table(**(content["defaults"] if with_defaults else {}), **fields)
