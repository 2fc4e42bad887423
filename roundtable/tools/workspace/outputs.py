"""What a run had to leave in its workspace, and what it did leave."""

import hashlib
import posixpath
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

from roundtable.domain.errors import InvalidInputError
from roundtable.domain.runs import Artifact, ExpectedFile
from roundtable.tools.protocol import ToolError
from roundtable.tools.workspace.paths import OWN_FOLDER, explained, is_env_file, locate, open_regular, quoted

_BLOCK_BYTES = 1 << 20


def check_expected_path(path: str) -> None:
    parts = posixpath.normpath(path).split("/")
    # Read as a Windows path, it is absolute in the spelling of either system.
    if PureWindowsPath(path).anchor or parts[0] in (".", "..") or "\0" in path:
        raise InvalidInputError(
            f"The expected file {quoted(path)} must be a relative path to a file inside the workspace."
        )
    if OWN_FOLDER in map(str.casefold, parts):
        raise InvalidInputError(f"The expected file {quoted(path)} cannot be in {OWN_FOLDER}.")
    if is_env_file(parts[-1]):
        raise InvalidInputError(f"The expected file {quoted(path)} is refused: it may hold secrets.")


def unmet(root: Path, expected: Sequence[ExpectedFile], off_limits: Sequence[Path] = ()) -> list[str]:
    """A sentence for each file that is missing or lacks its text."""
    return [problem for file in expected if (problem := _problem(root.resolve(), file, off_limits))]


def artifacts(root: Path, paths: Iterable[str], off_limits: Sequence[Path] = ()) -> list[Artifact]:
    """The regular files among `paths` that are inside `root`, each once, under its real name."""
    root = root.resolve()
    found: dict[str, Artifact] = {}
    for path in set(paths):
        with (
            suppress(ToolError, OSError, ValueError),
            open_regular(file := locate(root, path, off_limits)) as stream,
        ):
            name = file.relative_to(root).as_posix()
            digest = hashlib.file_digest(stream, "sha256")
            found[name] = Artifact(path=name, size=stream.tell(), sha256=digest.hexdigest())
    return [found[name] for name in sorted(found)]


def _problem(root: Path, expected: ExpectedFile, off_limits: Sequence[Path]) -> str | None:
    try:
        with explained("read the expected file", expected.path):
            file = locate(root, expected.path, off_limits)
            if not file.exists():
                return f"The expected file {quoted(expected.path)} is missing."
            with open_regular(file) as stream:
                if expected.contains and not _contains(stream, expected.contains.encode()):
                    return f"The file {quoted(expected.path)} does not contain {quoted(expected.contains)}."
    except ToolError as error:
        return str(error)
    return None


def _contains(stream: BinaryIO, wanted: bytes) -> bool:
    window = b""
    while block := stream.read(_BLOCK_BYTES):
        window = window[-len(wanted) :] + block
        if wanted in window:
            return True
    return False
