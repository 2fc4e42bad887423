"""The program that downloads and converts a model, started by `fetch`.

It reports on stdout, one JSON object a line: {"progress": [...]} or {"error": {...}}.
"""

import errno
import json
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import httpx2
from filelock import FileLock
from huggingface_hub import DryRunFileInfo, errors, hf_hub_download, snapshot_download
from huggingface_hub.utils.tqdm import tqdm

from roundtable.models.local.convert import check_convertible, convert
from roundtable.models.local.weights import Source, find_source
from roundtable.models.protocol import ModelError

_DESCRIPTIONS = ["config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"]


def main(text: str) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # Unwinding removes partial files.
    source = find_source(text)
    try:
        source.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(source.path.with_suffix(".lock")):
            if not source.path.exists():  # Another process may have made it while we waited.
                _make(source)
    except Exception as error:
        failure = _explain(error)
        _send(error={"message": failure.message, "code": failure.code, "retryable": failure.retryable})
        sys.exit(1)


def _make(source: Source) -> None:
    assert source.repository is not None
    _report("download")
    if source.file is not None:
        root = source.path.parents[source.file.count("/")]
        plan = hf_hub_download(source.repository, source.file, local_dir=root, dry_run=True)
        _download(source.repository, [plan], root)
        return
    folder = Path(snapshot_download(source.repository, allow_patterns=_DESCRIPTIONS))
    check_convertible(folder)
    plans = snapshot_download(
        source.repository, revision=folder.name, allow_patterns="model*.safetensors", dry_run=True
    )
    _download(source.repository, plans, None)
    partial = source.path.with_suffix(".partial")
    try:
        convert(folder, partial, _report)
        with partial.open("r+b") as file:
            os.fsync(file.fileno())  # Or a power cut could leave a hollow file under the final name.
        partial.replace(source.path)
    finally:
        partial.unlink(missing_ok=True)


def _download(repository: str, plans: Sequence[DryRunFileInfo], folder: Path | None) -> None:
    total = sum(plan.file_size or 0 for plan in plans)
    before = 0

    class Bar(tqdm):
        """huggingface_hub reports progress only to a progress bar."""

        def __init__(self, *args: Any, **options: Any) -> None:
            options.update(disable=False, mininterval=0.2)
            super().__init__(*args, **options)  # type: ignore[no-untyped-call]

        def display(self, *args: Any, **options: Any) -> None:
            _report("download", min(before + int(self.n), total), total)

    for plan in plans:
        hf_hub_download(repository, plan.filename, revision=plan.commit_hash, local_dir=folder, tqdm_class=Bar)
        before += plan.file_size or 0
        _report("download", before, total)


def _explain(error: Exception) -> ModelError:
    if isinstance(error, ModelError):
        return error
    if isinstance(error, errors.RepositoryNotFoundError | errors.RemoteEntryNotFoundError) or _denied(error):
        return ModelError(
            "Hugging Face does not have it, or does not let you read it. Check the name; "
            "for a private or gated model, run: hf auth login",
            code="unknown_model",
        )
    if isinstance(error, httpx2.HTTPError | errors.LocalEntryNotFoundError | errors.DryRunError | ConnectionError):
        # The error's own text may hold a signed address.
        return ModelError(
            f"The download from Hugging Face failed ({type(error).__name__}). Check the network.",
            code="model_unreachable",
            retryable=True,
        )
    if isinstance(error, OSError) and _out_of_space(error):
        return ModelError("The disk is full. Free some space, or point ROUNDTABLE_CACHE and HF_HOME at another disk.")
    if isinstance(error, OSError) and error.filename:
        return ModelError(
            f"Cannot use {error.filename}: {error.strerror}. ROUNDTABLE_CACHE and HF_HOME choose the folders."
        )
    return ModelError(f"{type(error).__name__}: {error}")


def _denied(error: BaseException | None) -> bool:
    if isinstance(error, errors.HfHubHTTPError):
        return error.response.status_code in (401, 403, 404)
    return error is not None and _denied(error.__cause__)


def _out_of_space(error: OSError) -> bool:
    # numpy reports a short write without an errno.
    return error.errno in (errno.ENOSPC, errno.EDQUOT) or "requested and" in str(error)


def _report(step: str, done: int | None = None, total: int | None = None) -> None:
    _send(progress=[step, done, total])


def _send(**message: object) -> None:
    # If the parent has died, this raises, and the work stops.
    print(json.dumps(message), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
