"""Commands for the user to paste. They work as printed: quoted, and with this command's --db, --app or --url."""

import os
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from rich.console import Group

from roundtable.cli.text import styled, unbroken
from roundtable.domain.urls import without_password


@dataclass(frozen=True, slots=True)
class Hint:
    purpose: str
    command: str
    otherwise: "Hint | None" = None

    def __rich__(self) -> Group:
        lines = styled(f"{self.purpose}:", style="dim"), unbroken(f"  {self.command}", "cyan")
        return Group(*lines, *filter(None, [self.otherwise]))

    def __str__(self) -> str:
        return f"{self.purpose}: {self.command}" + (f"\n{self.otherwise}" if self.otherwise else "")


@dataclass(frozen=True, slots=True)
class Hints:
    db: str | None = None
    app: str | None = None
    url: str | None = None

    def to(self, purpose: str, *words: str) -> Hint:
        parts = (
            shlex.join([*_program(), *words]),
            _db_option(self.db),
            shlex.join([*option("--app", self.app), *option("--url", self.url)]),
        )
        return Hint(purpose, " ".join(filter(None, parts)))


def option(name: str, *values: str | None) -> list[str]:
    """The words that give an option each of these values."""
    return [
        word
        for value in values
        if value is not None
        for word in ([f"{name}={value}"] if value.startswith("-") else [name, value])
    ]


def _db_option(db: str | None) -> str:
    """The --db option without its password, which then comes from the variable or from PGPASSWORD."""
    shown = db and without_password(db)
    if shown != db and db == os.environ.get("ROUNDTABLE_DB"):
        return '--db "$ROUNDTABLE_DB"'
    return shlex.join(option("--db", shown))


def _program() -> list[str]:
    script = Path(sys.argv[0])
    if script.stem != "roundtable" or not script.is_file():
        return [sys.executable, "-m", "roundtable"]
    on_path = shutil.which("roundtable")
    return ["roundtable" if on_path and script.samefile(on_path) else str(script.absolute())]
