"""Real child processes that start quickly, because they fork from one that has the imports done."""

import asyncio
import multiprocessing

CONTEXT = multiprocessing.get_context("forkserver")
_LOADED_LATE = [
    "aiosqlite",
    "sqlalchemy.dialects.sqlite.aiosqlite",
    "alembic.command",
    "jsonschema",
    "roundtable_store.postgres",
    "roundtable.runtime.workers.temporal.worker",
]
CONTEXT.set_forkserver_preload(["roundtable.api", "tests.support.panel", "tests.support.warm", *_LOADED_LATE])


def spawn(function, *arguments):
    """Start a process that runs an async function of a test module."""
    process = CONTEXT.Process(target=_main, args=(function, arguments), daemon=True)
    process.start()
    return process


async def exit_code(process):
    await asyncio.to_thread(process.join)
    return process.exitcode


def _main(function, arguments):
    asyncio.run(function(*arguments))
