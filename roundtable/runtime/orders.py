"""What a caller asks for, checked and turned into what is stored with the run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from os import PathLike, fspath
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from roundtable.domain import inputs, limits
from roundtable.domain.bundled import built_in_tables
from roundtable.domain.errors import InvalidInputError
from roundtable.domain.keywords import Expected, Source
from roundtable.domain.runs import ExpectedFile
from roundtable.domain.table import Table
from roundtable.domain.text import clean_text, fingerprint
from roundtable.runtime.questions import NO_CAP
from roundtable.tools.toolbox import Needs
from roundtable.tools.workspace.outputs import check_expected_path

TableSource = Table | str | PathLike[str] | None


class RowMark(BaseModel):
    """Which row of its batch a run is for: hashes of the row's task, of its own sources, and of the rules."""

    identity: str
    content: str
    rules: str


class Fork(BaseModel):
    run: str
    before: int
    attempts: dict[str, int]


@dataclass(frozen=True, slots=True)
class Order:
    """A launch as the caller gave it."""

    table: TableSource
    task: str
    request_id: str | None = None
    session_id: str | None = None
    user_id: str | None = None
    tenant_id: str | None = None
    metadata: Mapping[str, Any] | None = None
    model: str | None = None
    force_panel: bool = False
    sources: Source | Sequence[Source] | None = None
    workspace: str | PathLike[str] | None = None
    expected_files: Expected | Sequence[Expected] | None = None
    context: Any = None
    kind: Literal["general", "code"] = "general"
    task_type: str | None = None
    max_cost_usd: float | None = None
    max_total_tokens: int | None = None
    # A server's model for tables that name none.
    usual_model: str | None = None
    # A server's callers approve their own calls, so only a table may give them `run_command`.
    listed_commands_only: bool = False
    # The batch runner's. It, and a server, have read the sources already.
    batch: str | None = None
    row: RowMark | None = None
    source_list: str | None = None


class Options(BaseModel):
    """The part of a launch that only some runs have. Only what differs from the defaults is stored."""

    force_panel: bool = False
    joins_session: bool = False
    # The model that a caller chose, for this run or for an earlier one of its session.
    model: str | None = None
    sources: str | None = None
    workspace: str | None = None
    expected_files: list[ExpectedFile] = []
    context: Any = None
    kind: str = "general"
    listed_commands_only: bool = False
    task_type: str | None = None
    max_cost_usd: float | None = None
    max_total_tokens: int | None = None
    row: RowMark | None = None
    fork: Fork | None = None
    history_of: str | None = None
    history: Any = None

    def caps(self, table: Table) -> dict[str, float | None]:
        return {name: getattr(self, name) or getattr(table, name) for name in ("max_cost_usd", "max_total_tokens")}

    @property
    def needs(self) -> Needs:
        brought = bool(self.sources), bool(self.workspace), bool(self.expected_files)
        return Needs(*brought, self.kind == "code", self.listed_commands_only)


def table_of(source: TableSource) -> Table:
    if not isinstance(source, Table | str | PathLike | None):
        raise InvalidInputError("The table must be a Table, a file's path or a built-in table's name.")
    return source if isinstance(source, Table) else Table.load("default" if source is None else source)


def options_of(order: Order, earlier: Options | None) -> Options:
    """All but new sources, which are slow to read. A follow-up keeps the `earlier` model, sources and workspace."""
    if order.kind not in ("general", "code"):
        raise InvalidInputError("The kind must be 'general' or 'code'.")
    options = Options(
        force_panel=bool(order.force_panel),
        joins_session=order.session_id is not None,
        model=inputs.name("model", order.model) or (earlier.model if earlier else None),
        sources=order.source_list or (earlier.sources if earlier and order.sources is None else None),
        workspace=(earlier.workspace if earlier else None) if order.workspace is None else _folder(order.workspace),
        expected_files=[_expected_file(item) for item in inputs.one_or_many("expected_files", order.expected_files)],
        context=inputs.json_data("context", order.context, limits.METADATA_CHARS),
        kind=order.kind,
        listed_commands_only=order.listed_commands_only and order.kind == "code",
        task_type=inputs.name("task_type", order.task_type),
        max_cost_usd=inputs.cap("max_cost_usd", order.max_cost_usd, highest=NO_CAP),
        max_total_tokens=order.max_total_tokens
        if order.max_total_tokens is None
        else inputs.whole_number("max_total_tokens", order.max_total_tokens, 1, NO_CAP),
        row=order.row,
    )
    if not options.workspace and (options.expected_files or options.kind == "code"):
        raise InvalidInputError("A code task, or one with expected files, needs a workspace.")
    return options


def sources_of(order: Order) -> list[str]:
    sources = inputs.one_or_many("sources", order.sources)
    if not all(isinstance(source, str | PathLike) and fspath(source) for source in sources):
        raise InvalidInputError("Each source must be a path or a URL.")
    return [fspath(source) for source in sources]


def content_hash(order: Order, table: Table, task: str, session_id: str | None, options: Options) -> str:
    """Addresses, metadata and context may differ between two tries of one request, so they do not count."""
    if order.row:
        return order.row.rules
    rules: Any = table.model_dump(mode="json", exclude_defaults=True, exclude={"models", "mcp", "web", "prompts_dir"})
    # A built-in table may be reworded by a later release, and is still the table that was asked for.
    if table.name in built_in_tables() and table == _built_in(table.name):
        rules = table.name
    asked = options.model_dump(exclude_defaults=True, include={"force_panel", "expected_files", "kind", "task_type"})
    workspace = order.workspace and options.workspace
    return fingerprint(
        [
            task,
            None if order.table is None and session_id else rules,
            order.model,
            session_id,
            asked,
            order.source_list or sources_of(order),
            workspace,
        ]
    )


@cache
def _built_in(name: str) -> Table:
    return Table.load(built_in_tables()[name])


def _folder(given: str | PathLike[str]) -> str:
    if not isinstance(given, str | PathLike) or not fspath(given).strip():
        raise InvalidInputError("The workspace must be a folder's path.")
    try:
        folder = Path(given).expanduser().resolve()
        if clean_text(str(folder)) != str(folder):
            raise ValueError("its name is not valid UTF-8")
        folder.mkdir(exist_ok=True)
    except (OSError, ValueError, RuntimeError) as error:
        cause = "it is a file" if isinstance(error, FileExistsError) else getattr(error, "strerror", error)
        raise InvalidInputError(f"Cannot use {clean_text(fspath(given))} as the workspace: {cause}.") from None
    return str(folder)


def _expected_file(item: Any) -> ExpectedFile:
    fields = {"path": fspath(item)} if isinstance(item, str | PathLike) else item
    try:
        expected = ExpectedFile.model_validate(inputs.json_data("expected file", fields, limits.METADATA_CHARS))
    except ValidationError:
        raise InvalidInputError('Each expected file must be a path, or {"path": ..., "contains": ...}.') from None
    check_expected_path(expected.path)
    return expected
