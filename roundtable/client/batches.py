"""A sheet on this machine, worked through by the server."""

import asyncio
import json
import math
from collections.abc import Callable, Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from roundtable.client import wire
from roundtable.client.link import Link
from roundtable.client.problems import not_remote, parsed
from roundtable.client.results import check_output, keep_results
from roundtable.client.uploading import upload
from roundtable.domain import inputs
from roundtable.domain.batches import Batch, BatchSummary, ServedBatch
from roundtable.domain.errors import InvalidInputError
from roundtable.domain.keywords import BatchOptions, known
from roundtable.domain.text import clean_text

_FIRST_POLL_SECONDS, _LONGEST_POLL_SECONDS = 0.05, 1.0


async def run_batch(
    link: Link, file: object, table: object, out: str | PathLike[str], options: BatchOptions
) -> BatchSummary:
    form = known(options, BatchOptions) | {"table": wire.table_name(table)}
    if form.pop("source_column", None) is not None:
        raise not_remote("source_column", "Give all rows the same sources, or run the batch on the server.")
    if not callable(on_progress := form.pop("on_progress", None) or (lambda summary: None)):
        raise InvalidInputError("on_progress must be a function.")
    path = await asyncio.to_thread(check_output, out, file)
    form["name"] = path.stem if form.get("name") is None else inputs.text("name", form["name"])
    batch = await _send_in(link, await asyncio.to_thread(_sheet, file), form)
    if form.get("dry_run"):
        return _summary(batch, path)
    batch = await _worked_through(link, batch, lambda now: on_progress(_summary(now, path)))
    results = await link.send("GET", path_of(batch, "results"), params={"format": path.suffix.lower()[1:]})
    summary = _summary(batch, path)
    summary.warnings += await asyncio.to_thread(keep_results, path, results.content)
    return summary


async def list_batches(link: Link) -> list[Batch]:
    return [_as_batch(batch) for batch in await link.all(ServedBatch, "batches")]


async def find(link: Link, *names: str) -> ServedBatch | None:
    """By the first of these that is a name or an id. Of several users' batches with one name, it is the newest."""
    found = await link.all(ServedBatch, "batches")
    return next((one for name in names for one in found if name in (one.name, one.id)), None)


def path_of(batch: ServedBatch, *rest: str) -> str:
    return "/".join(["batches", wire.segment("batch", batch.id), *rest])


async def _send_in(link: Link, sheet: tuple[str, bytes], form: dict[str, Any]) -> ServedBatch:
    if form.get("sources") is not None:
        form["sources"] = await upload(link, form["sources"])
    lifted = {cap: "inf" for cap in ("max_cost_usd", "max_total_tokens") if form.get(cap) == math.inf}
    # The server takes a repeat for the same batch, but would try its failed rows once more.
    repeatable = not form.get("retry_failed")
    fields = wire.body(form | lifted)
    response = await link.send("POST", "batches", files={"file": sheet}, data=fields, repeatable=repeatable)
    return parsed(ServedBatch, response.content)


async def _worked_through(link: Link, batch: ServedBatch, tell: Callable[[ServedBatch], None]) -> ServedBatch:
    delay = _FIRST_POLL_SECONDS
    tell(batch)
    while batch.status == "working":
        await asyncio.sleep(delay := min(1.5 * delay, _LONGEST_POLL_SECONDS))
        tell(batch := await link.get(ServedBatch, path_of(batch)))
    return batch


def _sheet(file: Any) -> tuple[str, bytes]:
    if isinstance(file, str | PathLike):
        try:
            return clean_text(Path(file).name), Path(file).read_bytes()
        except (OSError, ValueError) as error:
            raise InvalidInputError(f"Cannot read {file}: {getattr(error, 'strerror', error)}.") from None
    if isinstance(file, Mapping) or not isinstance(file, Iterable):
        raise InvalidInputError("The batch's input must be a file's path, or a list of tasks or of dicts.")
    rows = [dict(row) if isinstance(row, Mapping) else row for row in file]
    return "rows.jsonl", "".join(f"{json.dumps(row, default=str)}\n" for row in rows).encode()


def _summary(batch: ServedBatch, out: Path) -> BatchSummary:
    return batch.summary.model_copy(update={"out": str(out)}, deep=True)


def _as_batch(batch: ServedBatch) -> Batch:
    rows = batch.summary
    runs = {"succeeded": rows.succeeded, "waiting_input": rows.waiting, "failed": rows.failed, "running": rows.running}
    alike = batch.model_dump(include={"name", "spent_usd", "spent_tokens", "max_cost_usd", "max_total_tokens"})
    return Batch(out="", runs={name: n for name, n in runs.items() if n}, updated_at=batch.created_at, **alike)
