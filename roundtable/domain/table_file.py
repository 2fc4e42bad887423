"""Reading a table from a TOML file, with errors that name the file and the line."""

import codecs
import re
import tomllib
from collections import Counter
from collections.abc import Mapping
from os import PathLike, fspath
from os.path import expanduser
from pathlib import Path
from typing import Any

from roundtable.domain import limits
from roundtable.domain.bundled import built_in_tables
from roundtable.domain.errors import InvalidTableError, nearest
from roundtable.domain.table import Location, Table, TableFieldsError
from roundtable.domain.text import clean_text


def load_table(source: str | PathLike[str], seated_at: tuple[Path, ...] = (), changes: Mapping[str, Any] = {}) -> Table:
    path = _find(source)
    if path.resolve() in seated_at:
        chain = " -> ".join(file.name for file in (*seated_at, path))
        raise InvalidTableError(f"A table cannot sit at itself, and these form a cycle: {chain}.")
    if len(seated_at) >= limits.NESTED_TABLES:
        raise InvalidTableError(f"{path}: tables may be nested {limits.NESTED_TABLES} deep at most.")
    text = read_config(path)
    try:
        fields = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = " Use straight quotes, not curly ones." if re.search(r"=\s*[“”‘’]", text) else ""
        raise InvalidTableError(f"{path} is not valid TOML: {error}.{hint}") from None
    fields.setdefault("name", clean_text(path.stem))
    _anchor(fields, path.absolute().parent, (*seated_at, path.resolve()))
    try:
        return Table(**{**fields, **changes})
    except TableFieldsError as error:
        lines = {where: line for where, line in _key_lines(text).items() if where[0] not in changes}
        raise InvalidTableError(
            "\n".join(f"{path}{_line_of(where, lines)}: {problem}" for where, problem in error.problems)
        ) from None


def read_config(path: Path) -> str:
    """The text of a table or prompt file, however an editor saved it."""
    try:
        with path.open("rb") as file:
            raw = file.read(limits.TABLE_BYTES + 1)
    except OSError as error:
        raise InvalidTableError(f"Cannot read {path}: {error.strerror}.") from None
    if len(raw) > limits.TABLE_BYTES:
        raise InvalidTableError(f"{path} is larger than the limit of {limits.TABLE_BYTES:,} bytes.")
    wide = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = raw.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InvalidTableError(f"{path}, line {line}: this is not UTF-8. Save the file as UTF-8.") from None
    return clean_text(re.sub(r"\r+\n?", "\n", text))


def _anchor(fields: dict[str, Any], folder: Path, seated_at: tuple[Path, ...]) -> None:
    """Make the file's paths start from its folder, wherever the run is launched or resumed."""
    for key in ("prompts_dir", "calibration"):
        if isinstance(path := fields.get(key), str):
            fields[key] = folder / _at_home(path)
    for seat in _sections(fields.get("seats")):
        if isinstance(name := seat.get("table"), str):
            beside = folder / _at_home(name)
            seat["table"] = load_table(
                name if name in built_in_tables() and not beside.is_file() else beside, seated_at
            )
    for server in _sections(fields.get("mcp")):
        if "command" in server and isinstance(cwd := server.get("cwd", "."), str):
            server["cwd"] = folder / _at_home(cwd)
    for code in _sections([fields.get("code")]):
        if isinstance(command := code.get("command"), list) and command and str(command[0]).startswith(("./", "../")):
            command[0] = str(folder / command[0])


def _at_home(name: str) -> Path:
    # Unlike Path.expanduser, this leaves the "~" of an unknown user alone.
    return Path(expanduser(name))  # noqa: PTH111


def _sections(value: object) -> list[dict[str, Any]]:
    """The sections in a list or a dict. Whatever is of the wrong type is left for validation to name."""
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [item for item in items if isinstance(item, dict)]


def _find(source: str | PathLike[str]) -> Path:
    name = fspath(source)
    built_in = built_in_tables()
    path = _at_home(name)
    try:
        if path.is_file():
            return path
        if name in built_in:
            return built_in[name]
        if path.exists():
            return path
    except OSError as error:
        raise InvalidTableError(f"Cannot read the table '{name[:100]}': {error.strerror}.") from None
    known = [*built_in, *(str(file) for file in path.parent.glob("*.toml"))]
    raise InvalidTableError(f"There is no table file or built-in table '{name}'. {nearest(name, known)}")


def _key_lines(text: str) -> dict[Location, int]:
    """The line of each header and key, which tomllib does not keep."""
    lines: dict[Location, int] = {}
    section: Location = ()
    repeats: Counter[Location] = Counter()
    for number, line in enumerate(text.split("\n"), start=1):
        if header := re.match(r"\s*(\[\[?)([^\[\]]+)\]\]?\s*(#|$)", line):
            section = _dotted(header[2])
            if header[1] == "[[":
                repeats[section] += 1
                lines.setdefault(section, number)
                section = (*section, repeats[section] - 1)
            lines.setdefault(section, number)
        elif key := re.match(r"""([\w.\-"' \t]+)=""", line):
            lines.setdefault((*section, *_dotted(key[1])), number)
    return lines


def _dotted(key: str) -> Location:
    return tuple(part.strip(" \t\"'") for part in key.split("."))


def _line_of(location: Location, lines: dict[Location, int]) -> str:
    while location and location not in lines:
        location = location[:-1]
    return f", line {lines[location]}" if location else ""
