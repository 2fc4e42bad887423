"""Which model speaks for which agent."""

import logging
import os
from functools import cache

from roundtable.domain.table import Table
from roundtable.models.providers import DEFAULT_MODEL, is_small
from roundtable.models.roster import Endpoint, Roster

Cast = dict[str, list[Endpoint]]

logger = logging.getLogger("roundtable")


def default_model(table: Table, override: str | None) -> str:
    """Never a provider just because its key is at hand: money is spent only where the user said."""
    return override or table.model or os.environ.get("ROUNDTABLE_MODEL", "").strip() or DEFAULT_MODEL


def cast(roster: Roster, table: Table, default: str) -> Cast:
    """Each agent's model, with its fallbacks. Raises `SetupError` if this process lacks one."""
    chains = {name: roster.chain(name, table.models) for name in model_names(table, default)}
    if all_small(roster, table, default):
        _mention_small_model()
    return {agent.id: chains[agent.model or default] for agent in table.agents}


def model_names(table: Table, default: str) -> list[str]:
    return list(dict.fromkeys(agent.model or default for agent in table.agents))


def all_small(roster: Roster, table: Table, default: str) -> bool:
    return all(is_small(roster.address(name, table.models) or "") for name in model_names(table, default))


@cache
def _mention_small_model() -> None:
    logger.warning(
        "This is a small local model, for trying things out, and it is often wrong, also about who agrees. "
        "For real work, choose another with --model or ROUNDTABLE_MODEL, such as openai:gpt-6-luna."
    )
