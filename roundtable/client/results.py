"""The file that a remote batch's results go to. The server cannot see what a person wrote into it, so it is kept."""

import secrets
from itertools import count
from os import PathLike
from pathlib import Path

from roundtable.domain.errors import InvalidInputError

_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl")


def check_output(out: object, source: object) -> Path:
    """Before anything is spent."""
    if not isinstance(out, str | PathLike) or (path := Path(out).absolute()).suffix.lower() not in _SUFFIXES:
        raise InvalidInputError(f"out must be the path of the file to write, ending in one of {', '.join(_SUFFIXES)}.")
    if path.is_dir() or not path.parent.is_dir():
        raise InvalidInputError(f"Cannot write {path}: it is a folder, or its folder does not exist.")
    if isinstance(source, str | PathLike) and path.resolve() == Path(source).resolve():
        raise InvalidInputError(f"The output {path} is the input. Choose another file for it.")
    return path


def keep_results(path: Path, content: bytes) -> list[str]:
    """Returns what to warn of."""
    draft, warnings = path.with_name(f".roundtable-{secrets.token_hex(8)}.tmp"), []
    try:
        draft.write_bytes(content)
        if path.exists() and path.read_bytes() != content:
            names = (path.with_stem(f"{path.stem}.{number}") for number in count(1))
            earlier = path.rename(next(name for name in names if not name.exists()))
            warnings.append(f"The earlier output is now {earlier.name}. A server does not read what was typed into it.")
        draft.replace(path)
    except OSError as error:
        message = f"Cannot write {path}: {error.strerror}. The server has the results, so run the batch again."
        raise InvalidInputError(message) from None
    finally:
        draft.unlink(missing_ok=True)
    return warnings
