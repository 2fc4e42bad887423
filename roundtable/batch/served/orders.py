"""What a server's caller asks of a batch, as it is stored, and as the runner takes it."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from pydantic import BaseModel

from roundtable.batch.request import BatchRequest
from roundtable.domain.access import Principal
from roundtable.domain.errors import RoundtableError
from roundtable.runtime.serving.catalog import Catalog
from roundtable.runtime.sources import SourceList

OutputFormat = Literal["csv", "tsv", "xlsx", "jsonl"]


class SheetOrder(BaseModel):
    batch_id: str
    name: str
    owner: Principal
    # It says how to read the content, and is never a path.
    suffix: str
    table: str
    model: str
    shared: SourceList
    sheet: str | None
    task_column: str | None
    task_template: str | None
    concurrency: int
    limit: int | None
    on_change: Literal["keep", "rerun"] | None
    retry_failed: bool


@asynccontextmanager
async def as_request(
    order: SheetOrder, content: bytes, catalog: Catalog, output: OutputFormat = "jsonl"
) -> AsyncIterator[BatchRequest]:
    """Its files last as long as the block."""
    with TemporaryDirectory(prefix="roundtable-") as folder:
        await asyncio.to_thread((file := Path(folder, f"sheet{order.suffix}")).write_bytes, content)
        asked = {name: value for name, value in order if name not in ("batch_id", "name", "suffix", "table")}
        try:
            yield BatchRequest(
                file, catalog.table(order.table), Path(folder, f"results.{output}"), order.batch_id, **asked
            )
        except RoundtableError as error:
            raise type(error)(error.message.replace(f"{folder}{os.sep}", ""), code=error.code) from None
