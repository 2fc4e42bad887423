"""Commands about a table. None touches a database."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from rich.text import Text

import roundtable
from roundtable.cli import status
from roundtable.cli.hints import Hints, option
from roundtable.cli.opening import engine_of, remote, unopened
from roundtable.cli.options import BASIC_DEFAULTS, DEFAULTS, BasicOptions, Model, Options, Out, pairs, repeatable
from roundtable.cli.progress import watcher_for
from roundtable.cli.text import styled
from roundtable.cli.views.layout import prose
from roundtable.cli.views.listings import prompt_list
from roundtable.domain.bundled import PROMPTS
from roundtable.domain.errors import InvalidInputError, RoundtableError
from roundtable.domain.runs import ModelCheck
from roundtable.domain.text import counted


async def init(file: str = "table.toml", /, *, options: BasicOptions = BASIC_DEFAULTS, out: Out) -> None:
    """Write a starter table, with comments that explain it.

    Args:
        file: Where to write it, by default table.toml. It must not exist yet.
    """
    _write_new(file, (PROMPTS / "starter.toml").read_bytes())
    out.result({"file": file}, styled(f"Wrote {file}."))
    out.suggest(
        Hints().to("Edit its seats and its model. To check it", "check", file),
        Hints(options.chosen_db).to("To use it", "run", "YOUR QUESTION", *option("--table", file)),
    )


async def check(table: str, /, *, model: Model = None, options: Options = DEFAULTS, out: Out) -> int:
    """Validate a table, find its tools, and try each of its models with one tiny call.

    Args:
        table: A table's file, or a built-in table's name.
    """
    loaded = roundtable.Table.load(table)
    watcher = watcher_for(out)
    async with unopened(options) as rt, watcher.showing():
        try:
            checks = await engine_of(rt).check(loaded, model, watcher.loading)
        except RoundtableError as error:
            if error.code == "unknown_tool" and options.app is None:
                again = ["check", table, *option("--model", model)]
                out.next_step = Hints(app="MODULE:FACTORY").to("If it is a Python tool, name your app", *again)
            raise
    ok = not any(tried.error for tried in checks)
    valid = f"The table {loaded.name} is valid: {loaded.mode}, {counted(len(loaded.seats), 'seat')}."
    document = {"table": loaded.name, "ok": ok, "models": checks}
    out.result(document, styled(("✓ ", "green"), valid), *map(_model_line, checks))
    return status.DONE if ok else status.FAILED


async def prompts(
    table: str,
    name: str | None = None,
    /,
    *,
    arg: Annotated[list[str] | None, repeatable("KEY=VALUE")] = None,
    options: Options = DEFAULTS,
    out: Out,
) -> None:
    """List the prompts of a table's MCP servers, or print one to use as a task.

    Args:
        table: A table's file.
        name: The prompt to print, as server.prompt or just its name.
        arg: One of the prompt's arguments. It may be repeated.
    """
    arguments = pairs("--arg", arg or ())
    if arguments and name is None:
        raise InvalidInputError("--arg fills in a prompt. Give the prompt's name too.")
    server = remote(options)
    async with server or unopened(options) as rt:
        if name is not None:
            text = await rt.render_prompt(table, name, arguments)
            out.result({"name": name, "text": text}, prose(text, rendered=False))
        elif offered := await rt.prompts(table):
            out.result(offered, *prompt_list(offered))
        elif server or roundtable.Table.load(table).mcp:
            out.result([], styled("The table's MCP servers offer no prompts."))
        else:
            out.result([], styled("The table has no MCP servers, so no prompts."))


def write_table(file: str, table: "roundtable.Table") -> None:
    """Write the keys that the table sets. It takes its name from the file, and replaces no other table."""
    import tomlkit  # Not needed for --help.

    text = tomlkit.dumps(table.model_dump(mode="json", exclude_unset=True, exclude={"name"})).encode()
    with suppress(OSError):
        path = Path(os.path.expanduser(file))  # noqa: PTH111
        if path.is_file() and path.read_bytes() == text:
            return
    _write_new(file, text)


def _write_new(file: str, content: bytes) -> None:
    path = Path(os.path.expanduser(file))  # noqa: PTH111
    try:
        new = path.open("xb")
    except FileExistsError:
        raise RoundtableError(f"{file} already exists. Give another name.", code="already_exists") from None
    except OSError as error:
        raise _unwritable(file, error) from None
    try:
        with new:
            new.write(content)
    except OSError as error:
        with suppress(OSError):
            path.unlink()  # Half a file would block the next try.
        raise _unwritable(file, error) from None


def _unwritable(file: str, error: OSError) -> RoundtableError:
    return RoundtableError(f"Cannot write {file}: {error.strerror}. Choose another place.", code="io_error")


def _model_line(tried: ModelCheck) -> Text:
    if tried.error is None:
        return styled(("✓ ", "green"), f"The model {tried.model} answers.")
    cause = tried.error.message.removeprefix(f"{tried.model}: ")
    return styled(("✗ ", "red"), f"The model {tried.model} failed ({tried.error.code}): {cause}")
