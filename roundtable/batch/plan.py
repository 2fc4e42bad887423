"""Working out what a batch has to do, before anything is spent or written."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from roundtable.batch import recorded
from roundtable.batch.cells import DataColumn, data_columns, our_columns
from roundtable.batch.changed_reading import repeated_work, respelled_rows
from roundtable.batch.items import BatchItem, RunSummary
from roundtable.batch.output import OutputFile
from roundtable.batch.request import BatchRequest, UploadedSheet
from roundtable.batch.reruns import Reruns, plan_reruns
from roundtable.batch.row_files import AttachmentsOnDisk, SentAttachments
from roundtable.batch.rows import RowReader, add_attachments, make_items, merged
from roundtable.batch.rules import rules_of
from roundtable.batch.sheets.excel import text_in
from roundtable.batch.sheets.sheet import Row, Sheet
from roundtable.batch.sheets.totals import without_totals
from roundtable.batch.sheets.writing import check_size
from roundtable.batch.surprises import columns_left_empty, sentences_among_paths
from roundtable.domain import inputs
from roundtable.domain.batches import ON_CHANGE_ADVICE
from roundtable.domain.errors import ConflictError, InvalidInputError
from roundtable.domain.flow import Definition
from roundtable.domain.source_files import list_attachments
from roundtable.domain.table import Table, with_keys
from roundtable.domain.text import counted
from roundtable.files.grid import folded
from roundtable.models.providers import DEFAULT_MODEL
from roundtable.runtime import batches
from roundtable.runtime.amounts import Amount
from roundtable.runtime.attachments import AttachedFile, attached_hashes
from roundtable.runtime.batches import Account
from roundtable.runtime.engine import Engine
from roundtable.runtime.programs import definition_of, pin_program
from roundtable.runtime.requests import RunOptions, sources_of
from roundtable.runtime.services import Services
from roundtable.runtime.sources import SourceList
from roundtable.runtime.table.resolve import default_model, named_model


@dataclass(frozen=True, slots=True)
class Plan:
    request: BatchRequest
    name: str
    table: Definition
    model: str
    shared: SourceList
    rules: str
    account: Account
    data: dict[str, DataColumn]
    items: list[BatchItem]
    sheet: Sheet
    output: OutputFile | None
    drives: bool
    # Whether any of its models goes through a batch API.
    defers: bool
    warnings: list[str] = field(default_factory=list)
    # The attachments of all rows.
    attached: Sequence[AttachedFile] = ()
    # Every run of the batch, also those that no row has now.
    run_ids: set[str] = field(default_factory=set)
    reruns: Reruns = field(default_factory=Reruns)
    # The runs with a result whose rows this sheet lacks.
    rowless_answers: list[str] = field(default_factory=list)
    # Warnings of finished rows that are to be paid for again, though nobody has chosen that.
    repeats: list[str] = field(default_factory=list)

    @property
    def counts_scans(self) -> bool:
        return _counts_scans(self.account)

    @property
    def selected(self) -> list[BatchItem]:
        return self.items[: self.request.limit]

    def is_stale(self, item: BatchItem) -> bool:
        return item.run is not None and item.run.mark.rules != self.rules

    @property
    def outdated(self) -> dict[str, BatchItem]:
        """The rows with work under other rules that is not known to be kept, by their runs' ids."""
        on_change = self.request.on_change
        if on_change == "keep" or (on_change is None and self.account.settings.get("kept_under") == self.rules):
            return {}
        return {item.run.id: item for item in self.selected if item.run and self.is_stale(item) and item.run.has_work}

    def sources_of(self, item: BatchItem) -> SourceList | None:
        sources = merged(item.sources, self.shared) if item.sources else self.shared
        return sources if sources.documents or sources.warnings else None

    def attachments_of(self, item: BatchItem) -> list[AttachedFile]:
        return [*self.attached, *item.attachments]

    def change_of_rules(self) -> str | None:
        """What to tell the user beforehand, if rows were paid for under other rules."""
        if not (rows := len(self.outdated)):
            return None
        files = "files" if self.attached else "sources"
        is_served = self.request.owner is not None
        advice = "Choose whether to keep that work or to redo it." if is_served else ON_CHANGE_ADVICE
        choose = "" if self.request.on_change else f" {advice}"
        return (
            f"The table, the model or the shared {files} have changed since the work on {counted(rows, 'row')}. "
            f"{self.reruns.causes}{self.reruns.forecast(fresh=self.request.fresh, names_flags=not is_served)}{choose}"
        )

    def require_decision(self) -> None:
        if self.request.on_change is None and (change := self.change_of_rules()):
            raise ConflictError(change, code="table_changed")


