"""One standard stream, which may be a terminal, a file in any encoding, or a pipe that has closed."""

import codecs
import io
import os
from typing import IO, TextIO

from rich.console import Console, RenderableType

from roundtable.cli.text import safe
from roundtable.domain.errors import RoundtableError

# Lines for a pipe or a file are never wrapped.
_ENDLESS = 1_000_000
_IN_ASCII = str.maketrans({"…": "...", "·": "-", "✓": "+", "✗": "x", "›": ">", "•": "*", "─": "-", "│": "|"})


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    missing = error.object[error.start : error.end].translate(_IN_ASCII)
    return missing.encode("ascii", "backslashreplace").decode(), error.end


codecs.register_error("roundtable", _spell_out)


class _Console(Console):
    def on_broken_pipe(self) -> None:
        self.quiet = True
        _discard(self.file)


class Channel:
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
        """None where there is no limit."""
        return self.console.width if self.is_terminal else None

    def print(self, *blocks: RenderableType) -> None:
        """Each block on its own lines: laid out for a terminal, and plain for anything else."""
        for block in blocks:
            if self.is_terminal:
                self.console.print(block, crop=False)
            else:
                lines = self.console.render_lines(block, self.console.options.update(width=_ENDLESS), pad=False)
                self.write("".join("".join(part.text for part in line).rstrip() + "\n" for line in lines))

    def write(self, text: str) -> None:
        """Text as it is, tabs and all, but safe."""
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
