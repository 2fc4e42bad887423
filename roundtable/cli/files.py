"""The files that commands write. Each replaces only an earlier one of its own kind."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from roundtable.domain.errors import RoundtableError

STDOUT = "-"
_HEAD_BYTES = 8192


@dataclass(frozen=True, slots=True)
class FileKind:
    name: str
    # How every file of this kind begins.
    beginning: re.Pattern[str]

    def check(self, path: Path) -> None:
        """Refuse a path that holds something else. An empty file, as from mktemp, holds nothing."""
        if os.path.exists(path) and not self._may_replace(path):  # noqa: PTH110
            raise RoundtableError(
                f"{path} exists and is not {self.name}, so it is left as it is. Choose another file.",
                code="already_exists",
            )

    def write(self, path: Path, text: str) -> None:
        from roundtable.batch.sheets.replacing import replacing  # Not needed for --help.

        self.check(path)
        with replacing(path) as stream:
            stream.write(text.encode())

    def _may_replace(self, path: Path) -> bool:
        if not path.is_file():
            return False
        try:
            with path.open("rb") as stream:
                head = stream.read(_HEAD_BYTES).decode("utf-8-sig", "replace")
        except OSError:
            return False
        return not head or bool(self.beginning.match(head.replace("\r\n", "\n")))


CALIBRATION = FileKind("a calibration", re.compile(r'\s*\{\s*"format":\s*"roundtable\.calibration"'))
EXPORT = FileKind("an exported run", re.compile(r'\s*\{\s*"format":\s*"roundtable\.run"'))
REPORT = FileKind(
    "a Roundtable report",
    re.compile(
        r"<!doctype html>\n(?:<.*\n)*<title>.* · Roundtable</title>"
        r"|# .*\n\n- \*\*Rows:\*\* \d"
        r"|# .*\n\n.* · table .* · run \w"
    ),
)


def report_beside(output: str, suffix: str = ".html") -> Path:
    return Path(output).with_suffix(f".report{suffix}")


def report_of_batch(name: str, out: str | None, suffix: str = ".html") -> Path:
    """Beside the batch's output, or in the current folder if it has none."""
    return report_beside(out or f"batch-{Path(name).name}.csv", suffix)
