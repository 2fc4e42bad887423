"""The options and arguments that several commands share, and those whose text has a form of its own."""

import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any

from cyclopts import Group, Parameter, validators

from roundtable.cli.hints import Hints
from roundtable.cli.output import Output
from roundtable.domain.errors import InvalidInputError
from roundtable.domain.text import excerpt

HOST = "127.0.0.1"
PORT = 8470

_COMMON = Group("Common options", sort_key=1)

Out = Annotated[Output, Parameter(parse=False)]
Prose = Parameter(allow_leading_hyphen=True)
Id = Annotated[str | None, Parameter(metavar="ID")]
BatchName = Annotated[str | None, Parameter(metavar="NAME")]
TableName = Annotated[str | None, Parameter(metavar="FILE|NAME")]
OutFile = Annotated[str | None, Prose, Parameter(name="--out", metavar="FILE")]
Model = Annotated[
    str | None,
    Parameter(metavar="MODEL", help="The model for agents that name none, such as openai:gpt-6-luna."),
]
Count = Annotated[int | None, Parameter(metavar="N", validator=validators.Number(gte=1))]
Detach = Annotated[bool, Parameter(help="Only store it, and leave the work to a worker.")]


def given(**keywords: object) -> dict[str, Any]:
    """The options that the user gave. The library has the defaults."""
    return {name: value for name, value in keywords.items() if value is not None}


def repeatable(metavar: str) -> Parameter:
    """Mark an option that gives one text each time, even a text that looks like a JSON list."""
    return Parameter(metavar=metavar, json_list=False)


@Parameter(name="*", group=_COMMON)
@dataclass(frozen=True, kw_only=True)
class BasicOptions:
    db: Annotated[str | None, Parameter(metavar="FILE|URL")] = None
    """A SQLite file or a PostgreSQL URL. By default ROUNDTABLE_DB, or else .roundtable/roundtable.db."""

    json: bool = False
    """Print one JSON document, and ask no questions."""

    @property
    def chosen_db(self) -> str | None:
        """The database that the user named, if any."""
        return (os.environ.get("ROUNDTABLE_DB") or None) if self.db is None else self.db


@Parameter(name="*", group=_COMMON)
@dataclass(frozen=True, kw_only=True)
class Options(BasicOptions):
    app: Annotated[str | None, Parameter(metavar="MODULE:FACTORY")] = None
    """Your own Roundtable, with its Python models and tools."""

    url: Annotated[str | None, Parameter(metavar="URL")] = None
    """A server to work on, with the key in ROUNDTABLE_API_KEY. By default ROUNDTABLE_URL."""

    @property
    def chosen_url(self) -> str | None:
        """The server that the user named, if any. The variable gives way to a database or an app."""
        if self.url is None and self.chosen_db is None and self.app is None:
            return os.environ.get("ROUNDTABLE_URL") or None
        return self.url

    @property
    def hints(self) -> Hints:
        return Hints(url=self.chosen_url) if self.chosen_url else Hints(self.chosen_db, self.app)


BASIC_DEFAULTS = BasicOptions()
DEFAULTS = Options()


def json_value(option: str, text: str | None) -> Any:
    try:
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(
            f'{option} takes JSON, such as \'{{"name": "Ada"}}\', and this is none: {error}.'
        ) from None


def days(option: str, text: str) -> float:
    if not (found := re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:d|days?)?", text.strip().lower())):
        raise InvalidInputError(f"{option} takes days, such as 30 or 30d, not '{excerpt(text, 80)}'.")
    return float(found[1])


def expected_file(text: str) -> dict[str, str]:
    """Read PATH, or PATH::TEXT."""
    path, _, contains = text.partition("::")
    return {"path": path, "contains": contains} if contains else {"path": path}


def pairs(option: str, texts: Iterable[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not (key and equals):
            raise InvalidInputError(f"{option} takes KEY=VALUE, not '{excerpt(text, 80)}'.")
        if key in found:
            raise InvalidInputError(f"{option} gives '{excerpt(key, 80)}' twice.")
        found[key] = value
    return found
