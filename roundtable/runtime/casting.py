"""Which model speaks for which agent, and with which tools, at a table and at the tables that sit at it."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache

from roundtable.domain.table import ModelConfig, Table
from roundtable.domain.tooling import Risk, WritePolicy
from roundtable.models.pricing import require_price
from roundtable.models.providers import DEFAULT_MODEL, is_small
from roundtable.models.roster import Endpoint, Roster
from roundtable.runtime.orders import Options
from roundtable.runtime.services import Services
from roundtable.runtime.snapshots import Snapshot
from roundtable.telemetry.logs import logger
from roundtable.tools.policy import stricter
from roundtable.tools.toolbox import Kit, Needs
from roundtable.tools.workspace.program import check_program


@dataclass(frozen=True, slots=True)
class Place:
    """A table with what it takes over from those around it. `scope` is the seats that lead to it."""

    table: Table
    model: str
    configs: Mapping[str, ModelConfig]
    policy: WritePolicy
    scope: tuple[str, ...] = ()

    @classmethod
    def outermost(cls, table: Table, model: str) -> "Place":
        return cls(table, model, table.models, table.write_policy)

    def inner(self) -> Iterator["Place"]:
        for seat in self.table.seats:
            if table := seat.table:
                # Seating a table must not be a way around this one's gate.
                policy = stricter(self.policy, table.write_policy)
                model, configs = seat.model or table.model or self.model, {**self.configs, **table.models}
                yield Place(table, model, configs, policy, (*self.scope, seat.id))

    def all(self) -> Iterator["Place"]:
        yield self
        for place in self.inner():
            yield from place.all()

    def model_names(self) -> list[str]:
        return list(dict.fromkeys(agent.model or self.model for agent in self.table.agents))


@dataclass(frozen=True, slots=True)
class Cast:
    """A table, ready to work in this process."""

    place: Place
    snapshot: Snapshot
    models: Mapping[str, list[Endpoint]]
    kits: Mapping[str, Kit]
    inner: Mapping[str, "Cast"]

    def require_prices(self) -> None:
        for endpoint in {endpoint.name: endpoint for chain in self.models.values() for endpoint in chain}.values():
            require_price(endpoint)
        for inner in self.inner.values():
            inner.require_prices()

    def risks(self) -> dict[str, Risk]:
        risks = {name: tool.risk for kit in self.kits.values() for name, tool in kit.tools.items()}
        for inner in self.inner.values():
            risks |= inner.risks()
        return risks


def default_model(table: Table, override: str | None, usual: str | None = None) -> str:
    """Never a provider just because its key is at hand: money is spent only where the user said."""
    return override or table.model or usual or os.environ.get("ROUNDTABLE_MODEL", "").strip() or DEFAULT_MODEL


def cast(services: Services, snapshot: Snapshot, model: str, options: Options, batch: str | None = None) -> Cast:
    """Raises `SetupError` if this process lacks a model, a tool, or a price that the run's own cap needs."""
    table, place = snapshot.table, Place.outermost(snapshot.table, model)
    if batch and (current := services.batches[batch].connections):
        same = {
            name: new for name, old in table.models.items() if (new := current.get(name)) and new.model == old.model
        }
        place = replace(place, configs={**place.configs, **same})
    if options.needs.code and table.code:
        check_program(table.code)
        # No agent speaks, unless the chair must give the program's output its schema.
        speakers = [table.chair] if table.output_schema else []
        models = {agent.id: services.roster.chain(agent.model or model, place.configs) for agent in speakers}
        ready = Cast(place, snapshot, models, {}, {})
    else:
        ready = _cast(services, snapshot, place, options.needs)
        if all_small(services.roster, table, model):
            _mention_small_model()
    if options.caps(table)["max_cost_usd"] is not None:
        ready.require_prices()
    return ready


async def warm_up(roster: Roster, table: Table, model: str) -> None:
    """So that `cast` does not hold up the event loop, and with it the heartbeats of other runs."""
    for place in Place.outermost(table, model).all():
        for name in place.model_names():
            await roster.warm_up(name, place.configs)


def bare_cast(snapshot: Snapshot, model: str) -> Cast:
    """With no model and no tool, for a replay."""

    def bare(snapshot: Snapshot, place: Place) -> Cast:
        inner = {at.scope[-1]: bare(snapshot.inner[at.scope[-1]], at) for at in place.inner()}
        return Cast(place, snapshot, {}, {}, inner)

    return bare(snapshot, Place.outermost(snapshot.table, model))


def all_small(roster: Roster, table: Table, model: str) -> bool:
    places = Place.outermost(table, model).all()
    return all(is_small(roster.address(name, at.configs) or "") for at in places for name in at.model_names())


def _cast(services: Services, snapshot: Snapshot, place: Place, needs: Needs) -> Cast:
    table = place.table
    chains = {name: services.roster.chain(name, place.configs) for name in place.model_names()}
    return Cast(
        place,
        snapshot,
        models={agent.id: chains[agent.model or place.model] for agent in table.agents},
        kits={seat.id: services.toolbox.kit(table, seat, needs) for seat in table.seats},
        inner={at.scope[-1]: _cast(services, snapshot.inner[at.scope[-1]], at, needs) for at in place.inner()},
    )


@cache
def _mention_small_model() -> None:
    logger.warning(
        "This is a small local model, for trying things out, and it is often wrong, also about who agrees. "
        "For real work, choose another with --model or ROUNDTABLE_MODEL, such as openai:gpt-6-luna."
    )
