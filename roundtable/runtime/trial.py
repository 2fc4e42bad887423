"""Trying a table's models with one tiny call each, as `roundtable check` does."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import replace

from roundtable.domain.errors import RoundtableError
from roundtable.domain.runs import ModelCheck, RunError
from roundtable.domain.table import Table
from roundtable.models.calling import Caller
from roundtable.models.protocol import Message, ModelRequest
from roundtable.models.roster import Roster
from roundtable.runtime.casting import default_model, model_names
from roundtable.workflow.prompts import prompt_texts

Loading = Callable[[str, str, int | None, int | None], None]


class _Quiet:
    def __init__(self, on_loading: Loading | None) -> None:
        self._on_loading = on_loading

    def listen(self) -> None:
        return None

    def discard(self, reason: str) -> None:
        pass

    def loading(self, model: str, step: str, done: int | None, total: int | None) -> None:
        if self._on_loading:
            self._on_loading(model, step, done, total)


async def try_models(
    roster: Roster, table: Table, model: str | None, on_loading: Loading | None
) -> list[ModelCheck]:
    """Every model that the table's agents use, fallbacks too, each alone and without retries."""
    prompt_texts(short=False, overrides=table.prompts_dir)
    used = model_names(table, default_model(table, model))
    names = dict.fromkeys(name for first in used for name in roster.names(first, table.models))
    return await asyncio.gather(*(_try(roster, table, name, on_loading) for name in names))


async def _try(roster: Roster, table: Table, name: str, on_loading: Loading | None) -> ModelCheck:
    def requests() -> Iterator[ModelRequest]:
        yield ModelRequest(agent_id="check", stage="check", round=0, messages=[Message("user", "Say OK.")])

    try:
        endpoint = roster.endpoint(name, table.models)
        endpoint = replace(endpoint, config=endpoint.config.model_copy(update={"max_retries": 0}))
        answered = await Caller([endpoint], table.seat_timeout_seconds, _Quiet(on_loading)).call(requests)
    except RoundtableError as error:
        return ModelCheck(model=name, error=RunError(code=error.code, message=error.message))
    return ModelCheck(model=name, usage=answered.usage)
