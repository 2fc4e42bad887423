"""Which model speaks for which agent, and with which tools, at a table and at the tables that sit at it."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache

from roundtable.domain.errors import SetupError
from roundtable.domain.flow import Definition
from roundtable.domain.table import Agent, ModelConfig, Seat, Table, outside_agent_of
from roundtable.domain.tooling import Risk, WritePolicy
from roundtable.models.batch_api import require_batch_api
from roundtable.models.pricing import require_price, unknown_price
from roundtable.models.providers import DEFAULT_MODEL, is_small
from roundtable.models.registry import Endpoint, ModelRegistry
from roundtable.runtime.services import Services
from roundtable.telemetry.logs import logger
from roundtable.tools.policy import stricter
from roundtable.tools.registry import RunFeatures, SeatTools
from roundtable.tools.workspace.program import check_program


@dataclass(slots=True)
class ResolvedTable:
    """A table with what it takes over from those around it. `connect` adds this process's models and tools."""

    table: Table
    model: str
    configs: Mapping[str, ModelConfig]
    policy: WritePolicy
    # The seats that lead to it from the run's own table.
    scope: tuple[str, ...]
    # What its passages are found by, if not the run's task.
    subject: str | None = None
    # These are by agent id.
    inner: dict[str, "ResolvedTable"] = field(default_factory=dict)
    models: dict[str, list[Endpoint]] = field(default_factory=dict)
    tools: dict[str, SeatTools] = field(default_factory=dict)

    def all(self) -> Iterator["ResolvedTable"]:
        """This table, and those that sit at it at any depth."""
        yield self
        for inner in self.inner.values():
            yield from inner.all()

    def model_names(self) -> list[str]:
        return list(dict.fromkeys(agent.model or self.model for agent in self._with_models()))

    def borrowed_model(self) -> str | None:
        """A sentence that says so, if the manager or the chair has no model but the first seat's."""
        table = self.table
        roles = [role for role, agent in (("manager", table.manager), ("chair", table.chair)) if not agent.model]
        if not roles or table.model or self.model != first_seats_model(table):
            return None
        return f"The table names no model for the {' and the '.join(roles)}, so the first seat's is used: {self.model}."

    def outside_seats(self) -> list[Seat]:
        """The seats that someone else's agent takes."""
        return [seat for seat in self.table.seats if outside_agent_of(seat)]

    def _with_models(self) -> list[Agent]:
        return [agent for agent in self.table.agents if not (isinstance(agent, Seat) and outside_agent_of(agent))]

    def names_with_fallbacks(self, models: ModelRegistry) -> list[str]:
        return list(dict.fromkeys(name for first in self.model_names() for name in models.names(first, self.configs)))

    def is_small(self, models: ModelRegistry) -> bool:
        addresses = (models.address(name, at.configs) for at in self.all() for name in at.model_names())
        return all(is_small(one or "") for one in addresses) and not any(at.outside_seats() for at in self.all())

    def risks(self) -> dict[str, Risk]:
        return {name: tool.risk for at in self.all() for seat in at.tools.values() for name, tool in seat.tools.items()}

    async def connect(self, services: Services, features: RunFeatures, *, with_prices: bool) -> None:
        """Raises `SetupError` if this process lacks a model, a tool, a price that a cap needs, or a batch API."""
        if features.code and self.table.code:
            check_program(self.table.code)
            # No agent speaks, unless the chair must give the program's output its schema.
            if self.table.output_schema:
                chair = self.table.chair
                self.models[chair.id] = await services.models.chain(chair.model or self.model, self.configs)
        else:
            for at in self.all():
                chains = {name: await services.models.chain(name, at.configs) for name in at.model_names()}
                at.models = {agent.id: chains[agent.model or at.model] for agent in at._with_models()}
                for seat in at.outside_seats():
                    at.models[seat.id] = [await services.models.outside_agent(seat, at.configs)]
                at.tools = {seat.id: services.tools.for_seat(at.table, seat, features) for seat in at.table.seats}
            if self.is_small(services.models):
                _mention_small_model()
        for at in self.all():
            for endpoint in {one.name: one for chain in at.models.values() for one in chain}.values():
                if with_prices:
                    require_price(endpoint)
                if endpoint.config.deferred:
                    await require_batch_api(endpoint)

    async def require_prices(self, models: ModelRegistry) -> None:
        """Raises `SetupError` if a model has no price, as far as a process that may lack the model can tell."""
        for at in self.all():
            for agent in (outside_agent_of(seat) or "" for seat in at.outside_seats()):
                if not at.configs.get(agent, ModelConfig()).price:
                    raise unknown_price(agent)
            for name in at.names_with_fallbacks(models):
                if endpoint := await at._endpoint_if_here(models, name):
                    require_price(endpoint)
                elif (config := at.configs.get(name)) and config.base_url and not config.price:
                    raise unknown_price(name)

    async def require_batch_apis(self, models: ModelRegistry, *, of_all: bool = False) -> bool:
        """The same for the batch API of each model that is deferred. Returns whether there is such a model."""
        defers = False
        for at in self.all():
            for name in at.names_with_fallbacks(models):
                if of_all or (name in at.configs and at.configs[name].deferred):
                    defers = True
                    if endpoint := await at._endpoint_if_here(models, name):
                        await require_batch_api(endpoint)
        return defers

    async def _endpoint_if_here(self, models: ModelRegistry, name: str) -> Endpoint | None:
        try:
            return await models.endpoint(name, self.configs)
        except SetupError:
            return None


