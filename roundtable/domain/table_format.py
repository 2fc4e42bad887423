"""A table as it is stored with a run. Its hash must stay the same when a later release adds a key."""

from collections.abc import Collection
from typing import Any

from pydantic import BaseModel

from roundtable.domain.calibration import Calibration
from roundtable.domain.table import Agent, ModelConfig, Price, Seat, Table, states_retries
from roundtable.domain.tooling import CodeProgram, McpServer, WebConfig

# The keys of the first format, which are stored even if they have their default. Never add to these.
_FIRST_KEYS: dict[type[BaseModel], str] = {
    Table: """name description mode model max_rounds vote clarify max_clarifications routing seat_timeout_seconds
        pause_timeout_seconds on_pause_timeout run_timeout_seconds reasoning_effort schema_repair_enabled
        output_schema prompts_dir write_policy max_tool_calls max_tool_result_chars tool_timeout_seconds
        max_cost_usd max_total_tokens models mcp web code manager chair seats""",
    Agent: "id model instructions",
    Seat: "description tools",
    ModelConfig: """model base_url api_key_env fallback max_concurrency requests_per_minute max_retries
        context_tokens settings price""",
    Price: "input output",
    McpServer: "command args cwd env pass_env url api_key_env risk risks",
    WebConfig: "search search_url api_key_env allow_hosts",
    CodeProgram: "command pass_env timeout_seconds write_policy",
}
_DEFAULT_RETRIES = ModelConfig().max_retries


def stored_fields(table: Table) -> dict[str, Any]:
    """The table as JSON, without the tables that sit at it, and without later keys that have their default."""
    fields = table.model_dump(mode="json", exclude={"seats": {"__all__": {"table"}}})
    _drop_later_defaults(table, fields)
    return fields


def stated_retries(table: Table) -> list[str]:
    """The models whose `max_retries` is written out with its default value, which the stored fields cannot show."""
    given = (name for name, config in table.models.items() if states_retries(config))
    return [name for name in given if table.models[name].max_retries == _DEFAULT_RETRIES]


def models_as_given(stored: dict[str, dict[str, Any]], stated: Collection[str]) -> dict[str, dict[str, Any]]:
    """Stored entries of `[models]`, without each `max_retries` that nobody wrote."""
    unstated = ("max_retries", _DEFAULT_RETRIES)
    return {
        name: config if name in stated else dict(item for item in config.items() if item != unstated)
        for name, config in stored.items()
    }


def _drop_later_defaults(value: Any, dumped: Any) -> None:
    # A calibration has a format of its own, and is kept whole.
    if isinstance(value, BaseModel) and not isinstance(value, Calibration):
        first = {key for kind, keys in _FIRST_KEYS.items() if isinstance(value, kind) for key in keys.split()}
        for key in list(dumped):
            default = type(value).model_fields[key].get_default(call_default_factory=True)
            if key not in first and getattr(value, key) == default:
                del dumped[key]
            else:
                _drop_later_defaults(getattr(value, key), dumped[key])
    elif isinstance(value, list | dict):
        for place in value if isinstance(value, dict) else range(len(value)):
            _drop_later_defaults(value[place], dumped[place])
