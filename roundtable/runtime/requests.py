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
from roundtable.domain.flow import Definition, Flow
from roundtable.domain.keywords import Attachable, Expected, Source
from roundtable.domain.runs import ExpectedFile
from roundtable.domain.table import Table
from roundtable.domain.text import clean_text, fingerprint
from roundtable.runtime.attachments import AttachedFile
from roundtable.runtime.sources import SourceList
from roundtable.tools.registry import RunFeatures
from roundtable.tools.workspace.outputs import check_expected_path

TableSource = Table | str | PathLike[str] | None
# A table as above, a flow, or a flow's name.
Launchable = TableSource | Flow


@dataclass(frozen=True, slots=True)
class RowMark:
    """Which row of its batch a run is for: hashes of the row's task, of its own sources, and of the rules."""

    identity: str
    content: str
    rules: str


class Fork(BaseModel):
    """Where a fork starts: in the journal of `run`, before the event with the number `before`."""

    run: str
    before: int
    attempts: dict[str, int]
    # The places of a flow's calls that were at work then, and are kept too.
    beside: list[str] = []
    # The run whose journal that is instead, if the point is a question that `run` inherited from it.
    asked_in: str | None = None


class Rerun(BaseModel):
    """The run that a row had before. These agents' calls are taken from it wherever their requests are the same.

    A flow's has no agents, since each of its calls decides for itself.
    """

    run: str
    agents: list[str]


@dataclass(frozen=True, slots=True)
class LaunchRequest:
    """A launch as the caller gave it."""

    table: Launchable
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
    attachments: Attachable | Sequence[Attachable] | None = None
    # Attachments that are in the store already, in place of those.
    attached: Sequence[AttachedFile] | None = None
    # A server's model for tables that name none.
    usual_model: str | None = None
    # A server's callers approve their own calls, so only a table may give them `run_command`.
    listed_commands_only: bool = False
    # The batch runner's. It, and a server, have read the sources already.
    batch: str | None = None
    row: RowMark | None = None
    rerun: Rerun | None = None
    never_asks: bool = False
    date: str | None = None
    source_list: SourceList | None = None
    # What a server's sources count as, for the request id.
    sources_key: str | None = None
    own_documents: Sequence[str] = ()
    # The sources are what the task is about, as in "Review this", so no search by its words would find them.
    whole_sources: bool = False
    # What was said before, for a caller that keeps the conversation itself, in the form of a stored `History`.
    history: Any = None


@dataclass(frozen=True, slots=True)
class ForkRequest:
    round_number: int | None = None
    pause_id: str | None = None
    answer: str | None = None
    table: Launchable = None
    model: str | None = None
    request_id: str | None = None
    key: str | None = None
    note: str | None = None


class RunOptions(BaseModel):
    """The part of a launch that only some runs have. Only what differs from the defaults is stored."""

    force_panel: bool = False
    joins_session: bool = False
    # The model that a caller chose, for this run or for an earlier one of its session.
    model: str | None = None
    sources: str | None = None
    # The digests that a batch's row does not share with the others. They get a search index of their own.
    own_documents: list[str] = []
    whole_sources: bool = False
    attachments: list[AttachedFile] = []
    workspace: str | None = None
    expected_files: list[ExpectedFile] = []
    context: Any = None
    kind: str = "general"
    listed_commands_only: bool = False
    task_type: str | None = None
    max_cost_usd: float | None = None
    max_total_tokens: int | None = None
    row: RowMark | None = None
    # The day that prompts give. It is stored, so that a later resume, fork or replay asks the same.
    date: str | None = None
    rerun: Rerun | None = None
    never_asks: bool = False
    fork: Fork | None = None
    history_of: str | None = None
    history: Any = None
    # As in the snapshot, for views, which load none.
    flow_version: int | None = None

    @property
    def has_material(self) -> bool:
        return bool(self.sources or self.attachments or self.workspace)

    @property
    def features(self) -> RunFeatures:
        return RunFeatures(
            sources=bool(self.sources),
            workspace=bool(self.workspace),
            expects_files=bool(self.expected_files),
            code=self.kind == "code",
            listed_commands_only=self.listed_commands_only,
        )


