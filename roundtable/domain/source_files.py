"""The files that a path given as a source or an attachment stands for, and what citations call them."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from roundtable.domain import inputs, limits
from roundtable.domain.errors import InvalidInputError, TooLargeError
from roundtable.domain.text import clean_text, excerpt
from roundtable.domain.urls import without_password

# A HEIC photo cannot be read, but must not be passed over in silence.
_SHOWN_ENDINGS = (".png", ".jpg", ".jpeg", ".webp", ".gif", ".tif", ".tiff", ".bmp", ".pdf", ".heic", ".avif")


@dataclass(frozen=True, slots=True)
class Entry:
    """A file, or a URL if it has no path. With a `problem`, it is only there to be warned of."""

    name: str
    path: Path | None = None
    problem: str | None = None
    # Of an attachment that was given as bytes.
    content: bytes | None = None


def citable(name: str) -> str:
    """A file's name without what would end a citation or could not be stored."""
    return re.sub(r"[\x00-\x1f]", " ", clean_text(name)).replace('"', "'")


def is_url(name: str) -> bool:
    return name.lower().startswith(("http://", "https://"))


def list_entries(sources: Sequence[str | os.PathLike[str]]) -> list[Entry]:
    entries: dict[Entry, None] = {}
    for source in [os.fspath(source) for source in sources]:
        for entry in [Entry(clean_text(source))] if is_url(source) else _at_path(source):
            entries[entry] = None
            if len(entries) > limits.SOURCE_FILES:
                raise TooLargeError(f"The sources hold more than {limits.SOURCE_FILES:,} files. Name a smaller folder.")
    return list(entries)


def list_attachments(given: object) -> list[Entry]:
    """The files that `attachments` stands for. A folder gives its images and PDFs."""
    entries: list[Entry] = []
    for number, item in enumerate([given] if isinstance(given, bytes) else inputs.one_or_many("attachments", given), 1):
        if isinstance(item, bytes):
            entries.append(Entry(f"attachment {number}", content=item))
        elif isinstance(item, str | os.PathLike) and os.fspath(item):
            entries += _attachments_at(os.fspath(item))
        else:
            raise InvalidInputError("Each attachment must be a path, a URL or the bytes of a file.")
        if len(entries) > limits.ATTACHED_PICTURES:
            raise TooLargeError(f"A run takes at most {limits.ATTACHED_PICTURES} attachments.")
    return list(dict.fromkeys(entries))


def _attachments_at(place: str) -> list[Entry]:
    if is_url(place):
        return [Entry(clean_text(place))]
    found = _at_path(place, "attachment")
    if not os.path.isdir(os.path.expanduser(place)):  # noqa: PTH111, PTH112
        return list(found)
    shown = (entry for entry in found if entry.name.lower().endswith(_SHOWN_ENDINGS))
    return list(islice(shown, limits.ATTACHED_PICTURES + 1)) or [
        Entry(citable(place), problem="the folder has no image and no PDF")
    ]


def _at_path(source: str, noun: str = "source") -> Iterator[Entry]:
    path = Path(os.path.expanduser(source)).absolute()  # noqa: PTH111 (pathlib raises for an unknown user)
    if not source or not os.path.lexists(path):
        raise InvalidInputError(
            f"The {noun} '{excerpt(without_password(clean_text(source)), 300)}' does not exist. "
            "Give a file, a folder or an http(s) URL."
        )
    if not os.path.isdir(path):  # noqa: PTH112 (pathlib raises if it may not look)
        yield Entry(citable(path.name), path)
        return
    entries = _below(path.resolve())
    yield next(entries, Entry(citable(source), path, "the folder has no files"))
    yield from entries


def _below(root: Path) -> Iterator[Entry]:
    waiting = [root]
    while waiting:
        path = waiting.pop()
        name = citable(root.name if path == root else path.relative_to(root).as_posix())
        try:
            # A link in a folder from elsewhere could otherwise hand any of the user's files to a model.
            if path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(root):
                yield Entry(name, path, "it is a link that leaves the folder; name it as a source of its own")
            elif not path.is_dir():
                yield Entry(name, path)
            elif not path.is_symlink():  # A linked folder is inside the root, so it is reached anyway.
                # Office leaves "~$" files beside those that are open.
                visible = (child for child in path.iterdir() if not child.name.startswith((".", "~$")))
                waiting += sorted(visible, reverse=True)
        except OSError as error:
            yield Entry(name, path, cause_of(error))


def cause_of(error: OSError) -> str:
    return f"it cannot be opened ({error.strerror or type(error).__name__})"


def cannot_be_shown(name: str, cause: object) -> InvalidInputError:
    return InvalidInputError(f"The attachment '{excerpt(name, 300)}' cannot be shown: {str(cause).rstrip('.')}.")
