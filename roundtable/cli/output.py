"""Where a command's words go: results to stdout, and all else to stderr."""

import json
import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from pydantic import BaseModel
from rich.console import RenderableType

from roundtable.cli import keyboard
from roundtable.cli.channel import Channel
from roundtable.cli.hints import Hint
from roundtable.cli.text import safe, styled
from roundtable.domain.errors import RoundtableError

Document = BaseModel | Sequence[BaseModel] | dict[str, Any]

_SHOW_CURSOR = "\x1b[?25h"


class Output:
    def __init__(self, *, as_json: bool) -> None:
        self.as_json = as_json
        self.stdout, self.stderr = Channel(sys.stdout), Channel(sys.stderr)
        # What to tell the user if the command ends early, by a refusal or a signal.
        self.way_on: Hint | None = None
        self.warnings = _Warnings(self)
        self._has_document = False

    @property
    def can_ask(self) -> bool:
        return self.stderr.is_terminal and keyboard.is_attended() and not self.as_json

    def result(self, document: Document, *blocks: RenderableType) -> None:
        """The document under --json, and otherwise the blocks."""
        if self.as_json:
            self._print_json(document)
        else:
            self.stdout.print(*blocks)

    def note(self, *blocks: RenderableType) -> None:
        self.stderr.print(*blocks)

    def suggest(self, *blocks: RenderableType) -> None:
        """A note on what to do next. A program that reads JSON has no use for it."""
        if not self.as_json:
            self.note(*blocks)

    def refuse(self, code: str, message: str) -> None:
        self._end_early(code, message, styled((f"Error ({code}): ", "bold red"), message))

    def stopped(self) -> None:
        if self.stderr.is_terminal:
            self.note("")  # Leave the line on which the terminal wrote ^C.
        self._end_early("interrupted", "Stopped.", styled("Stopped.", style="bold yellow"))

    def abandon(self) -> None:
        """Last words, from a signal handler. They go around Python's buffers, which may be in use."""
        cursor = _SHOW_CURSOR if self.stderr.is_terminal else ""
        with suppress(OSError):
            os.write(2, f"{cursor}\nStopped. {safe(str(self.way_on or ''))}\n".encode())

    @contextmanager
    def noting_warnings(self) -> Iterator[None]:
        """Print the library's warnings as notes, so that they do not tear the live view."""
        logger = logging.getLogger("roundtable")
        propagated, logger.propagate = logger.propagate, False
        logger.addHandler(self.warnings)
        try:
            yield
        finally:
            logger.removeHandler(self.warnings)
            logger.propagate = propagated

    def _end_early(self, code: str, message: str, headline: RenderableType) -> None:
        with suppress(RoundtableError):  # The output itself may be what failed.
            self.note(headline, *filter(None, [self.way_on]))
            self.result({"error": {"code": code, "message": f"{message} {self.way_on or ''}".rstrip()}})

    def _print_json(self, document: Document) -> None:
        if not self._has_document:
            self._has_document = True
            # In ASCII it is safe for any terminal and any encoding, and loses nothing.
            text = json.dumps(document, indent=2, default=lambda model: model.model_dump(mode="json"))
            self.stdout.write(text + "\n")


class _Warnings(logging.Handler):
    def __init__(self, out: Output) -> None:
        super().__init__(logging.WARNING)
        self._out = out
        self._seen: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        # Without its run's id, so that a batch says it once.
        message = self.format(record).removeprefix(f"Run {getattr(record, 'run_id', None)}: ")
        if message not in self._seen:
            self._seen.add(message)
            self._out.note(styled(("Note: ", "yellow"), message))
