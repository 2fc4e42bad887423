"""What a command does with log records: it shows warnings, or writes a whole log if it runs unattended."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

from roundtable.cli.output import Output, Stream
from roundtable.cli.text import styled
from roundtable.domain.errors import RoundtableError
from roundtable.telemetry.logs import logger


def showing_warnings(out: Output) -> AbstractContextManager[None]:
    """Print the library's warnings through `out`, so that they do not tear the live view."""
    return diverted(logger, _Warnings(out))


@contextmanager
def diverted(source: logging.Logger, handler: logging.Handler) -> Iterator[None]:
    """Send a logger's records to this handler, in place of its parents' handlers."""
    propagated = source.propagate
    source.propagate = False
    source.addHandler(handler)
    try:
        yield
    finally:
        source.removeHandler(handler)
        source.propagate = propagated


@contextmanager
def logging_to(out: Output) -> Iterator[None]:
    """Log to stderr from INFO up, within `showing_warnings`. Handlers and levels that an --app has set win."""
    warnings = next(one for one in logger.handlers if isinstance(one, _Warnings))
    lines = _Lines(out.stderr)
    level = logger.level
    logger.removeHandler(warnings)
    logger.propagate = True
    if not logger.hasHandlers():
        logging.root.addHandler(lines)
        logger.setLevel(level or logging.INFO)
    try:
        yield
    finally:
        logging.root.removeHandler(lines)
        logger.setLevel(level)
        logger.propagate = False
        logger.addHandler(warnings)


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
            self._out.inform(styled(("Note: ", "yellow"), message))


class _Lines(logging.Handler):
    def __init__(self, stream: Stream) -> None:
        super().__init__()
        self._stream = stream
        self.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S%z"))

    def emit(self, record: logging.LogRecord) -> None:
        # Further lines are indented, so that no text can pass for a record of its own.
        with suppress(RoundtableError):  # A full disk under the log must not fail a run.
            self._stream.write("\n    ".join(self.format(record).splitlines()) + "\n")
