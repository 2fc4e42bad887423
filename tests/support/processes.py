"""Real child processes that start quickly, because they fork from one that has the imports done."""

import asyncio
import multiprocessing

CONTEXT = multiprocessing.get_context("forkserver")
_IMPORTS = [
    "tests.cli.processes",
    "tests.runtime.test_crash",  # It starts hundreds.
    "tests.flows.test_crash",
    "roundtable.cli.app",
    "roundtable_store.postgres",
    "roundtable.runtime.workers.temporal.worker",
]
CONTEXT.set_forkserver_preload([*_IMPORTS, "tests.support.warm"])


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
