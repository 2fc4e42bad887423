"""Commands for writing a table. Neither touches a database."""

from contextlib import suppress
from pathlib import Path

from rich.text import Text

import roundtable
from roundtable.cli import status
from roundtable.cli.hints import Hints, option
from roundtable.cli.opening import unopened
from roundtable.cli.options import BASIC_DEFAULTS, DEFAULTS, BasicOptions, Model, Options, Out
from roundtable.cli.text import styled
from roundtable.cli.views.wording import count
from roundtable.cli.watchers import watcher_for
from roundtable.domain.bundled import PROMPTS
from roundtable.domain.errors import RoundtableError
from roundtable.domain.runs import ModelCheck


async def init(file: str = "table.toml", /, *, options: BasicOptions = BASIC_DEFAULTS, out: Out) -> int:
    """Write a starter table, with comments that explain it.

    Args:
        file: Where to write it, by default table.toml. It must not exist yet.
    """
    _write_starter(file)
    out.result({"file": file}, styled(f"Wrote {file}."))
    if not out.as_json:
        out.note(
            Hints().to("Edit its seats and its model. To check it", "check", file),
            Hints(options.chosen_db).to("To use it", "run", "YOUR QUESTION", *option("--table", file)),
        )
    return status.DONE


async def check(table: str, /, *, model: Model = None, options: Options = DEFAULTS, out: Out) -> int:
    """Validate a table, and try each of its models with one tiny call.

    Args:
        table: A table's file, or a built-in table's name.
    """
    loaded, watcher = roundtable.Table.load(table), watcher_for(out)
    async with unopened(options) as rt, watcher.showing():
        checks = await rt._try_models(loaded, model, watcher.loading)
    ok = not any(tried.error for tried in checks)
    out.result(
        {"table": loaded.name, "ok": ok, "models": checks},
        styled(
            ("✓ ", "green"),
            f"The table {loaded.name} is valid: {loaded.mode}, {count(len(loaded.seats), 'seat')}.",
        ),
        *map(_verdict, checks),
    )
    return status.DONE if ok else status.FAILED


def _write_starter(file: str) -> None:
    path, starter = Path(file).expanduser(), (PROMPTS / "starter.toml").read_bytes()
    try:
        new = path.open("xb")
    except FileExistsError:
        raise RoundtableError(f"{file} already exists. Give another name.", code="already_exists") from None
    except OSError as error:
        raise _unwritable(file, error) from None
    try:
        with new:
            new.write(starter)
    except OSError as error:
        with suppress(OSError):
            path.unlink()  # Half a file would block the next try.
        raise _unwritable(file, error) from None


def _unwritable(file: str, error: OSError) -> RoundtableError:
    return RoundtableError(f"Cannot write {file}: {error.strerror}. Choose another place.", code="io_error")


def _verdict(tried: ModelCheck) -> Text:
    if tried.error is None:
        return styled(("✓ ", "green"), f"The model {tried.model} answers.")
    cause = tried.error.message.removeprefix(f"{tried.model}: ")
    return styled(("✗ ", "red"), f"The model {tried.model} failed ({tried.error.code}): {cause}")
