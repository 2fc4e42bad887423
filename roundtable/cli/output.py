"""Where a command's words go: results to stdout, and all else to stderr."""

import codecs
import io
import json
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, Any, TextIO

from pydantic import BaseModel
from rich.console import Console, RenderableType

from roundtable.cli import keyboard
from roundtable.cli.hints import Hint
from roundtable.cli.text import safe, styled
from roundtable.domain.errors import RoundtableError

# Lines for a pipe or a file are never wrapped.
_UNLIMITED_WIDTH = 1_000_000
_IN_ASCII = str.maketrans({"…": "...", "·": "-", "✓": "+", "✗": "x", "›": ">", "•": "*", "─": "-", "│": "|"})

Document = BaseModel | Sequence[BaseModel] | dict[str, Any]

_SHOW_CURSOR = "\x1b[?25h"


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    missing = error.object[error.start : error.end].translate(_IN_ASCII)
    return missing.encode("ascii", "backslashreplace").decode(), error.end


codecs.register_error("roundtable", _spell_out)


class _Console(Console):
    def on_broken_pipe(self) -> None:
        self.quiet = True
        _discard(self.file)


class Stream:
    """One standard stream, which may be a terminal, a file in any encoding, or a pipe that has closed."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream = stream or io.StringIO()
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="roundtable")
        self.is_terminal = stream.isatty()
        self.console = _Console(
            file=stream, force_terminal=self.is_terminal, markup=False, emoji=False, highlight=False
        )

    @property
    def can_redraw(self) -> bool:
        return self.is_terminal and not self.console.is_dumb_terminal

    @property
    def width(self) -> int | None:
        """The terminal's width, or None where there is no limit."""
        return self.console.width if self.is_terminal else None

    def print(self, *blocks: RenderableType) -> None:
        """Print each block on its own lines: laid out for a terminal, and plain for anything else."""
        for block in blocks:
            if self.is_terminal:
                self.console.print(block, crop=False)
            else:
                lines = self.console.render_lines(block, self.console.options.update(width=_UNLIMITED_WIDTH), pad=False)
                self.write("".join("".join(part.text for part in line).rstrip() + "\n" for line in lines))

    def write(self, text: str) -> None:
        """Write text as it is, tabs and all, but safe."""
        try:
            self._stream.write(safe(text))
            self._stream.flush()
        except OSError as error:
            _discard(self._stream)
            # A reader that has seen enough, such as `head`, is no reason to stop or to complain.
            if not isinstance(error, BrokenPipeError):
                raise RoundtableError(f"Cannot write the output: {error.strerror}.", code="io_error") from None


def _discard(stream: IO[str]) -> None:
    """Send the rest nowhere, or Python would fail again when it flushes at exit."""
    with open(os.devnull, "w") as nowhere:  # noqa: PTH123
        os.dup2(nowhere.fileno(), stream.fileno())


class Output:
    def __init__(self, *, as_json: bool) -> None:
        self.as_json = as_json
        self.stdout = Stream(sys.stdout)
        self.stderr = Stream(sys.stderr)
        # What to tell the user if the command ends early, by a refusal or a signal.
        self.next_step: Hint | None = None
        self._has_document = False

    @property
    def can_ask(self) -> bool:
        return self.stderr.is_terminal and keyboard.is_attended() and not self.as_json

    def result(self, document: Document, *blocks: RenderableType) -> None:
        """Print the document under --json, and otherwise the blocks."""
        if self.as_json:
            self._print_json(document)
        else:
            self.stdout.print(*blocks)

    def inform(self, *blocks: RenderableType) -> None:
        self.stderr.print(*blocks)

    def suggest(self, *blocks: RenderableType) -> None:
        """Say what to do next. A program that reads JSON has no use for it."""
        if not self.as_json:
            self.inform(*blocks)

    def refuse(self, code: str, message: str) -> None:
        self._end_early(code, message, styled((f"Error ({code}): ", "bold red"), message))

    def stopped(self) -> None:
        if self.stderr.is_terminal:
            self.inform("")  # Leave the line on which the terminal wrote ^C.
        self._end_early("interrupted", "Stopped.", styled("Stopped.", style="bold yellow"))

    def stopped_by_force(self) -> None:
        """Say so from a signal handler. The words go around Python's buffers, which may be in use."""
        cursor = _SHOW_CURSOR if self.stderr.is_terminal else ""
        with suppress(OSError):
            os.write(2, f"{cursor}\nStopped. {safe(str(self.next_step or ''))}\n".encode())

    def _end_early(self, code: str, message: str, headline: RenderableType) -> None:
        with suppress(RoundtableError):  # The output itself may be what failed.
            self.inform(headline, *filter(None, [self.next_step]))
            self.result({"error": {"code": code, "message": f"{message} {self.next_step or ''}".rstrip()}})

    def _print_json(self, document: Document) -> None:
        if not self._has_document:
            self._has_document = True
            # In ASCII it is safe for any terminal and any encoding, and loses nothing.
            text = json.dumps(document, indent=2, default=lambda model: model.model_dump(mode="json"))
            self.stdout.write(text + "\n")
