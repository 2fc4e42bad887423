"""What follows `local:`, and where its weights are kept."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from roundtable.domain.errors import SetupError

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
        repository, file = on_hub["repository"], on_hub["file"]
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
