"""What a sheet holds, for a person who is choosing how a batch should read it."""

from contextlib import suppress
from itertools import islice
from pathlib import PurePosixPath

from roundtable.batch.sheets.reading import parse_sheet, worksheets_in
from roundtable.batch.sheets.tasks import task_column_of, task_maker, template_columns
from roundtable.batch.sheets.totals import without_totals
from roundtable.domain.errors import InvalidInputError
from roundtable.domain.listing import SheetOutline
from roundtable.domain.text import clip

_TASKS_SHOWN = 3
_TASK_CHARS = 600


def outline(
    content: bytes, name: str, *, worksheet: str | None, column: str | None, template: str | None
) -> SheetOutline:
    """As much as can be read with these choices. `problem` says what stopped it."""
    found = SheetOutline()
    try:
        if PurePosixPath(name).suffix.lower() == ".xlsx":
            found.worksheets = worksheets_in(content, name)
        hints = [*filter(None, [column]), *template_columns(template or "")]
        sheet, _ = without_totals(parse_sheet(content, name, sheet=worksheet, hints=hints))
        found.columns = sheet.columns
        with suppress(InvalidInputError):
            found.task_column = task_column_of(sheet)
        task_of = task_maker(sheet, column=column, template=template)
    except InvalidInputError as error:
        found.problem = error.message
        return found
    tasks = ((row.number, task) for row in sheet.rows if (task := task_of(row)))
    found.first_tasks = {number: clip(task, _TASK_CHARS) for number, task in islice(tasks, _TASKS_SHOWN)}
    return found
