"""A sheet on this machine, worked through by the server, and the file that its results go to."""

import asyncio
import json
import logging
import math
import secrets
import zipfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from io import BytesIO
from itertools import count
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import RootModel

from roundtable.client import wire
from roundtable.client.api import Api
from roundtable.client.problems import not_remote, parsed
from roundtable.client.uploads import upload, upload_attachment, upload_attachments
from roundtable.domain import frames
from roundtable.domain.batches import (
    BAD_BATCH_INPUT,
    ON_CHANGE_ADVICE,
    OUTPUT_SUFFIXES,
    Batch,
    BatchSummary,
    ServedBatch,
    batch_name,
)
from roundtable.domain.calibration import Calibration
from roundtable.domain.errors import ConflictError, InvalidInputError, NotFoundError, disk_code
from roundtable.domain.keywords import BatchOptions, known
from roundtable.domain.named_files import located
from roundtable.domain.source_files import Entry, citable
from roundtable.domain.text import clean_text

_FIRST_POLL_SECONDS = 0.05
_LONGEST_POLL_SECONDS = 1.0

_PROBLEMS_SHOWN = 20


async def run_batch(
    api: Api, file: object, table: object, out: str | PathLike[str] | None, options: BatchOptions
) -> BatchSummary:
    form = known(options, BatchOptions) | {"table": wire.table_name(table)}
    if form.pop("source_column", None) is not None:
        raise not_remote(
            "source_column",
            "Give all rows the same sources, put their text in a text_column, or run the batch on the server.",
        )
    if not callable(on_progress := form.pop("on_progress", None) or (lambda summary: None)):
        raise InvalidInputError("on_progress must be a function.")
    path = None if out is None else await asyncio.to_thread(_check_output, out, file)
    form["name"] = batch_name(form.get("name"), path)
    sheet = await asyncio.to_thread(_sheet, file)
    if form.get("sources") is not None:
        form["sources"] = await upload(api, form["sources"])
    if form.get("attachments") is not None:
        form["attachments"] = await upload_attachments(api, form["attachments"])
    warnings = await _add_row_attachments(api, file, sheet, form) if form.get("attach_column") else []
    batch = await _submit(api, sheet, form)
    if not form.get("dry_run"):
        for warning in batch.summary.warnings if batch.summary.to_do else ():  # The summary would come too late.
            logging.getLogger("roundtable").warning("Batch %s: %s", batch.name, warning)
        batch = await _poll_until_done(api, batch, lambda now: on_progress(_summary(now, path)))
    summary = _summary(batch, path)
    summary.warnings += warnings
    if path and not form.get("dry_run"):
        results = await _results(api, batch, path.suffix.lower()[1:])
        summary.warnings += await asyncio.to_thread(_write_results, path, results)
    return summary


async def rows(api: Api, name: str, format: frames.RowFormat) -> Any:  # noqa: A002
    frames.check_format(format)
    batch = await require(api, name)
    if format == "dicts":
        return [row.root for row in await api.all(RootModel[dict[str, Any]], path_of(batch, "rows"))]
    return frames.from_arrow(frames.from_parquet(await _results(api, batch, "parquet")), format)


async def list_batches(api: Api) -> list[Batch]:
    return [_as_batch(batch) for batch in await api.all(ServedBatch, "batches")]


async def find(api: Api, *names: str) -> ServedBatch | None:
    """Find a batch by the first of these that is a name or an id. Of several with one name, it is the newest."""
    found = await api.all(ServedBatch, "batches")
    return next((one for name in names for one in found if name in (one.name, one.id)), None)


async def require(api: Api, name: str) -> ServedBatch:
    """The batch with this name or id, or the one that wrote this file."""
    if batch := await find(api, name, Path(name).stem):
        return batch
    for batch in await api.all(ServedBatch, "batches", {"is_local": True}):
        if name in (batch.name, batch.id):
            return batch
    raise NotFoundError(f"There is no batch '{name}' on this server.")


async def stop(api: Api, name: str) -> ServedBatch:
    """An operator sees other users' batches too, so a name that several have stops none."""
    batch = await require(api, name)
    alike = [one for one in await api.all(ServedBatch, "batches") if one.name == batch.name]
    if name != batch.id and len(alike) > 1:
        ids = ", ".join(f"{one.id} ({one.user_id}, {one.status})" for one in alike)
        raise InvalidInputError(f"Several batches have the name '{batch.name}'. Give the id of one: {ids}.")
    return await api.post(ServedBatch, path_of(batch, "stop"))


def path_of(batch: ServedBatch, *rest: str) -> str:
    return "/".join(["batches", wire.segment("batch", batch.id), *rest])


async def _results(api: Api, batch: ServedBatch, format: str) -> bytes:  # noqa: A002
    return (await api.send("GET", path_of(batch, "results"), params={"format": format})).content


async def _add_row_attachments(api: Api, file: Any, sheet: tuple[str, bytes], form: dict[str, Any]) -> list[str]:
    """Upload the files that the rows name, which a dry run tells. Returns why any could not be; their rows fail."""
    folder = Path(file).parent if isinstance(file, str | PathLike) else Path()
    text = sheet[1]
    if frames.is_frame(file):
        text = json.dumps(frames.records_of(frames.to_arrow(file), "the data frame"), default=str).encode()
    ids = []
    problems = []
    for name in (await _submit(api, sheet, form | {"dry_run": True})).attachment_names:
        try:
            ids.append(await upload_attachment(api, await asyncio.to_thread(_named_file, name, folder, text)))
        except InvalidInputError as error:
            if error.code not in ("invalid_input", "too_large"):
                raise
            problems.append(error.message)
    form["row_attachments"] = " ".join(ids)
    return problems[:_PROBLEMS_SHOWN]