def resolve(table: Table, model: str, connections: Mapping[str, ModelConfig] | None = None) -> ResolvedTable:
    """`connections` replace the table's own `[models]` entries, where they name the same model."""
    return with_inner(ResolvedTable(table, model, configs_of(table, connections or {}), table.write_policy, ()))


def models_used(table: Definition, model: str) -> list[str]:
    """The models that a table's agents use, if `model` is for those that name none. A flow's are not known."""
    tables = resolve(table, model).all() if isinstance(table, Table) else ()
    return list(dict.fromkeys(used for at in tables for used in at.model_names()))


def configs_of(table: Table, connections: Mapping[str, ModelConfig]) -> dict[str, ModelConfig]:
    configs = dict(table.models)
    for name, config in connections.items():
        if name in configs and configs[name].model == config.model:
            configs[name] = config
    return configs


def default_model(table: Definition, override: str | None, usual: str | None = None) -> str:
    """The model of agents that name none. Never a provider just because its key is at hand."""
    return named_model(table, override, usual) or first_seats_model(table) or DEFAULT_MODEL


def named_model(table: Definition, override: str | None, usual: str | None = None) -> str | None:
    """The default model that somebody has named, if anybody has."""
    return override or table.model or usual or os.environ.get("ROUNDTABLE_MODEL", "").strip() or None


def first_seats_model(table: Definition) -> str | None:
    """The first seat's model, if no seat needs a default one."""
    models = [
        seat.model or (seat.table.model or first_seats_model(seat.table) if seat.table else None)
        for seat in table.seats
        if not outside_agent_of(seat)
    ]
    return models[0] if models and all(models) else None


def with_inner(outer: ResolvedTable) -> ResolvedTable:
    """The table, with those that sit at it resolved too."""
    for seat in outer.table.seats:
        if table := seat.table:
            inner = ResolvedTable(
                table,
                seat.model or table.model or outer.model,
                {**outer.configs, **table.models},
                # Seating a table must not be a way around the outer one's gate.
                stricter(outer.policy, table.write_policy),
                (*outer.scope, seat.id),
                outer.subject,
            )
            outer.inner[seat.id] = with_inner(inner)
    return outer


@cache
def _mention_small_model() -> None:
    logger.warning(
        "This is a small local model, for trying things out, and it is often wrong, also about who agrees. "
        "For real work, choose another with --model or ROUNDTABLE_MODEL, such as openai:gpt-6-luna."
    )
