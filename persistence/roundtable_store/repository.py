"""What every repository has: a way to read, and the writer."""

from roundtable_store.reader import Reader
from roundtable_store.writer import Writer


class Repository:
    """Methods that take a `Transaction` are parts of a write. The others read what is committed."""

    def __init__(self, reader: Reader, writer: Writer) -> None:
        self._read = reader.read
        self._writer = writer
