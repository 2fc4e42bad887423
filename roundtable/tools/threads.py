"""Blocking work, off the event loop."""

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

T = TypeVar("T")


async def call_function(fn: Callable[[], Any]) -> Any:
    """Call a user's function: here if it is async, and otherwise in a thread."""
    result = fn() if inspect.iscoroutinefunction(fn) else await in_thread(fn)
    try:
        return await result if inspect.isawaitable(result) else result
    except SystemExit as error:  # It would end the event loop, and every run on it.
        raise RuntimeError(f"SystemExit: {error}") from error


async def in_thread(work: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, but work that hangs neither fills a shared pool nor holds up the exit."""
    done: Future[T] = Future()
    done.set_running_or_notify_cancel()

    def run() -> None:
        try:
            done.set_result(work())
        except (StopIteration, SystemExit) as error:
            # A future cannot carry the first, and the second would end the whole process.
            done.set_exception(RuntimeError(f"{type(error).__name__}: {error}"))
        except BaseException as error:
            done.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    return await asyncio.wrap_future(done)
