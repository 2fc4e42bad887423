"""CSV and TSV."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from roundtable.tools.sources.documents import Extracted
from roundtable.tools.sources.readers.rows import tabulate

# Ties go to the earlier. Commas are last, since they also turn up in numbers and in prose.
SEPARATORS = "\t;|,"
EXCEL_HINT = re.compile(r'"?sep=([\t;|,])"?\n', re.IGNORECASE)


def read(text: str) -> Extracted:
    if hint := EXCEL_HINT.match(text):
        text, separator = text[hint.end() :], hint[1]
    else:
        separator = max(SEPARATORS, key=lambda separator: fit(text[:65_536], separator))
    try:
        return tabulate([("", _rows(text, separator))])
    except csv.Error:
        # With broken quoting, values could land under the wrong headings. Plain lines lose nothing.
        return Extracted(text)


def _rows(text: str, separator: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)


def fit(sample: str, separator: str) -> int:
    """How many rows this separator splits into the same number of cells. `csv.Sniffer` trips on titles."""
    widths = Counter[int]()
    with suppress(csv.Error):
        for row in islice(_rows(sample, separator), 200):
            widths[len(row)] += len(row) > 1
    return max(widths.values(), default=0)
