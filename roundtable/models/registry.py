"""From a model's name to a connection. The process's own models win over a table's addresses."""

import asyncio
from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass

from roundtable.domain.errors import (
    InvalidInputError,
    InvalidTableError,
    SetupError,
    how_to_give,
    missing_extra,
    nearest,
)
from roundtable.domain.table import ModelConfig, Seat, outside_agent_of
from roundtable.models.agents import AgentFunction, FunctionAgent
from roundtable.models.limiter import Limiter
from roundtable.models.protocol import Model
from roundtable.models.providers import connect

_UNSET = ModelConfig()


@dataclass(frozen=True, slots=True)
class Endpoint:
    """A model, ready to call by one table's settings."""

    name: str
    model: Model
    config: ModelConfig
    limiter: Limiter


class ModelRegistry:
    """The models of one process. Each has one connection and one limiter, whatever names it goes by."""

    def __init__(self, given: Mapping[str, Model], agents: Mapping[str, AgentFunction] = {}) -> None:
        for name, model in given.items():
            if not callable(getattr(model, "complete", None)):
                raise InvalidInputError(
                    f"models[{name!r}] has no `complete` method. Wrap a function in FunctionModel, "
                    "or name a provider's model in the table."
                )
        self._given = dict(given)
        self._agents = {name: FunctionAgent(name, function) for name, function in agents.items()}
        self._connected: dict[tuple[str | None, ...], Model] = {}
        self._limiters: dict[int, Limiter] = {}
        self._closing = AsyncExitStack()
        self._importing = asyncio.Lock()

    @property
    def given(self) -> list[str]:
        return list(self._given)

    async def chain(self, name: str, configs: Mapping[str, ModelConfig]) -> list[Endpoint]:
        """The named model, then its fallbacks. Raises `SetupError` if this process cannot use one of them."""
        return [await self.endpoint(current, configs) for current in self.names(name, configs)]

    def names(self, name: str, configs: Mapping[str, ModelConfig]) -> list[str]:
        names = [name]
        for current in names:
            names += [other for other in _config(current, configs).fallback if other not in names]
        return names

    async def endpoint(self, name: str, configs: Mapping[str, ModelConfig]) -> Endpoint:
        config = _config(name, configs)
        model = self._given_for(name, config)
        if model is None:
            model = self._connected.get(_identity(name, config))
        if model is None:
            # A provider's library takes seconds to import, which must not hold up other runs' heartbeats.
            async with self._importing:
                model = await asyncio.to_thread(self._connect, name, config)
        if id(model) not in self._limiters:
            self._limiters[id(model)] = Limiter(states_limits=self._given_for(name, config) is None)
        return Endpoint(name, model, config, self._limiters[id(model)])

    async def outside_agent(self, seat: Seat, configs: Mapping[str, ModelConfig]) -> Endpoint:
        """The agent that takes the seat. A `[models]` entry of its name or address may give it limits and a price."""
        name = outside_agent_of(seat) or ""
        agent: Model | None = (
            self._connected.get(("a2a", name, seat.api_key_env)) if seat.a2a else self._agents.get(name)
        )
        if agent is None and seat.a2a:
            async with self._importing:
                agent = await asyncio.to_thread(self._connect_a2a, name, seat.api_key_env)
        if agent is None:
            advice = nearest(name, self._agents) or how_to_give("agents")
            raise SetupError(f"The seat {seat.id} needs the agent '{name}'. {advice}", code="unknown_agent")
        limiter = self._limiters.setdefault(id(agent), Limiter(states_limits=False))
        return Endpoint(name, agent, _config(name, configs), limiter)

    def address(self, name: str, configs: Mapping[str, ModelConfig]) -> str | None:
        """The `provider:name` behind a name, or None if it is a given model or has a server of its own."""
        config = _config(name, configs)
        return None if config.base_url or self._given_for(name, config) else config.model or name

    async def aclose(self) -> None:
        async with self._importing:
            self._importing = asyncio.Lock()  # It may be opened again, on another event loop.
        self._connected.clear()
        self._limiters.clear()
        await self._closing.aclose()

    def _given_for(self, name: str, config: ModelConfig) -> Model | None:
        return self._given.get(name, self._given.get(config.model or name))

    def _connect_a2a(self, address: str, key_variable: str | None) -> Model:
        try:
            from roundtable.models.a2a import A2aAgent
        except ImportError:
            raise missing_extra("a2a", f"The agent at {address}") from None
        agent = A2aAgent(address, key_variable)
        self._closing.push_async_callback(agent.aclose)
        return self._connected.setdefault(("a2a", address, key_variable), agent)

    def _connect(self, name: str, config: ModelConfig) -> Model:
        if config.model is None and config.base_url:
            raise InvalidTableError(f"[models.{name}] needs `model`, the name that its server knows.")
        identity = _identity(name, config)
        if identity not in self._connected:
            model = connect(config.model_copy(update={"model": config.model or name}))
            self._closing.push_async_callback(model.aclose)
            self._connected.setdefault(identity, model)  # The thread of a cancelled caller may be at it too.
        return self._connected[identity]


def _config(name: str, configs: Mapping[str, ModelConfig]) -> ModelConfig:
    return configs.get(name) or _UNSET


def _identity(name: str, config: ModelConfig) -> tuple[str | None, ...]:
    return config.model or name, config.base_url, config.api_key_env
