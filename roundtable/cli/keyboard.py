"""Reading stdin, without keeping a signal or the event loop waiting."""

import asyncio
import codecs
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader
from typing import cast

from roundtable.cli.stopping import interruptible
from roundtable.domain import limits
from roundtable.domain.errors import InvalidInputError, TooLargeError

_MOST_BYTES = 4 * limits.TASK_CHARS + len(codecs.BOM_UTF8)


def read_all() -> str:
    raw = b"" if sys.stdin is None else _read_up_to(_MOST_BYTES)
    if len(raw) > _MOST_BYTES:
        raise TooLargeError(f"The task is longer than the limit of {limits.TASK_CHARS:,} characters.")
    try:
        return raw.decode("utf-16" if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidInputError("The task on stdin is not UTF-8 text. Convert it first.") from None


def read_piped() -> bytes:
    """What was piped or redirected to the command. At a terminal that is nothing."""
    if sys.stdin is None or sys.stdin.isatty() or not sys.stdin.readable():
        return b""
    if len(raw := _read_up_to(limits.SOURCE_BYTES)) > limits.SOURCE_BYTES:
        raise TooLargeError(f"The piped input is larger than a source's limit of {limits.SOURCE_BYTES:,} bytes.")
    return raw


def is_pipe() -> bool:
    """Whether another program writes to the command's input. A file and /dev/null can seek, and a pipe cannot."""
    return sys.stdin is not None and not sys.stdin.isatty() and not sys.stdin.seekable()


def _read_up_to(most: int) -> bytes:
    """All of stdin, or else a little more than `most` bytes."""
    raw = bytearray()
    stdin = cast(BufferedReader, sys.stdin.buffer)
    with interruptible():
        # In pieces, since Python attends to signals only between its own steps.
        while len(raw) <= most and (piece := stdin.read1()):
            raw += piece
    return bytes(raw)


def is_attended() -> bool:
    """Whether `read_line` can reach a person."""
    return os.name == "posix" and sys.stdin is not None and sys.stdin.isatty()


def forget_typing() -> None:
    """Drop the keys pressed so far: they were not meant for the next question, or for the shell."""
    import termios

    termios.tcflush(sys.stdin, termios.TCIFLUSH)


@contextmanager
def single_keys() -> Iterator[None]:
    """Let `read_key` see each key as it is pressed. Earlier ones are dropped: they were not meant for this row."""
    import termios
    import tty

    before = termios.tcgetattr(sys.stdin)
    tty.setcbreak(sys.stdin, termios.TCSAFLUSH)
    try:
        yield
    finally:
        with suppress(termios.error):  # The terminal may have gone.
            termios.tcsetattr(sys.stdin, termios.TCSANOW, before)


async def read_key() -> str:
    """What one key sent, which for an arrow is several characters. Raises EOFError at the end of input."""
    if (typed := await _read()) in (b"", b"\x04"):
        raise EOFError
    return typed.decode(sys.stdin.encoding, "replace")


async def read_line() -> str | None:
    """A line from the terminal, or None at the end of input."""
    line = b""
    while not line.endswith(b"\n"):
        if not (typed := await _read()):
            return None
        line += typed
    return line.decode(sys.stdin.encoding, "replace").strip()


async def _read() -> bytes:
    """Wait for what the terminal sends next. That is nothing at the end of input, or if the terminal has gone."""
    loop = asyncio.get_running_loop()
    ready = asyncio.Event()
    terminal = sys.stdin.fileno()
    loop.add_reader(terminal, ready.set)
    try:
        await ready.wait()
        return os.read(terminal, 65_536)
    except OSError:
        return b""
    finally:
        loop.remove_reader(terminal)
