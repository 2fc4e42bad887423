"""The keyword arguments that `Roundtable`'s calls share. docs/python.md says what each means."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypedDict

from roundtable.domain.batches import BatchSummary
from roundtable.domain.calibration import Calibration
from roundtable.domain.errors import InvalidInputError, nearest

Source = str | PathLike[str]
Attachable = str | PathLike[str] | bytes
Expected = str | PathLike[str] | Mapping[str, str]


class _Launch(TypedDict, total=False):
    request_id: str | None
    session_id: str | None
    user_id: str | None
    tenant_id: str | None
    metadata: Mapping[str, Any] | None
    model: str | None
    force_panel: bool
    sources: Source | Sequence[Source] | None
    expected_files: Expected | Sequence[Expected] | None
    context: Any
    kind: Literal["general", "code"]
    task_type: str | None
    max_cost_usd: float | None
    max_total_tokens: int | None
    attachments: Attachable | Sequence[Attachable] | None


class LaunchOptions(_Launch, total=False):
    workspace: str | PathLike[str] | None


class RemoteLaunchOptions(_Launch, total=False):
    # True is the user's own on the server. A path is refused.
    workspace: bool | str | PathLike[str] | None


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
    text_column: str | None
    attachments: Attachable | Sequence[Attachable] | None
    attach_column: str | None
    model: str | None
    max_cost_usd: float | None
    max_total_tokens: float | None
    concurrency: int
    calibration: Calibration | Source | None
    stop_when_sure: bool | None
    on_change: Literal["keep", "rerun"] | None
    fresh: bool
    assume: bool
    retry_failed: bool
    retry_absent: bool
    patience_seconds: float
    deferred: bool
    limit: int | None
    dry_run: bool
    on_progress: Callable[[BatchSummary], None] | None


def known(given: Mapping[str, Any], keywords: type) -> dict[str, Any]:
    for name in given.keys() - keywords.__annotations__.keys():
        raise InvalidInputError(f"There is no option '{name}'. {nearest(name, keywords.__annotations__)}")
    return dict(given)
