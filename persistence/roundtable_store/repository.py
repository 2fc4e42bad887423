"""What every repository has: a way to read, and the writer."""

from collections.abc import Collection, Iterator
from typing import TypeVar

from roundtable_store.reader import Reader
from roundtable_store.writer import Writer

T = TypeVar("T")

_PER_STATEMENT = 5000


class Repository:
    """Methods that take a `Transaction` are parts of a write. The others read what is committed."""

    def __init__(self, reader: Reader, writer: Writer) -> None:
        self._read = reader.read
        self._writer = writer


def in_parts(values: Collection[T]) -> Iterator[list[T]]:
    """Few enough at a time to be the parameters of one statement."""
    listed = list(values)
    for start in range(0, len(listed), _PER_STATEMENT):
        yield listed[start : start + _PER_STATEMENT]
