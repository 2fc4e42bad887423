"""The Roundtable that a command works on, as --db, --app and --url describe it."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import roundtable
from roundtable.cli.options import Options
from roundtable.cli.output import Output
from roundtable.cli.user_app import load_app
from roundtable.domain.errors import InvalidInputError, NotFoundError
from roundtable.domain.runs import Run
from roundtable.domain.urls import sqlite_file, without_password

if TYPE_CHECKING:
    from roundtable.client import RemoteRoundtable
    from roundtable.runtime.engine import Engine

AnyRoundtable: TypeAlias = "roundtable.Roundtable | RemoteRoundtable"
T = TypeVar("T")


class NoDatabaseError(NotFoundError):
    pass


@asynccontextmanager
async def opened(
    options: Options, out: Output, *, create: bool = False, detach: bool = False
) -> AsyncIterator[AnyRoundtable]:
    try:
        async with remote(options) or opened_here(options, create=create, detach=detach) as rt:
            yield rt
    except NoDatabaseError:
        raise
    except NotFoundError:
        out.next_step = out.next_step or options.hints.to("To list the runs", "runs")
        raise


async def listed(options: Options, out: Output, query: Callable[[AnyRoundtable], Awaitable[list[T]]]) -> list[T]:
    """What the query finds. Where there is no database, that is nothing."""
    try:
        async with opened(options, out) as rt:
            return await query(rt)
    except NoDatabaseError:
        return []


@asynccontextmanager
async def opened_here(
    options: Options, *, create: bool = False, detach: bool = False
) -> AsyncIterator["roundtable.Roundtable"]:
    """Open the database itself, and refuse a server. With ROUNDTABLE_URL set, the default one is hardly meant."""
    if options.chosen_url is not None:
        raise _not_remote()
    async with unopened(options, detach=detach) as rt:
        if not create and (file := _missing(rt)):
            raise NoDatabaseError(f"There is no database at {file}. Name yours with --db or ROUNDTABLE_DB.")
        async with rt:
            yield rt


@asynccontextmanager
async def opened_for_dry_run(options: Options, *, detach: bool) -> AsyncIterator[AnyRoundtable]:
    """Open what a dry run needs. Where there is no database, an empty one stands in, and is removed."""
    if server := remote(options):
        async with server:
            yield server
        return
    with TemporaryDirectory() as folder:
        async with unopened(options, detach=detach) as rt:
            if _missing(rt):
                engine_of(rt).db = Path(folder, "empty.db")
            async with rt:
                yield rt


@asynccontextmanager
async def unopened(options: Options, *, detach: bool = False) -> AsyncIterator["roundtable.Roundtable"]:
    """A Roundtable that has not touched its database. With `detach` it leaves the runs to workers."""
    from roundtable.api import DEFAULT_DB, Roundtable  # Slow to import, and --help has no need of it.

    if options.url is not None:
        raise _not_remote()
    chosen = options.chosen_db
    db = DEFAULT_DB if chosen is None else chosen
    rt = Roundtable(db) if options.app is None else await load_app(options.app, db)
    try:
        if chosen is not None and (_file(engine_of(rt).db) or engine_of(rt).db) != (_file(chosen) or chosen):
            source = "ROUNDTABLE_DB" if options.db is None else "--db"
            raise InvalidInputError(
                f"{source} names {without_password(chosen)}, but --app {options.app} uses "
                f"{without_password(os.fspath(engine_of(rt).db))}. Leave out {source}, "
                "or give the factory a parameter for the database and pass it to Roundtable."
            )
        if detach:
            engine_of(rt).drives = False
        yield rt
    finally:
        await rt.close()


def engine_of(rt: "roundtable.Roundtable") -> "Engine":
    from roundtable import api

    return api.engine_of(rt)


async def start_to_drive(rt: AnyRoundtable, table: str | None, task: str, **options: Any) -> Run:
    """The first half of `run`, so that the command can show the run while it goes on."""
    from roundtable.client import RemoteRoundtable

    if isinstance(rt, RemoteRoundtable):
        return await rt.start(table, task, **options)
    from roundtable.runtime.requests import LaunchRequest

    return await engine_of(rt).start(LaunchRequest(table, task, **options), will_drive=True)


async def models_of(rt: AnyRoundtable, run: Run) -> list[str]:
    """The models that the run's agents use. A server tells only of those that have spoken."""
    from roundtable.client import RemoteRoundtable
    from roundtable.report.wording import models_in

    if isinstance(rt, RemoteRoundtable):
        return models_in([event async for event in rt.events(run.id)])
    return await engine_of(rt).models_of(run.id)


async def resume_to_drive(rt: AnyRoundtable, run_id: str) -> Run:
    """The first half of `resume`."""
    from roundtable.client import RemoteRoundtable

    if isinstance(rt, RemoteRoundtable):
        return await rt._requeue(run_id)
    return await engine_of(rt).resume(run_id, will_drive=True)


def _not_remote() -> InvalidInputError:
    return InvalidInputError(
        "This command does not work over HTTP, as --url or ROUNDTABLE_URL asks. Run it on the server, with --db.",
        code="not_remote",
    )


def _missing(rt: "roundtable.Roundtable") -> Path | None:
    """The database's file, if there is none yet."""
    file = _file(engine_of(rt).db)
    # Unlike Path.exists, this never raises; and a path that cannot be read holds no runs for us.
    return file if file and not os.path.exists(file) else None  # noqa: PTH110


def _file(db: str | os.PathLike[str]) -> Path | None:
    """The file that a path or an SQLite URL names. The library judges anything else."""
    name = sqlite_file(os.fspath(db))
    # Unlike Path.expanduser, this does not raise for an unknown user.
    return None if name in ("", ":memory:") else Path(os.path.expanduser(name)).resolve()  # noqa: PTH111


def remote(options: Options) -> "RemoteRoundtable | None":
    """The server that --url names, if any. Its key comes from the environment, so no list of processes shows it."""
    is_local = options.db is not None or options.app is not None
    if is_local and options.url is not None:
        raise InvalidInputError("A server has its own database and models. Give --url without --db and --app.")
    if not is_local and options.url is None and os.environ.get("ROUNDTABLE_URL") and options.chosen_db:
        raise InvalidInputError("Both ROUNDTABLE_URL and ROUNDTABLE_DB are set. Choose one with --url or --db.")
    if (url := options.chosen_url) is None:
        return None
    if not (key := os.environ.get("ROUNDTABLE_API_KEY")):
        advice = "On the server, `roundtable keys create --user NAME --db FILE` makes one."
        raise InvalidInputError(f"Set ROUNDTABLE_API_KEY to a key for this server. {advice}", code="missing_key")
    from roundtable.client import RemoteRoundtable  # Slow to import, and --help has no need of it.

    return RemoteRoundtable(url, api_key=key)


def is_remote(rt: object) -> bool:
    from roundtable.client import RemoteRoundtable

    return isinstance(rt, RemoteRoundtable)
