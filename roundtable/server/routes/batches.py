"""Sheets of tasks."""

import asyncio
from functools import partial
from io import BytesIO
from typing import Annotated, Any, Literal

from fastapi import File, Query, Response, UploadFile
from pydantic import BaseModel, Field, StrictBool, StrictFloat, StrictInt

from roundtable.batch.calibrating import CalibrationRequest
from roundtable.batch.outline import outline
from roundtable.batch.served import local
from roundtable.batch.served.stored import OutputFormat
from roundtable.domain.batches import ServedBatch
from roundtable.domain.calibration import ACCURACY, RISK, Calibration
from roundtable.domain.fields import Text
from roundtable.domain.limits import PATIENCE_SECONDS
from roundtable.domain.listing import RowListing, RowQuery, SheetOutline
from roundtable.domain.text import clean_text
from roundtable.report.batches import batch_report
from roundtable.report.pairs import pair_report
from roundtable.report.rendering import Format
from roundtable.server import downloads
from roundtable.server.routing import IdempotencyKey, Limit, Page, ServiceDep, Who, api_router, page_of

router = api_router("batches")

_CAPS = {"max_cost_usd", "max_total_tokens"}


class SheetForm(BaseModel, extra="forbid"):
    file: UploadFile
    name: Text | None = Field(None, description="A sheet that is sent again under its name pays only for new rows.")
    table: Text | None = None
    model: Text | None = None
    sheet: Text | None = Field(None, description="The worksheet of an xlsx file.")
    task_column: Text | None = None
    task_template: Text | None = None
    text_column: Text | None = Field(None, description="A column whose text is itself the row's source.")
    sources: list[Text] = Field([], description="Ids from POST /v1/sources, for every row.")
    attachments: list[Text] = Field([], description="Ids from POST /v1/attachments, for every row.")
    attach_column: Text | None = Field(None, description="A column in which each row names its own attachments.")
    row_attachments: str = Field("", description="The ids of the files that it names, with spaces between them.")
    max_cost_usd: float | None = Field(None, description="A cap that is left out stays as it is, and inf lifts it.")
    max_total_tokens: int | Literal["inf"] | None = None
    concurrency: int = Field(8, ge=1, le=256)
    limit: int | None = Field(None, description="Only so many rows from the top.")
    on_change: Literal["keep", "rerun"] | None = None
    fresh: bool = Field(False, description="In a rerun, pay again even for the calls that are unchanged.")
    assume: bool = Field(False, description="Never ask a question, and go on with an assumption.")
    retry_failed: bool = False
    retry_absent: bool = False
    patience_seconds: float = Field(PATIENCE_SECONDS, description="How long to wait for a model that is down.")
    deferred: bool = Field(False, description="Send the calls through the providers' batch APIs, at half the price.")
    calibration: Text | None = Field(None, description="The JSON from POST /v1/batches/{id}/calibrate.")
    stop_when_sure: bool | None = None
    same_name: Literal["ask", "replace"] | None = Field(
        None,
        description="With either, the file's name serves as `name`. "
        "`ask` refuses a sheet that would drop the batch's answers, with `results_dropped`.",
    )
    dry_run: bool = Field(False, description="Check it and count its rows, but store nothing.")


class OutlineForm(BaseModel, extra="forbid"):
    file: UploadFile
    sheet: Text | None = None
    task_column: Text | None = None
    task_template: Text | None = None


class Resumption(BaseModel, extra="forbid"):
    """A cap that is left out stays as it is, and null lifts it."""

    max_cost_usd: StrictFloat | None = None
    max_total_tokens: StrictInt | None = None
    retry_failed: StrictBool = False
    retry_absent: StrictBool = False
    only_retries: StrictBool = Field(default=False, description="Start no row but those that are retried.")


class CalibrationWanted(BaseModel, extra="forbid"):
    expected_column: Text | None = Field(None, description="Without it, the batch's reviews are the labels.")
    accuracy: StrictFloat = ACCURACY
    risk: StrictFloat = RISK
    recall: dict[Text, StrictFloat] | None = Field(None, description="For a label, the recall to guarantee.")


class AppliedCalibration(BaseModel, extra="forbid"):
    calibration: Calibration
    stop_when_sure: StrictBool | None = None
    on_change: Literal["keep", "rerun"] | None = Field(None, description="What to do with the finished rows.")
    all_rows: StrictBool = Field(False, description="Lift the batch's `limit`.")


@router.post("/batches", status_code=202)
async def start_batch(
    form: Annotated[SheetForm, File()], who: Who, key: IdempotencyKey, service: ServiceDep
) -> ServedBatch:
    """Send a sheet. Sending it again starts nothing twice, unless it asks for a retry under a new key."""
    asked = form.model_dump(exclude={"file", "dry_run", *_CAPS})
    caps = {name: None if cap == "inf" else cap for name, cap in form if name in _CAPS and cap is not None}
    content = await form.file.read()
    return await service.batches.submit(
        who, form.file.filename or "", content, asked, caps, dry_run=form.dry_run, key=key
    )


