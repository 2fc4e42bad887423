"""Where the prompts and the built-in tables are."""

from functools import cache
from pathlib import Path

_PACKAGE = Path(__file__).parent.parent

# A wheel carries them inside the package; a checkout keeps them beside it.
PROMPTS = _PACKAGE / "prompts" if (_PACKAGE / "prompts").is_dir() else _PACKAGE.parent / "prompts"


@cache
def built_in_tables() -> dict[str, Path]:
    return {path.stem: path for path in sorted((PROMPTS / "tables").glob("*.toml"))}