def table_of(source: TableSource) -> Table:
    if not isinstance(source, Table | str | PathLike | None):
        raise InvalidInputError("The table must be a Table, a file's path or a built-in table's name.")
    return source if isinstance(source, Table) else Table.load("default" if source is None else source)


def options_of(request: LaunchRequest, earlier: RunOptions | None) -> RunOptions:
    """The checked options, but for new sources, which are slow to read.

    A follow-up keeps the `earlier` model, sources, attachments and workspace.
    """
    if request.kind not in ("general", "code"):
        raise InvalidInputError("The kind must be 'general' or 'code'.")
    options = RunOptions(
        force_panel=bool(request.force_panel),
        joins_session=request.session_id is not None,
        model=inputs.name("model", request.model) or (earlier.model if earlier else None),
        sources=earlier.sources if earlier and request.sources is None else None,
        attachments=earlier.attachments if earlier else [],
        own_documents=list(request.own_documents),
        whole_sources=request.whole_sources or bool(earlier and earlier.whole_sources),
        workspace=(earlier.workspace if earlier else None) if request.workspace is None else _folder(request.workspace),
        expected_files=[_expected_file(item) for item in inputs.one_or_many("expected_files", request.expected_files)],
        context=inputs.json_data("context", request.context, limits.METADATA_CHARS),
        kind=request.kind,
        listed_commands_only=request.listed_commands_only and request.kind == "code",
        task_type=inputs.name("task_type", request.task_type),
        max_cost_usd=inputs.cap("max_cost_usd", request.max_cost_usd, highest=limits.NO_CAP),
        max_total_tokens=request.max_total_tokens
        if request.max_total_tokens is None
        else inputs.whole_number("max_total_tokens", request.max_total_tokens, 1, limits.NO_CAP),
        row=request.row,
        history=inputs.json_data("history", request.history, limits.TASK_CHARS) if request.history else None,
        rerun=request.rerun,
        never_asks=request.never_asks,
    )
    if not options.workspace and (options.expected_files or options.kind == "code"):
        raise InvalidInputError("A code task, or one with expected files, needs a workspace.")
    return options


def sources_of(given: Source | Sequence[Source] | None) -> list[str]:
    sources = inputs.one_or_many("sources", given)
    if not all(isinstance(source, str | PathLike) and fspath(source) for source in sources):
        raise InvalidInputError("Each source must be a path or a URL.")
    return [fspath(source) for source in sources]


def content_hash(
    request: LaunchRequest, table: Definition, task: str, session_id: str | None, options: RunOptions
) -> str:
    """What a request id stands for. Addresses, metadata and context may differ between tries, so are left out."""
    if request.row:
        return request.row.rules
    asked = options.model_dump(
        exclude_defaults=True, include={"force_panel", "expected_files", "kind", "task_type", "history"}
    )
    if request.attached or request.attachments:
        asked["attachments"] = options.attachments
    workspace = request.workspace and options.workspace
    return fingerprint(
        [
            task,
            None if request.table is None and session_id else _identity(table),
            request.model,
            session_id,
            asked,
            request.sources_key or sources_of(request.sources),
            workspace,
        ]
    )


def _identity(table: Definition) -> Any:
    # A launch that is repeated after a new version was deployed is still the same launch.
    if isinstance(table, Flow):
        return {"flow": table.name}
    # A built-in table may be reworded by a later release, and is still the table that was asked for.
    if table.name in built_in_tables() and table == _built_in(table.name):
        return table.name
    return table.model_dump(mode="json", exclude_defaults=True, exclude={"models", "mcp", "web", "prompts_dir"})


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
