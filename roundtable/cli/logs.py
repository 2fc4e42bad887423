"""The log of a command that runs unattended."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from roundtable.cli.channel import Channel
from roundtable.cli.output import Output
from roundtable.domain.errors import RoundtableError


@contextmanager
def logging_to(out: Output) -> Iterator[None]:
    """Log to stderr from INFO up, in place of notes. Handlers and levels that an --app has set win."""
    root, ours = logging.getLogger(), logging.getLogger("roundtable")
    handler, level = _Lines(out.stderr), ours.level
    if not (root.handlers or any(other is not out.warnings for other in ours.handlers)):
        root.addHandler(handler)
        ours.setLevel(level or logging.INFO)
    ours.removeHandler(out.warnings)
    propagated, ours.propagate = ours.propagate, True
    try:
        yield
    finally:
        ours.propagate = propagated
        ours.addHandler(out.warnings)
        ours.setLevel(level)
        root.removeHandler(handler)


class _Lines(logging.Handler):
    def __init__(self, channel: Channel) -> None:
        super().__init__()
        self._channel = channel
        self.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S%z"))

    def emit(self, record: logging.LogRecord) -> None:
        # Further lines are indented, so that no text can pass for a record of its own.
        with suppress(RoundtableError):  # A full disk under the log must not fail a run.
            self._channel.write("\n    ".join(self.format(record).splitlines()) + "\n")