async def make_plan(engine: Engine, request: BatchRequest) -> Plan:
    services = engine.services
    drives = request.drive and engine.drives
    name = request.batch_name
    table = _calibrated(definition_of(services.flows, request.table), request)
    model = default_model(table, inputs.name("model", request.model), request.usual_model)
    account = await batches.account_of(services.store, name) or Account(Amount(), None, None, {})
    account = account.with_caps(request.max_cost_usd, request.max_total_tokens)
    sheet = _without_our_columns(await asyncio.to_thread(request.read), account)
    warnings: list[str] = []
    if request.in_path or isinstance(request.file, UploadedSheet):
        sheet, warnings = without_totals(sheet)
    reader_for = partial(request.reading.reader, source=sheet)
    reader = reader_for(sheet)
    data = data_columns(table, sheet.columns)
    warnings += [*sentences_among_paths(sheet, reader), *columns_left_empty(sheet, data)]
    program = pin_program(services, table, model, RunOptions())  # Bad prompts are refused before any source is read.
    defers = await program.prepare_batch(
        drives=drives, has_cap=account.max_cost_usd is not None, defers=request.deferred
    )
    check_size(request.output_name, len(sheet.rows), len(sheet.columns) + len(our_columns(data)))
    output = earlier = None
    if request.out_path:
        output = OutputFile(request.out_path, sheet, data, account.settings.get("data_columns", ()), reader_for)
        if earlier := await asyncio.to_thread(output.read):
            await _check_runs_are_here(services, name, earlier, output.path)

    shared = request.shared or await services.sources.read(sources_of(request.sources), table.web)
    items = await make_items(sheet, reader, services.sources, table.web)
    attached = await _read_attachments(services, request, table, reader, items)
    # A model that follows from the seats is in the table's hash already, and released batches were hashed without it.
    rules = rules_of(
        table,
        named_model(table, request.model and model) or DEFAULT_MODEL,
        shared.files(with_scans=_counts_scans(account)) | attached_hashes(attached),
    )
    if request.decided_under not in (None, rules):  # Nobody has chosen what to do about this change.
        request = replace(request, on_change=None, fresh=False)
    plan = Plan(
        request,
        name,
        table,
        model,
        shared,
        rules,
        account,
        data,
        items,
        sheet,
        output,
        drives,
        defers,
        warnings,
        attached,
    )
    if output:
        output.inputs_before = await recorded.input_rows(services, name)
    await _find_runs(services, plan)
    if not any(item.sources or item.run_ids for item in items):
        shared.require_readable()
    if output and earlier:
        await asyncio.to_thread(output.read_edits, earlier, items, before_work=True)
    elif output and (former := account.settings.get("out")):
        await asyncio.to_thread(output.take_over, Path(former), items)
    return await _with_reruns(services, plan)


async def _read_attachments(
    services: Services, request: BatchRequest, table: Definition, reader: RowReader, items: list[BatchItem]
) -> list[AttachedFile]:
    """Give the rows their own attachments, and return those for all rows."""
    stored = services.attachments
    entries = await asyncio.to_thread(list_attachments, request.attachments)
    shared = [*request.attached, *await stored.read(entries, table.web)]
    await stored.check_count(shared)
    if isinstance(request.file, UploadedSheet):
        await add_attachments(items, reader, SentAttachments(request.row_attachments))
    else:
        await add_attachments(items, reader, AttachmentsOnDisk(stored, reader.folder, table.web))
    return shared


async def _with_reruns(services: Services, plan: Plan) -> Plan:
    files = {}
    for run_id, item in plan.outdated.items():
        sources = plan.sources_of(item)
        files[run_id] = (sources.digest if sources else None, [*map(list, plan.attachments_of(item))])
    if not files:
        return plan
    return replace(plan, reruns=await plan_reruns(services, plan.name, plan.table, plan.model, files))


