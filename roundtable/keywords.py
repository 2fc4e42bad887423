"""The keyword arguments that `Roundtable`'s calls share. docs/python.md says what each means."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypedDict

from roundtable.domain.batches import BatchSummary
from roundtable.domain.errors import InvalidInputError, nearest
from roundtable.runtime.orders import Expected
from roundtable.runtime.sources import Source


class LaunchOptions(TypedDict, total=False):
    request_id: str | None
    session_id: str | None
    user_id: str | None
    tenant_id: str | None
    metadata: Mapping[str, Any] | None
    model: str | None
    force_panel: bool
    sources: Source | Sequence[Source] | None
    workspace: str | PathLike[str] | None
    expected_files: Expected | Sequence[Expected] | None
    context: Any
    kind: Literal["general", "code"]
    task_type: str | None
    max_cost_usd: float | None
    max_total_tokens: int | None


class Filters(TypedDict, total=False):
    user_id: str | None
    tenant_id: str | None
    session_id: str | None
    request_id: str | None
    batch: str | None
    metadata: Mapping[str, Any] | None
    search: str | None


class BatchOptions(TypedDict, total=False):
    name: str | None
    sheet: str | None
    task_column: str | None
    task_template: str | None
    sources: Source | Sequence[Source] | None
    source_column: str | None
    model: str | None
    max_cost_usd: float | None
    max_total_tokens: float | None
    concurrency: int
    on_change: Literal["keep", "rerun"] | None
    retry_failed: bool
    limit: int | None
    dry_run: bool
    on_progress: Callable[[BatchSummary], None] | None


def known(given: Mapping[str, Any], keywords: type) -> dict[str, Any]:
    for name in given.keys() - keywords.__annotations__.keys():
        raise InvalidInputError(f"There is no option '{name}'. {nearest(name, keywords.__annotations__)}")
    return dict(given)
