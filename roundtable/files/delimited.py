"""Splitting CSV and TSV into rows."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec, module_from_spec
from itertools import islice
from types import ModuleType

from roundtable.files.grid import Line

# Ties go to the earlier. Commas are last, since they also turn up in numbers and in prose.
SEPARATORS = "\t;|,"
DECLARED_SEPARATOR = re.compile(r'"?sep=([\t;|,])"?\n', re.IGNORECASE)

_LINE = re.compile(r".*\n|.+")


class QuotingError(Exception):
    """A cell opens with a quote that does not close at its end."""

    def __init__(self, line_number: int) -> None:
        self.line_number = line_number


def _private_csv() -> ModuleType:
    """Load a copy of the csv parser that takes long cells. The shared one's limit belongs to the host program."""
    spec = find_spec("_csv")
    assert spec
    assert spec.loader
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(2**31 - 1)
    return module


_csv = _private_csv()


def split(text: str, separator: str, *, skip_spaces: bool = False, strict: bool = False) -> Iterator[Line]:
    """The rows, each numbered by the line on which it begins. With `strict`, it may raise `QuotingError`."""
    lines = (line[0] for line in _LINE.finditer(text))  # StringIO would take four bytes a character.
    reader = _csv.reader(lines, delimiter=separator, skipinitialspace=skip_spaces, strict=strict)
    number = 1
    try:
        for cells in reader:
            yield Line(number, cells)
            number = reader.line_num + 1
    except _csv.Error:
        raise QuotingError(number) from None


def fit(sample: str, separator: str) -> int:
    """How many rows this separator splits into the same number of cells. `csv.Sniffer` trips on titles."""
    widths = Counter[int]()
    with suppress(QuotingError):
        for line in islice(split(sample, separator, skip_spaces=True, strict=True), 200):
            widths[len(line.cells)] += len(line.cells) > 1
    return max(widths.values(), default=0)
