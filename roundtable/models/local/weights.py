"""What follows `local:`, where its weights are kept, and getting them there."""

import asyncio
import json
import os
import re
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from roundtable.domain.errors import SetupError
from roundtable.models.protocol import ModelError, Progress

_WORD = r"\w[\w.-]*"
_ON_HUB = re.compile(rf"(?P<repository>{_WORD}/{_WORD})(:(?P<file>({_WORD}/)*{_WORD}\.gguf))?")
# Named in the cache, so that a change to the conversion does not find the files of the old one.
_CONVERTED = "converted-1-q8_0.gguf"


@dataclass(frozen=True, slots=True)
class Source:
    """Where a model's GGUF file is. If `path` is absent, it is `file` of `repository`, or else a conversion."""

    path: Path
    repository: str | None = None
    file: str | None = None


def find_source(text: str) -> Source:
    on_hub = _ON_HUB.fullmatch(text)
    if on_hub and (on_hub["file"] or not text.lower().endswith(".gguf")):
        repository, file = on_hub.group("repository", "file")
        return Source(_cache_folder() / repository.replace("/", "--") / (file or _CONVERTED), repository, file)
    path = Path(text).expanduser().absolute()
    if path.suffix.lower() != ".gguf":
        problem = f"Unknown model 'local:{text}'."
    elif not path.is_file():
        problem = f"There is no model file {path}."
    else:
        return Source(path)
    raise SetupError(
        f"{problem} After 'local:', give the path of a .gguf file, a Hugging Face repository as "
        "owner/name, or a file in one as owner/name:file.gguf.",
        code="unknown_model",
    )


def _cache_folder() -> Path:
    from platformdirs import user_cache_path  # Part of the extra, which may be missing.

    root = os.environ.get("ROUNDTABLE_CACHE") or user_cache_path("roundtable", appauthor=False)
    return Path(root).expanduser().absolute() / "models"


async def fetch(source: str, progress: Progress) -> None:
    """Download and convert the weights in a child process.

    Unlike a thread, a process can be stopped in mid-download. It also keeps the libraries' output off the
    terminal, and gives back the memory that converting takes.
    """
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "roundtable.models.local.download", source),
        stdin=DEVNULL,
        stdout=PIPE,
        stderr=DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        start_new_session=True,  # What Ctrl-C means is for the parent to decide.
    )
    assert child.stdout is not None
    error = None
    try:
        async for line in child.stdout:
            message = json.loads(line)
            if "progress" in message:
                progress(*message["progress"])
            else:
                error = message["error"]
        await child.wait()
    finally:
        await _stop(child)
    if child.returncode != 0:
        error = error or {"message": f"The download and conversion died with status {child.returncode}."}
        raise ModelError(f"Cannot get the model 'local:{source}'. {error.pop('message')}", **error)


async def _stop(child: Process) -> None:
    if child.returncode is not None:
        return
    try:
        with suppress(ProcessLookupError, TimeoutError):
            child.terminate()
            await asyncio.wait_for(child.wait(), 2)
    finally:
        with suppress(ProcessLookupError):
            child.kill()
    await child.wait()
