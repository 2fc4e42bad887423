"""Ctrl-C and SIGTERM. The first cancels the command, so that it cleans up; a second does not wait for that."""

import asyncio
import os
import signal
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from roundtable.cli import status

T = TypeVar("T")


_RECEIVED = ContextVar[Sequence[int]]("received", default=())


class Stopped(BaseException):
    """A signal ended the command. Like KeyboardInterrupt it is no `Exception`, so that no handler swallows it."""

    def __init__(self, number: int) -> None:
        self.signal = number


def run_until_stopped(command: Coroutine[Any, Any, T], on_forced_exit: Callable[[], None]) -> T:
    """Run the command in an event loop of its own. Raises `Stopped` if a signal ended it."""
    received: list[int] = []
    _RECEIVED.set(received)

    def stop(number: int) -> None:
        if received:
            on_forced_exit()
            os._exit(status.SIGNALLED + number)  # The store survives any crash, so this loses nothing.
        received.append(number)
        if not loop.is_closed():
            loop.call_soon_threadsafe(task.cancel)

    runner = asyncio.Runner()
    loop = runner.get_loop()
    task = loop.create_task(command)
    with _handling(stop), runner:
        try:
            return loop.run_until_complete(task)
        except asyncio.CancelledError:
            raise Stopped(received[0] if received else signal.SIGINT) from None


def is_ctrl_c() -> bool:
    """Whether the command is being stopped by a person, who can press it again."""
    return signal.SIGINT in _RECEIVED.get()


@contextmanager
def interruptible() -> Iterator[None]:
    """Let a signal interrupt code that blocks the event loop, and so would not notice a cancellation."""

    def stop(number: int) -> None:
        raise Stopped(number)

    with _handling(stop):
        yield


async def to_the_end(step: Awaitable[T]) -> T:
    """Finish the step even if a signal comes meanwhile, and stop only then."""
    task = asyncio.ensure_future(step)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await task
        raise


@contextmanager
def _handling(stop: Callable[[int], None]) -> Iterator[None]:
    numbers = (signal.SIGINT, signal.SIGTERM)
    before = [signal.signal(number, lambda received, _: stop(received)) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)
