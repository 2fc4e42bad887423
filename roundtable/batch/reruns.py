"""Running rows again under a changed table: whose calls may be reused, and what the rest will cost."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from roundtable.batch.rules import essence_of, model_essence
from roundtable.domain.flow import Definition, Flow
from roundtable.domain.runs import Usage
from roundtable.domain.table import Agent, Seat, Table
from roundtable.domain.text import counted
from roundtable.runtime import batches
from roundtable.runtime.batches import RecordedCall
from roundtable.runtime.requests import Rerun
from roundtable.runtime.services import Services
from roundtable.runtime.table.resolve import ResolvedTable, resolve

_OF_TOOLS = {"mcp", "web", "write_policy", "max_tool_calls", "max_tool_result_chars"}
# A change to these alters no prompt of the manager's first turn or of the first round, except an agent's own.
_NOT_IN_OPENINGS = {"model", "models", "seats", "manager", "chair", "calibration", "stop_when_sure"}


@dataclass(slots=True)
class Reruns:
    """What each stale run's successor may reuse, and the stale runs' calls by whether they will be made again."""

    by_run: dict[str, Rerun] = field(default_factory=dict)
    unchanged: Usage = field(default_factory=Usage)
    changed: Usage = field(default_factory=Usage)
    # Those that read other agents' replies, and so change if those do.
    uncertain: Usage = field(default_factory=Usage)
    # What differs from the stale runs' set-up, each once.
    differences: dict[str, None] = field(default_factory=dict)

    @property
    def causes(self) -> str:
        return f"What differs: {', '.join(self.differences)}. " if self.differences else ""

    def forecast(self, *, fresh: bool, names_flags: bool) -> str:
        whole = self.unchanged + self.uncertain + self.changed
        if fresh or not (self.unchanged.model_calls or self.uncertain.model_calls):
            return f"Redoing it would cost about {_cost(whole)}."
        least = self.unchanged.model_calls
        most = least + self.uncertain.model_calls
        calls = f"{least:,}" if least == most else f"{least:,} to {most:,}"
        highest = _cost(self.changed + self.uncertain)
        cost = f"about {highest}" if least == most else f"from {_cost(self.changed)} to {highest}"
        return (
            f"Redoing it would cost {cost}, as {calls} of its {counted(whole.model_calls, 'call')} can be reused. "
            f"{'With --fresh' if names_flags else 'With none reused'} it would cost about {_cost(whole)}."
        )


@dataclass(frozen=True, slots=True)
class _Change:
    """How today's table differs from an earlier one. The sets hold agent ids."""

    # Their requests go to the same model in the same way, so an equal prompt deserves an equal reply.
    alike: set[str]
    reworded: set[str]
    same_opening: set[str]
    removed: set[str]
    seats_added: int


# Between a table and a flow, or flows whose models or sources differ.
_ALL_NEW = _Change(set(), set(), set(), set(), 0)


async def plan_reruns(
    services: Services,
    name: str,
    table: Definition,
    model: str,
    files: Mapping[str, tuple[str | None, list[list[str]]]],
) -> Reruns:
    """`files` has the stale runs' ids, each with what its row has now: the sources' digest, and the attachments."""
    reruns = Reruns()
    changes: dict[tuple[str, str], _Change] = {}
    earlier: dict[str, Definition] = {}
    calls = await batches.recorded_calls(services.store, name)
    for run_id, snapshot, had_model, had_sources, had_attachments in await services.store.batches.setups(name):
        if run_id not in files:
            continue
        if snapshot not in earlier:
            earlier[snapshot] = (await services.snapshots.load(snapshot)).table_as_given()
        then = earlier[snapshot]
        # What a seat finds in the sources is in no prompt before it has searched them.
        has_same_files = (had_sources, had_attachments or []) == files[run_id]
        if not has_same_files:
            reruns.differences["the shared files"] = None
        if has_same_files and _reach_same_models(then, table):
            # Which of a flow's calls are the same shows only as it runs.
            reruns.by_run[run_id] = Rerun(run=run_id, agents=[])
            reruns.uncertain = sum((call.usage for call in calls.get(run_id, [])), reruns.uncertain)
            continue
        if (snapshot, had_model) not in changes:
            reruns.differences |= dict.fromkeys(_differences(then, had_model, table, model))
            changes[snapshot, had_model] = (
                _change(services, resolve(then, had_model), resolve(table, model))
                if isinstance(then, Table) and isinstance(table, Table)
                else _ALL_NEW
            )
        change = changes[snapshot, had_model]
        alike = change.alike if has_same_files else set()
        if alike:
            reruns.by_run[run_id] = Rerun(run=run_id, agents=sorted(alike))
        _count(reruns, calls.get(run_id, []), change, alike)
    return reruns