def _named_file(name: str, folder: Path, sheet_text: bytes) -> Entry:
    """The file of this name. The server's word is not enough to send one from outside the sheet's folder."""
    path = Path(located(name, folder))
    is_plainly_named = name.encode() in sheet_text or json.dumps(name)[1:-1].encode() in sheet_text
    is_allowed = is_plainly_named or path.resolve().is_relative_to(folder.resolve())
    return Entry(citable(name), path, None if is_allowed else "it is not in the sheet's folder; move it there")


async def _submit(api: Api, sheet: tuple[str, bytes], form: dict[str, Any]) -> ServedBatch:
    if isinstance(form.get("calibration"), str | PathLike):
        form["calibration"] = await asyncio.to_thread(Calibration.load, form["calibration"])
    if isinstance(form.get("calibration"), Calibration):
        form["calibration"] = form["calibration"].model_dump_json()
    lifted = {cap: "inf" for cap in ("max_cost_usd", "max_total_tokens") if form.get(cap) == math.inf}
    headers = {"Idempotency-Key": wire.idempotency_key(None)}
    data = wire.body(form | lifted)
    try:
        response = await api.send("POST", "batches", files={"file": sheet}, data=data, headers=headers)
    except ConflictError as error:
        if error.code == "table_changed":  # The server's words suit a browser too, so they name no option.
            raise ConflictError(f"{error.message} {ON_CHANGE_ADVICE}", code=error.code) from None
        raise
    return parsed(ServedBatch, response.content)


async def _poll_until_done(api: Api, batch: ServedBatch, tell: Callable[[ServedBatch], None]) -> ServedBatch:
    delay = _FIRST_POLL_SECONDS
    tell(batch)
    while batch.status == "working":
        await asyncio.sleep(delay := min(1.5 * delay, _LONGEST_POLL_SECONDS))
        tell(batch := await api.get(ServedBatch, path_of(batch)))
    return batch


def _sheet(file: Any) -> tuple[str, bytes]:
    if isinstance(file, str | PathLike):
        try:
            return clean_text(Path(file).name), Path(file).read_bytes()
        except (OSError, ValueError) as error:
            raise InvalidInputError(f"Cannot read {file}: {getattr(error, 'strerror', error)}.") from None
    if frames.is_frame(file):
        return "rows.parquet", frames.to_parquet(frames.to_arrow(file))
    if isinstance(file, Mapping) or not isinstance(file, Iterable):
        raise InvalidInputError(BAD_BATCH_INPUT)
    rows = [dict(row) if isinstance(row, Mapping) else row for row in file]
    return "rows.jsonl", "".join(f"{json.dumps(row, default=str)}\n" for row in rows).encode()


def _summary(batch: ServedBatch, out: Path | None) -> BatchSummary:
    summary = batch.summary.model_copy(update={"out": str(out or "")}, deep=True)
    summary._can_be_left = summary.blocked_reason is not None  # The server goes on without its client.
    return summary


def _as_batch(batch: ServedBatch) -> Batch:
    rows = batch.summary
    runs = {"succeeded": rows.succeeded, "waiting_input": rows.waiting, "failed": rows.failed, "running": rows.running}
    alike = batch.model_dump(include={"name", "spent_usd", "spent_tokens", "max_cost_usd", "max_total_tokens"})
    alike |= rows.model_dump(include={"lost_calls", "lost_cost_usd", "replaced_cost_usd"})
    return Batch(out="", runs={name: n for name, n in runs.items() if n}, updated_at=batch.created_at, **alike)


def _check_output(out: object, source: object) -> Path:
    """Check that the results can be written, before anything is spent."""
    if not isinstance(out, str | PathLike) or (path := Path(out).absolute()).suffix.lower() not in OUTPUT_SUFFIXES:
        endings = ", ".join(OUTPUT_SUFFIXES)
        raise InvalidInputError(f"out must be the path of the file to write, ending in one of {endings}.")
    if path.is_dir() or not path.parent.is_dir():
        raise InvalidInputError(f"Cannot write {path}: it is a folder, or its folder does not exist.")
    if isinstance(source, str | PathLike) and path.resolve() == Path(source).resolve():
        raise InvalidInputError(f"The output {path} is the input. Choose another file for it.")
    return path


def _write_results(path: Path, content: bytes) -> list[str]:
    """Write the results, and return any warnings. An earlier file is kept, since a person may have typed in it."""
    draft = path.with_name(f".roundtable-{secrets.token_hex(8)}.tmp")
    warnings = []
    try:
        draft.write_bytes(content)
        if path.exists() and _compared(path.read_bytes()) != _compared(content):
            names = (path.with_stem(f"{path.stem}.{number}") for number in count(1))
            earlier = path.rename(next(name for name in names if not name.exists()))
            warnings.append(
                f"The earlier output is now {earlier.name}. A server does not read what was typed into it, "
                "unless you give that file as the batch's input."
            )
        draft.replace(path)
    except OSError as error:
        message = f"Cannot write {path}: {error.strerror}. The server has the results, so run the batch again."
        raise InvalidInputError(message, code=disk_code(error)) from None
    finally:
        draft.unlink(missing_ok=True)
    return warnings


def _compared(content: bytes) -> object:
    """What must be equal in equal results. A workbook also holds the time at which it was made."""
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(BytesIO(content)) as book:
        return {part.filename: part.CRC for part in book.infolist() if part.filename != "docProps/core.xml"}
    return content
