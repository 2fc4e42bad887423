"""Finding the file that a sheet's cell names, as people type or copy its path."""

import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote

from roundtable.domain.errors import InvalidInputError
from roundtable.domain.source_files import citable, is_url
from roundtable.domain.text import excerpt

_INVISIBLE = " \u200b\u200e\u200f\u202a\u202b\u202c\u2060\u2066\u2067\u2068\u2069\ufeff"
_QUOTES = ('""', "''", "“”", "‘’")
# Only this machine's: a URL with another host is no path. A PDF viewer adds the page.
_FILE_URL = re.compile(
    r"file:(?!.*%00)(?://(?:localhost)?)?(?:/?(?=[a-z]:)|(?=/[^/]))(?P<path>.+?)(?:#page=.*)?", re.IGNORECASE
)


def located(name: str, folder: Path) -> str:
    """Where the file is that a sheet names: in its folder, or else from the current one."""
    bare = without_wrapping(name)
    found = [] if is_url(bare) else files_named(name, folder)
    if len(found) > 1:
        raise InvalidInputError(
            f"'{excerpt(citable(bare), 300)}' could be any of these, which differ only in letter case or in how "
            f"accents are stored: {excerpt(citable(', '.join(map(str, found))), 1000)}. Copy the name of the one meant."
        )
    return str(found[0]) if found else bare or name


def files_named(name: str, folder: Path) -> list[Path]:
    """The file with exactly this name, or else all that Windows or macOS would take it for."""
    bare = without_wrapping(name)
    spellings = dict.fromkeys(filter(None, [name, name.replace("\\", "/"), bare, bare.replace("\\", "/")]))
    places = [start / spelling for spelling in spellings for start in (folder, Path())]
    if bare.startswith("~/"):
        places.append(Path(os.path.expanduser(bare)))  # noqa: PTH111 (pathlib raises if there is no home)
    if exact := next(filter(os.path.exists, places), None):
        return [exact]
    return next(filter(None, map(_in_any_case, places)), [])


def without_wrapping(name: str) -> str:
    """A path without what copying it adds: the quotes of "Copy as path", a dialog's invisible marks, or `file://`."""
    name = name.strip(_INVISIBLE)
    name = name[1:-1].strip(_INVISIBLE) if name[:1] + name[-1:] in _QUOTES else name
    return unquote(url["path"]) if (url := _FILE_URL.fullmatch(name)) else name


def caseless(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()


def _in_any_case(path: Path) -> list[Path]:
    found = [Path(path.anchor)]
    for part in path.parts[bool(path.anchor) :]:
        named = (folder / name for folder in found for name in _spellings_in(folder, part))
        found = list(filter(os.path.exists, named))
    return found


def _spellings_in(folder: Path, name: str) -> Sequence[str]:
    """The name itself stands in where no listing has it, as with ".." or in a folder that may not be listed."""
    with suppress(OSError, KeyError):
        return _listing(folder.absolute(), folder.stat().st_mtime_ns)[caseless(name)]
    return [name]


@lru_cache(maxsize=32)
def _listing(folder: Path, changed_at: int) -> Mapping[str, Sequence[str]]:
    """Kept until the folder changes, since thousands of rows may name files in it."""
    names: dict[str, list[str]] = {}
    for child in sorted(folder.iterdir()):
        names.setdefault(caseless(child.name), []).append(child.name)
    return names
