"""Handing out a file that a run made."""

import hashlib
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

from roundtable.domain.errors import ConflictError, NotFoundError
from roundtable.domain.text import excerpt
from roundtable.runtime.services import Services
from roundtable.tools.protocol import ToolError
from roundtable.tools.threads import in_thread
from roundtable.tools.workspace.paths import locate, open_regular
from roundtable_store.runs import RunRow

_IN_MEMORY_BYTES = 1 << 20


async def open_artifact(services: Services, row: RunRow, path: str) -> IO[bytes]:
    """A copy, for the caller to close. It is what the run left, since a later run may have changed the file."""
    listed = {artifact["path"]: artifact["sha256"] for artifact in (row.head.result or {}).get("artifacts", ())}
    if path not in listed:
        raise NotFoundError(f"The run has no artifact '{excerpt(path, 200)}'.")

    def copy() -> IO[bytes] | None:
        kept = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        root = Path(row.launch.options["workspace"]).resolve()
        with suppress(ToolError, OSError), open_regular(locate(root, path, services.own_files)) as file:
            shutil.copyfileobj(file, kept)
            kept.seek(0)
            if hashlib.file_digest(kept, "sha256").hexdigest() == listed[path]:
                kept.seek(0)
                return kept
        kept.close()
        return None

    if not (kept := await in_thread(copy)):
        raise ConflictError(f"'{path}' has been changed or removed since this run.", code="artifact_changed")
    return kept
