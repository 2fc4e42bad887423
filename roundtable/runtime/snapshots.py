"""A run pins its table and prompt texts, and goes on with them whatever changes later."""

import json
from collections import OrderedDict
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
    # A class cannot be stored. Its own validators apply only in a process that was given it.
    output_class: type[BaseModel] | None = None

    def table_as_given(self) -> Table:
        return Table(**json.loads(self.body)["table"])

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
        unset = frozenset(SMALL_MODEL_DEFAULTS.keys() - table.model_fields_set)
        prompts = prompt_texts(short=small_model, overrides=table.prompts_dir)
        key = (table.model_dump_json(), unset, small_model, *prompts.items())
        if not (snapshot := self._cache.get(key)):
            defaults = SMALL_MODEL_DEFAULTS if small_model else table.model_dump()
            content = {
                "workflow_version": WORKFLOW_VERSION,
                "table": table.model_dump(mode="json", exclude=set(unset)),
                "defaults": {name: defaults[name] for name in sorted(unset)},
                "prompts": prompts,
            }
            snapshot = _build(fingerprint(content), clean_text(json.dumps(content, ensure_ascii=False)))
            self._keep(key, snapshot)
        snapshot.output_class = table._output_class
        return self._keep(snapshot.digest, snapshot)

    async def load(self, digest: str) -> Snapshot:
        if digest not in self._cache:
            body = await self._store.snapshots.get(digest)
            if digest not in self._cache:
                self._keep(digest, _build(digest, body))
        return self._cache[digest]

    def _keep(self, key: object, snapshot: Snapshot) -> Snapshot:
        self._cache[key] = snapshot
        self._cache.move_to_end(key)
        if len(self._cache) > _CACHED:
            self._cache.popitem(last=False)
        return snapshot


def _build(digest: str, body: str) -> Snapshot:
    content = json.loads(body)
    check_version(content.get("workflow_version"))
    table = Table(**content["defaults"], **content["table"])
    return Snapshot(digest, body, table, Script(table, Prompts(content["prompts"])))