def _counts_scans(account: Account) -> bool:
    """Whether scans and pictures enter the batch's hashes. One that began before OCR could read them left them out."""
    has_begun = "task_column" in account.settings
    return bool(account.settings.get("counts_scans", not has_begun))


def _calibrated(table: Definition, request: BatchRequest) -> Definition:
    if isinstance(table, Table):
        return with_keys(table, calibration=request.calibration, stop_when_sure=request.stop_when_sure)
    if request.calibration or request.stop_when_sure:
        raise InvalidInputError("A flow has no votes of its own. Set calibration and stop_when_sure in its tables.")
    return table


def _without_our_columns(sheet: Sheet, account: Account) -> Sheet:
    """Drop the results of an earlier output that serves as the input, so that they cannot pass for new ones."""
    data = account.settings.get("data_columns", ()) if sheet.column("rt_run_id") else ()
    ours = {folded(column) for column in our_columns(data)}
    columns = [column for column in sheet.columns if folded(column) not in ours]
    if columns == sheet.columns:
        return sheet
    rows = [Row(row.number, {column: row.cells[column] for column in columns}) for row in sheet.rows]
    typed = None if sheet.typed is None else sheet.typed.drop_columns(list({*sheet.columns} - {*columns}))
    return replace(sheet, columns=columns, rows=rows, typed=typed)


async def _check_runs_are_here(services: Services, name: str, earlier: Sheet, path: Path) -> None:
    ids = list(dict.fromkeys(filter(None, map(text_in(earlier, "rt_run_id"), earlier.rows))))
    homes = await services.store.runs.batches_of(ids)
    if lacking := [run_id for run_id in ids if run_id not in homes]:
        raise ConflictError(
            f"{path} holds {counted(len(lacking), 'run')} that this database lacks, such as {lacking[0][:40]}. "
            "Going on would pay again. Use the database that made it, or choose another output to start afresh.",
            code="unknown_runs",
        )
    if others := Counter(home for home in homes.values() if home and home != name):
        other = others.most_common(1)[0][0]
        raise ConflictError(
            f"{path} holds runs of the batch '{other}', not of '{name}'. To go on with that batch, give its name. "
            "To start afresh, choose another output.",
            code="unknown_runs",
        )


async def _find_runs(services: Services, plan: Plan) -> None:
    """Give each row its newest run, and before all others one made under today's rules."""
    by_identity = {item.identity: item for item in plan.items}
    rowless = 0
    answered = set[str]()
    async for mark, run in batches.runs_of(services.store, plan.name):
        plan.run_ids.add(run.id)
        if plan.output:
            plan.output.expect(run)
        if not (item := by_identity.get(mark.identity)):
            rowless += run.status == "waiting_input"
            if run.result:
                plan.rowless_answers.append(run.id)
                answered.add(mark.identity)
            continue
        item.add_earlier(run)
        # A row whose file has gone keeps its run, which has the text.
        fits = item.error is not None or mark.content == item.content(with_scans=plan.counts_scans)
        if fits and (item.run is None or (plan.is_stale(item) and mark.rules == plan.rules)):
            item.run = RunSummary.of(run, mark, plan.data)
    for item in plan.items:
        if item.run:
            item.source_error = item.error
            item.error = None
    if rowless:
        plan.warnings.append(f"No row needs {counted(rowless, 'run')} that this batch left waiting in the inbox.")
    await _note_repeats(services, plan, answered)


async def _note_repeats(services: Services, plan: Plan, answered: set[str]) -> None:
    """`answered` has the identities of the answers that no row has today."""
    if changed := sum(bool(item.run_ids) and not item.run for item in plan.selected):
        plan.repeats.append(f"The own files of {counted(changed, 'row')} have changed, which makes new work.")
    new = [item for item in plan.selected if not (item.run_ids or item.error)]
    if not (new and answered):
        return
    reading = plan.request.reading
    if reread := list(repeated_work(plan.sheet, new, answered, plan.account.settings, reading)):
        plan.repeats.extend(reread)
        return
    before = plan.output.inputs_before if plan.output else await recorded.input_rows(services, plan.name)
    gone = [row for identity, row in before.items() if identity in answered]
    kept = sum(item.status == "succeeded" for item in plan.items)
    plan.repeats.extend(respelled_rows(plan.sheet, new, gone, kept, reading))
