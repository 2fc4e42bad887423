"""From a row to its task."""

import re
from collections.abc import Callable, Collection

from roundtable.batch.sheets.sheet import TASK_COLUMNS, Row, Sheet, header_of, listed
from roundtable.domain.errors import InvalidInputError
from roundtable.files.cells import Uncalculated, is_blank, text_of
from roundtable.files.grid import folded

# A LaTeX command comes first so that it is passed over: \boxed{answer} must not give away the column "answer".
_BRACES = re.compile(r"\\[A-Za-z]{2,}(?:\{[^{}]*\})+|\{\{(?P<double>[^{}\n]+)\}\}|\{(?P<single>[^{}\n]+)\}")
_NAME = re.compile(r"(?=.*[^\W\d])[\w#][\w\s\-.()/#?%&'’$€£]*")


def template_columns(template: str) -> list[str]:
    """The names in the placeholders, each once, as they were typed."""
    names = (_inside(braces) for braces in _BRACES.finditer(template) if _is_placeholder(braces))
    return list(dict.fromkeys(names))


def task_maker(
    sheet: Sheet, *, column: str | None, template: str | None, about: str | None = None
) -> Callable[[Row], str]:
    """A function that gives a row's task, or "" if it has none. A wrong column or template is refused at once.

    `about` is a column of attachments, with which all rows may have the same task.
    """
    if template is None:
        chosen = task_column_of(sheet) if column is None else sheet.require(column, "The task column option")
        _refuse_uncalculated(sheet, [chosen])
        return lambda row: _text(row, chosen)
    if column is not None:
        raise InvalidInputError("Give a task column or a template, not both.")
    return _filler(sheet, text_of(template), about)


def task_column_of(sheet: Sheet) -> str:
    """The column that gives the tasks if none is named."""
    for name in TASK_COLUMNS:
        found = [column for column in sheet.columns if folded(header_of(column)) == name]
        if len(found) > 1:
            raise InvalidInputError(
                f"{sheet.origin} has several columns called '{name}': {listed(found)}. "
                "Name one of them as the task column."
            )
        if found:
            return found[0]
    if len(sheet.columns) == 1:
        return sheet.columns[0]
    raise InvalidInputError(
        f"{sheet.origin} has no column called task, question or prompt. It has: {listed(sheet.columns)}. "
        "Name one of them as the task column, or give a template."
    )


def _filler(sheet: Sheet, template: str, about: str | None) -> Callable[[Row], str]:
    columns = {
        braces[0]: sheet.require(_inside(braces), "The template")
        for braces in _BRACES.finditer(template)
        if _is_placeholder(braces) or (_inside(braces) and sheet.column(_inside(braces)))
    }
    if not columns and about:
        return lambda row: "" if is_blank(row.cells.get(about)) else template.strip()
    if not columns:
        raise InvalidInputError(
            "The template names no column, so every row would have the same task. "
            f"Put one of these in braces: {listed(sheet.columns)}."
        )
    _refuse_uncalculated(sheet, columns.values())

    def fill(row: Row) -> str:
        if all(is_blank(row.cells.get(column)) for column in columns.values()):
            return ""
        texts = {placeholder: _text(row, column) for placeholder, column in columns.items()}
        return _BRACES.sub(lambda braces: texts.get(braces[0], braces[0]), template).strip()

    return fill


def _inside(braces: re.Match[str]) -> str:
    return (braces["double"] or braces["single"] or "").strip()


def _is_placeholder(braces: re.Match[str]) -> bool:
    if braces["double"] and not re.search(r'[":,]', braces["double"]):
        return bool(_inside(braces))
    return bool(_NAME.fullmatch(_inside(braces)))


def _text(row: Row, column: str) -> str:
    return text_of(row.cells.get(column)).strip()


def _refuse_uncalculated(sheet: Sheet, columns: Collection[str]) -> None:
    for row in sheet.rows:
        for column in columns:
            if isinstance(row.cells.get(column), Uncalculated):
                raise InvalidInputError(
                    f"{sheet.origin}, row {row.number}: the formula in '{column}' has no saved result. "
                    "Open the file in Excel or LibreOffice and save it."
                )
