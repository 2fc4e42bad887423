"""What of a table can change an answer. Rows made under other rules are stale."""

from typing import Any

from roundtable.domain.flow import Definition, Flow
from roundtable.domain.table import ModelConfig, Table
from roundtable.domain.text import fingerprint
from roundtable.workflow.prompts import prompt_texts

# These say how long, how fast, where and at what price, but not what.
_HARMLESS: Any = {
    **dict.fromkeys(("name", "description", "columns", "prompts_dir", "max_cost_usd", "max_total_tokens"), True),
    **dict.fromkeys(("seat_timeout_seconds", "run_timeout_seconds", "tool_timeout_seconds"), True),
    **dict.fromkeys(("pause_timeout_seconds", "on_pause_timeout", "quorum"), True),
    "models": {
        "__all__": {
            *("base_url", "api_key_env", "price", "max_concurrency", "max_retries", "request_timeout_seconds"),
            *("requests_per_minute", "tokens_per_minute", "deferred"),
        }
    },
    "seats": {"__all__": {"table", "api_key_env"}},
}
# Hashes of the templates that releases had. An unedited copy of one is not the user's own either.
_RELEASED_PROMPTS = """0a201aa48c 0c999b3447 6caf959eed 6e3a44b775 7b51140f5b 88bce27080 a14200ec41 a55eb7f51d
    a94c72f2a5 b0316e9b6c b57fd6ffb1 c829a272b7 d24447e477 f5639a1b75"""


def rules_of(table: Definition, model: str, shared_files: dict[str, str]) -> str:
    essence = [_fields(table), table.name] if isinstance(table, Flow) else essence_of(table)
    return fingerprint([essence, model, shared_files])[:16]


def _fields(table: Definition) -> dict[str, Any]:
    fields = table.model_dump(mode="json", exclude_defaults=True, exclude=_HARMLESS)
    fields["models"] = {name: config for name, config in fields.get("models", {}).items() if config}
    return fields


def essence_of(table: Table) -> list[Any]:
    # Only the user's own prompts count, so that an upgrade does not make every row stale.
    built_in = prompt_texts(short=False, overrides=None)
    copies = prompt_texts(short=False, overrides=table.prompts_dir).items() - built_in.items()
    own = [copy for copy in copies if fingerprint(list(copy))[:10] not in _RELEASED_PROMPTS]
    return [_fields(table), sorted(own), [essence_of(seat.table) for seat in table.seats if seat.table]]


def model_essence(config: ModelConfig | None) -> dict[str, Any]:
    """What of an entry of `[models]` can change a reply."""
    return (
        config.model_dump(mode="json", exclude_defaults=True, exclude=_HARMLESS["models"]["__all__"]) if config else {}
    )
