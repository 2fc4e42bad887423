"""Keeping the files that a client's model names inside the folders that a person has allowed."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from roundtable.domain.errors import ForbiddenError
from roundtable.domain.text import excerpt


def folders_at(addresses: Iterable[str]) -> list[Path]:
    """The local folders among a client's roots."""
    local = (url for url in map(urlsplit, addresses) if url.scheme == "file" and url.netloc in ("", "localhost"))
    return [Path(url2pathname(url.path)).resolve() for url in local]


def allowed_path(name: str, folders: Sequence[Path]) -> str:
    """The real path of a file or folder. A relative one is looked for in each of the folders."""
    given = next(iter(folders_at([name])), name) if name.startswith("file://") else os.path.expanduser(name)  # noqa: PTH111
    is_path = name.strip() and "\0" not in str(given) and "://" not in str(given)
    paths = [Path(os.path.realpath(folder / given)) for folder in folders] if is_path else []
    inside = [path for path in paths if any(path.is_relative_to(folder) for folder in folders)]
    if not inside:
        none = "The client has no roots, and the server was given no --root"
        allowed = f"Give a path within {' or '.join(map(str, folders))}" if folders else none
        raise ForbiddenError(
            f"'{excerpt(name, 200)}' is not in a folder that may be read. {allowed}. Or send its text in `sources`."
        )
    return str(next(filter(os.path.exists, inside), inside[0]))
