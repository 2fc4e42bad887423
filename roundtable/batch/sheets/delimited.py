"""A CSV or TSV file as a sheet."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from roundtable.batch.sheets.grid import header_in, sheet_from, table_header
from roundtable.batch.sheets.sheet import TASK_COLUMNS, Sheet, Style
from roundtable.domain.errors import InvalidInputError
from roundtable.files.cells import is_blank
from roundtable.files.delimited import DECLARED_SEPARATOR, SEPARATORS, QuotingError, fit, split
from roundtable.files.grid import Line, head_of

_SAMPLE = 1_000_000
_WHOLE_LINE = re.compile(r'(?:"((?:[^"]|"")*+)" *|(.*))(?:\n|\Z)')
_IN_PROSE = re.compile(r"[,;|] |(?<=\d),(?=\d{3}\b)")


def read(text: str, hints: Sequence[str], origin: str) -> Sheet:
    if declared := DECLARED_SEPARATOR.match(text):
        text = "\n" + text[declared.end() :]  # So that lines keep their numbers.
    separator = _separator(text[:_SAMPLE], declared[1] if declared else SEPARATORS, hints)
    if separator is None:
        sheet = sheet_from(list(_whole_lines(text)), hints, origin)
        return replace(sheet, style=Style(declared[1])) if declared else sheet
    lines = _lines(text, separator, origin)
    if separator != "\t" and (header := header_in(lines, hints, origin)):
        _refuse_overflow(lines, header, separator, origin)
    # As a spreadsheet numbers them: a cell may hold many lines.
    rows = [Line(number, line.cells) for number, line in enumerate(lines, 1)]
    return replace(sheet_from(rows, hints, origin), style=Style(separator))


def _separator(sample: str, candidates: str, hints: Sequence[str]) -> str | None:
    """The separator, or None if the file is one column, whose commas belong to its tasks."""
    heads = {separator: head_of(split(sample, separator, skip_spaces=True)) for separator in candidates}
    headers = {separator: header for separator in heads if (header := table_header(heads[separator], hints))}
    if not headers:
        return next((separator for separator in heads if _is_regular(sample, separator)), None)

    def merit(separator: str) -> tuple[int, bool, int]:
        header = headers[separator]
        return header.count_of([*hints, *TASK_COLUMNS]), len(header.cells) > 1, fit(sample, separator)

    best = max(headers, key=merit)
    return best if len(headers[best].cells) > 1 else None


def _is_regular(sample: str, separator: str) -> bool:
    """Whether nearly every line has this separator, and not as prose has it."""
    head = head_of(split(_IN_PROSE.sub(" ", sample), separator))
    return sum(len(line.cells) > 1 for line in head) > 0.8 * len(head)


def _lines(text: str, separator: str, origin: str) -> list[Line]:
    # Spaces after a separator belong to the cell, unless they stand before its opening quote.
    spaced = bool(re.search(rf'{re.escape(separator)} +"(?!")', text)) and any(
        re.match(' +"', str(cell)) for line in split(text, separator) for cell in line.cells
    )
    try:
        return list(split(text, separator, skip_spaces=spaced, strict=True))
    except QuotingError as error:
        if separator == "\t":  # Many programs write TSV with no quoting at all.
            return [Line(number, line.split("\t")) for number, line in enumerate(text.split("\n"), 1)]
        raise InvalidInputError(
            f"{origin}, line {error.line_number}: a cell opens with a quote that does not close at its end. "
            'Put the whole cell in quotes, and double each quote inside it ("").'
        ) from None


def _whole_lines(text: str) -> Iterator[Line]:
    for number, match in enumerate(_WHOLE_LINE.finditer(text), 1):
        yield Line(number, [match[2] if match[1] is None else match[1].replace('""', '"')])


def _refuse_overflow(lines: Sequence[Line], header: Line, separator: str, origin: str) -> None:
    width = len(header.cells)
    for line in lines:
        if line.number > header.number and not all(map(is_blank, line.cells[width:])):
            raise InvalidInputError(
                f"{origin}, line {line.number}: the row has {len(line.cells)} cells, but the header on line "
                f"{header.number} has {width}. Put quotes around a cell that holds '{separator}', "
                "or give the extra column a header."
            )