@router.post("/batches/outline")
async def outline_sheet(form: Annotated[OutlineForm, File()], who: Who) -> SheetOutline:
    """A sheet's worksheets and columns, and its first tasks. It stores nothing."""
    content = await form.file.read()
    choices = {"worksheet": form.sheet, "column": form.task_column, "template": form.task_template}
    return await asyncio.to_thread(outline, content, clean_text(form.file.filename or ""), **choices)


@router.get("/batches")
async def list_batches(
    who: Who, service: ServiceDep, after: str | None = None, limit: Limit = 100, is_local: bool = False
) -> Page[ServedBatch]:
    """Those that were sent to a server, newest first. With `is_local`, those of the command line and Python."""
    newest = partial(local.newest, service.services) if is_local else service.batches.newest
    return page_of(await newest(who, after, limit + 1), limit, lambda batch: batch.id)


@router.get("/batches/{batch_id}")
async def get_batch(batch_id: str, who: Who, service: ServiceDep) -> ServedBatch:
    return await service.batches.get(who, batch_id)


@router.post("/batches/{batch_id}/resume", status_code=202)
async def resume_batch(batch_id: str, who: Who, service: ServiceDep, body: Resumption | None = None) -> ServedBatch:
    """Go on with the rows that are left, perhaps under a higher cap. A `limit` whose rows have all run is lifted."""
    body = body or Resumption()
    caps = body.model_dump(include=_CAPS, exclude_unset=True)
    return await service.batches.resume(who, batch_id, caps, body.model_dump(exclude=_CAPS))


@router.post("/batches/{batch_id}/calibrate")
async def calibrate_batch(
    batch_id: str, who: Who, service: ServiceDep, body: CalibrationWanted | None = None
) -> Calibration:
    """Fit a calibration on the batch's labels. It calls no model and stores nothing, so try any number of targets."""
    request = CalibrationRequest(**(body.model_dump() if body else {}))
    return await service.batches.calibrate(who, batch_id, request)


@router.post("/batches/{batch_id}/calibration", status_code=202)
async def apply_calibration(batch_id: str, body: AppliedCalibration, who: Who, service: ServiceDep) -> ServedBatch:
    """Go on with the batch under this calibration."""
    changes = {name: value for name, value in body if name != "all_rows"} | ({"limit": None} if body.all_rows else {})
    return await service.batches.apply_calibration(who, batch_id, changes)


@router.post("/batches/{batch_id}/stop")
async def stop_batch(batch_id: str, who: Who, service: ServiceDep) -> ServedBatch:
    """Start no more rows. Those that have started go on."""
    return await service.batches.stop(who, batch_id)


@router.get("/batches/{batch_id}/results", response_class=Response, responses=downloads.A_FILE)
async def get_batch_results(
    batch_id: str,
    who: Who,
    service: ServiceDep,
    format: OutputFormat | None = None,  # noqa: A002
) -> Response:
    """The sheet with the `rt_` columns, as its rows stand now. By default in the format that it came in."""
    name, content = await service.batches.results(who, batch_id, format)
    return downloads.attachment(BytesIO(content), name)


@router.get("/batches/{batch_id}/rows")
async def get_batch_rows(batch_id: str, who: Who, service: ServiceDep) -> Page[dict[str, Any]]:
    """The same rows as JSON, all on one page."""
    return Page(items=await service.batches.records(who, batch_id), next=None)


@router.get("/batches/{batch_id}/listing")
async def list_batch_rows(
    batch_id: str, query: Annotated[RowQuery, Query()], who: Who, service: ServiceDep
) -> RowListing:
    """A page of the rows as text, sorted and filtered, for a frontend's table."""
    return await service.batches.lister.page(await service.batches.name_of(who, batch_id), query)


@router.get("/batches/{batch_id}/report", response_class=Response, responses=downloads.A_REPORT)
async def get_batch_report(
    batch_id: str,
    who: Who,
    service: ServiceDep,
    format: Format = "html",  # noqa: A002
    expected_column: str | None = None,
    against: str | None = None,
) -> Response:
    """With `against`, another batch's id, it compares the two on the rows that they share."""
    batch = await service.batches.rows(who, batch_id, expected_column, in_pair=against is not None)
    if against is not None:
        other = await service.batches.rows(who, against, expected_column, in_pair=True)
        text = await asyncio.to_thread(pair_report, batch, other, format, expected_column)
        return downloads.report(text, format, f"{batch.name}-against-{other.name}")
    return downloads.report(await asyncio.to_thread(batch_report, batch, format), format, batch.name)
