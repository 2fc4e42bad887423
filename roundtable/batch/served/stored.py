"""What a server's caller asks of a batch, as it is stored, and as the runner takes it."""

from typing import Any, Literal

from pydantic import BaseModel

from roundtable.batch.request import BatchRequest, UploadedSheet
from roundtable.domain.access import Principal
from roundtable.domain.calibration import Calibration
from roundtable.domain.limits import PATIENCE_SECONDS
from roundtable.runtime.attachments import AttachedFile
from roundtable.runtime.service.catalog import Catalog
from roundtable.runtime.sources import SourceList

OutputFormat = Literal["csv", "tsv", "xlsx", "jsonl", "parquet"]

NO_RETRIES = {"retry_failed": False, "retry_absent": False, "only_retries": False}
_NOT_ASKED = ("batch_id", "name", "suffix", "file_stem", "notices", "table")


class StoredBatch(BaseModel):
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
    text_column: str | None = None
    concurrency: int
    limit: int | None
    on_change: Literal["keep", "rerun"] | None
    fresh: bool = False
    assume: bool = False
    retry_failed: bool
    retry_absent: bool = False
    patience_seconds: float = PATIENCE_SECONDS
    deferred: bool = False
    attached: list[AttachedFile] = []
    attach_column: str | None = None
    row_attachments: list[AttachedFile] = []
    calibration: Calibration | None = None
    stop_when_sure: bool | None = None
    only_retries: bool = False
    decided_under: str | None = None
    # What messages call the sheet.
    file_stem: str = "sheet"
    # Warnings that only its arrival could give, such as what became of the replies that were typed in the sheet.
    notices: list[str] = []

    def request(self, content: bytes, catalog: Catalog, **more: Any) -> BatchRequest:
        asked = {name: value for name, value in self if name not in _NOT_ASKED}
        sheet = UploadedSheet(f"{self.file_stem}{self.suffix}", content)
        table = catalog.table(self.table)
        if self.model == catalog.model_for(table, None):  # Nobody chose it, so a flow's tables keep their own.
            asked["usual_model"] = asked.pop("model")
        return BatchRequest(sheet, table, None, self.batch_id, drive=False, **asked, **more)
