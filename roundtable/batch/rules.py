"""What of a table can change an answer. Rows made under other rules are stale."""

from typing import Any

from roundtable.domain.table import Table
from roundtable.domain.text import fingerprint
from roundtable.workflow.prompts import prompt_texts

# These say how long, how fast, where and at what price, but not what.
_HARMLESS: Any = {
    **dict.fromkeys(("name", "description", "prompts_dir", "max_cost_usd", "max_total_tokens"), True),
    **dict.fromkeys(("seat_timeout_seconds", "run_timeout_seconds", "tool_timeout_seconds"), True),
    **dict.fromkeys(("pause_timeout_seconds", "on_pause_timeout", "quorum"), True),
    "models": {
        "__all__": {
            *("base_url", "api_key_env", "price", "max_concurrency", "max_retries", "request_timeout_seconds"),
            *("requests_per_minute", "tokens_per_minute"),
        }
    },
    "seats": {"__all__": {"table"}},
}


def rules_of(table: Table, model: str, shared_files: dict[str, str]) -> str:
    return fingerprint([_essence(table), model, shared_files])[:16]


def _essence(table: Table) -> list[Any]:
    fields = table.model_dump(mode="json", exclude_defaults=True, exclude=_HARMLESS)
    fields["models"] = {name: config for name, config in fields.get("models", {}).items() if config}
    # Only the user's own prompts count, so that an upgrade does not make every row stale.
    built_in = prompt_texts(short=False, overrides=None)
    own = prompt_texts(short=False, overrides=table.prompts_dir).items() - built_in.items()
    return [fields, sorted(own), [_essence(seat.table) for seat in table.seats if seat.table]]