def _differences(then: Definition, had_model: str, now: Definition, model: str) -> Iterator[str]:
    """Name what has changed, since that is often an option that was forgotten."""
    if then.name != now.name:
        yield f"the table ('{then.name}' before, '{now.name}' now)"
    elif isinstance(then, Table) and isinstance(now, Table):
        old, _, old_inner = essence_of(then)
        new, _, inner = essence_of(now)
        for key in old | new:
            if old.get(key) != new.get(key):
                yield key if key in new else f"{key} (not given now)"
        if old_inner != inner:
            yield "seats"
    if had_model != model:
        yield f"the model ({had_model} before, {model} now)"


def _reach_same_models(then: Definition, now: Definition) -> bool:
    """Whether both are flows, in which each model's name means the same."""
    if not (isinstance(then, Flow) and isinstance(now, Flow)):
        return False
    names = {*then.models, *now.models}
    return all(model_essence(then.models.get(name)) == model_essence(now.models.get(name)) for name in names)


def _count(reruns: Reruns, calls: list[RecordedCall], change: _Change, alike: set[str]) -> None:
    for call in calls:
        if call.agent_id in change.removed:
            continue
        if call.agent_id not in alike or call.agent_id in change.reworded or call.has_failed:
            reruns.changed += call.usage
        elif call.is_opening and call.agent_id in change.same_opening:
            reruns.unchanged += call.usage
        else:
            reruns.uncertain += call.usage
    if like_a_new_seat := next((call for call in calls if call.is_first_round), None):
        reruns.changed = sum([like_a_new_seat.usage] * change.seats_added, reruns.changed)


def _change(services: Services, then: ResolvedTable, now: ResolvedTable) -> _Change:
    before = {agent.id: agent for agent in then.table.agents}
    kept = [(before[agent.id], agent) for agent in now.table.agents if agent.id in before]
    alike = {new.id for old, new in kept if _setup(services, then, old) == _setup(services, now, new)}
    reworded = {new.id for old, new in kept if _wording(old) != _wording(new)}
    manager = now.table.manager.id
    has_same_briefs = manager in alike - reworded and _roster(then.table) == _roster(now.table)
    has_same_opening = _shared_wording(then.table) == _shared_wording(now.table) and (
        has_same_briefs or not now.table.routing
    )
    ids = {agent.id for agent in now.table.agents}
    added = sum(seat.id not in before for seat in now.table.seats)
    return _Change(alike, reworded, ids if has_same_opening else set(), before.keys() - ids, added)


def _setup(services: Services, at: ResolvedTable, agent: Agent) -> list[Any]:
    """All that shapes an agent's replies and is not in the text of its requests."""
    if inner := at.inner.get(agent.id):
        return [_setup(services, inner, one) for one in inner.table.agents]
    table = at.table
    names = services.models.names(agent.model or at.model, at.configs)
    models = [(name, model_essence(at.configs.get(name))) for name in names]
    fills_in_data = table.vote == "fields" or agent is table.chair
    tools = [agent.tools, table.model_dump(include=_OF_TOOLS)] if isinstance(agent, Seat) else None
    return [models, table.reasoning_effort, table.output_schema if fills_in_data else None, tools]


def _wording(agent: Agent) -> list[Any]:
    return [agent.instructions, essence_of(agent.table) if isinstance(agent, Seat) and agent.table else None]


def _roster(table: Table) -> list[tuple[str, str]]:
    return [(seat.id, seat.description) for seat in table.seats]


def _shared_wording(table: Table) -> list[Any]:
    fields, own_prompts, _ = essence_of(table)
    return [{name: value for name, value in fields.items() if name not in _NOT_IN_OPENINGS}, own_prompts]


def _cost(usage: Usage) -> str:
    if usage == Usage():
        return "nothing"
    tokens = f"{usage.input_tokens + usage.output_tokens:,} tokens"
    return tokens if usage.cost_usd is None else f"${usage.cost_usd:,.4f} ({tokens})"
