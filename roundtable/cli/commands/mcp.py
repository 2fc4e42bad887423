"""The command that an MCP client starts."""

import asyncio
import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from roundtable.cli.opening import engine_of, opened_here
from roundtable.cli.options import DEFAULTS, Model, Options, Out, repeatable
from roundtable.domain.errors import InvalidInputError, missing_extra
from roundtable.domain.limits import NO_CAP


async def mcp(
    *,
    table: Annotated[list[str] | None, repeatable("FILE|NAME")] = None,
    model: Model = None,
    root: Annotated[list[str] | None, repeatable("DIR")] = None,
    options: Options = DEFAULTS,
    out: Out,
) -> None:
    """Be an MCP server on stdin and stdout, with a tool for each table.

    Args:
        table: A table to offer. Repeat it for more. By default the built-in ones.
        root: A folder whose files may be sources, besides the client's roots. It may be repeated.
    """
    from roundtable.doors.operations import Doors, files_folder
    from roundtable.runtime.service.catalog import Catalog

    try:
        from roundtable.doors.mcp.stdio import serve_stdio
    except ImportError:
        raise missing_extra("mcp", "The MCP server") from None
    folders = [_folder(name) for name in root or ()]
    async with opened_here(options, create=True) as rt:
        engine = engine_of(rt)
        catalog = Catalog(engine, table or (), [model] if model else (), files_folder(engine.db, None))
        with suppress(asyncio.CancelledError):  # A signal is how a server ends.
            await serve_stdio(
                Doors(engine=engine, catalog=catalog, quota_bytes=NO_CAP, has_worker=True, drives=True), folders
            )


def _folder(name: str) -> Path:
    if not os.path.isdir(path := os.path.expanduser(name)):  # noqa: PTH111, PTH112
        raise InvalidInputError(f"--root takes a folder, and '{name}' is none.")
    return Path(path).resolve()
