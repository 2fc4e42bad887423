"""Files that go into a run, and those that come out of it."""

import asyncio
from pathlib import PurePosixPath
from typing import Annotated

from fastapi import Form, Response, UploadFile

from roundtable.domain.offers import Upload
from roundtable.report.rendering import Format
from roundtable.report.runs import run_report
from roundtable.runtime.service import outputs, uploads
from roundtable.server import downloads
from roundtable.server.routing import ServiceDep, Who, api_router

router = api_router("files")

_Problem = Annotated[str | None, Form(description="Why the sender could not read the file. Runs then warn of it.")]


@router.post("/sources", status_code=201)
async def upload_source(file: UploadFile, who: Who, service: ServiceDep, problem: _Problem = None) -> Upload:
    """Store a file's text, for the caller's launches to name in `sources`."""
    quota = service.limits.stored_bytes_per_user
    return await uploads.upload(service.services, who, file.filename or "", await file.read(), problem, quota)


@router.post("/attachments", status_code=201)
async def upload_attachment(file: UploadFile, who: Who, service: ServiceDep) -> Upload:
    """Store an image or a PDF, for the caller's launches to name in `attachments`."""
    quota = service.limits.stored_bytes_per_user
    return await uploads.upload_attachment(service.services, who, file.filename or "", await file.read(), quota)


@router.get("/runs/{run_id}/artifacts/{path:path}", response_class=Response, responses=downloads.A_FILE)
async def get_artifact(run_id: str, path: str, who: Who, service: ServiceDep) -> Response:
    """One of `result.artifacts`, by its `path`."""
    file = await outputs.open_artifact(service.services, who, run_id, path)
    return downloads.attachment(file, PurePosixPath(path).name)


@router.get("/runs/{run_id}/report", response_class=Response, responses=downloads.A_REPORT)
async def get_report(run_id: str, who: Who, service: ServiceDep, format: Format = "html") -> Response:  # noqa: A002
    run, events, quotes, given = await outputs.for_report(service.engine, who, run_id)
    text = await asyncio.to_thread(run_report, run, events, format, quotes, given)
    return downloads.report(text, format, f"run-{run.id}")
