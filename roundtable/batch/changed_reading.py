"""Noticing that finished rows pass for new ones, because their options or their spelling have changed."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import zip_longest
from typing import Any

from roundtable.batch.items import BatchItem, task_hash_in
from roundtable.batch.rows import ReadingOptions
from roundtable.batch.sheets.sheet import Row, Sheet
from roundtable.domain.errors import InvalidInputError
from roundtable.domain.text import counted, excerpt
from roundtable.files.cells import text_of

_OPTIONS = {
    "task_template": "task template",
    "task_column": "task column",
    "source_column": "source column",
    "text_column": "text column",
    "attach_column": "attach column",
}
_READINGS_KEPT = 5
_SHOWN_CHARS = 200
_CONTEXT_CHARS = 40


def earlier_readings(settings: Mapping[str, Any], today: ReadingOptions) -> list[dict[str, Any]]:
    """The other ways in which the batch's rows have been read, newest first."""
    now = _options_in(asdict(today))
    # The first release stored only the task's column and template.
    last = now | _options_in(settings.get("reading", settings))
    readings = [last, *(reading for reading in settings.get("earlier_readings", ()) if reading != last)]
    return [reading for reading in readings if reading != now][:_READINGS_KEPT]


def repeated_work(
    sheet: Sheet, new: Sequence[BatchItem], rowless: Collection[str], settings: Mapping[str, Any], today: ReadingOptions
) -> Iterator[str]:
    """A warning for each earlier reading under which some of the `new` rows have an answer.

    `rowless` has the identities of the answers that no row has today.
    """
    answered = Counter(map(task_hash_in, rowless))
    for reading in earlier_readings(settings, today) if answered else ():
        try:
            reader = replace(today, **reading).reader(sheet, source=sheet)
        except InvalidInputError:  # The sheet has lost a column that was read then.
            continue
        unanswered = []
        for item in new:
            if answered[task_hash := reader.task_hash(item.row)]:
                answered[task_hash] -= 1
            else:
                unanswered.append(item)
        if rows := len(new) - len(unanswered):
            yield (
                f"This asks {counted(rows, 'finished row')} again, at full cost, because {_changes(reading, today)}. "
                "If that is a mistake, run the batch as it was before. The earlier answers are kept."
            )
        new = unanswered


def respelled_rows(
    sheet: Sheet, new: Sequence[BatchItem], gone: Sequence[Row], kept: int, today: ReadingOptions
) -> Iterator[str]:
    """Warn if most finished rows have new ones in their places, as when a spreadsheet has respelled a column of dates.

    `gone` are the rows of the last input that have an answer and are not in this one, and `kept` counts the others.
    """
    by_number = {row.number: row for row in gone}
    pairs = [(by_number[item.row.number], item.row) for item in new if item.row.number in by_number]
    if len(pairs) <= max(kept, 1):
        return
    then, now = pairs[0]
    task_hash = today.reader(sheet, source=sheet).task_hash
    for column in filter(then.cells.__contains__, sheet.columns):
        if task_hash(Row(now.number, now.cells | {column: then.cells[column]})) != task_hash(now):
            texts = [text_of(row.cells[column]) for row in (then, now)]
            differs_at = next((at for at, (one, other) in enumerate(zip_longest(*texts)) if one != other), 0)
            start = max(0, differs_at - _CONTEXT_CHARS)
            old, changed = (_shown("…" * bool(start) + text[start:]) for text in texts)
            yield (
                f"{counted(len(pairs), 'finished row')} have changed, and are asked at full cost. In row {now.number}, "
                f"'{column}' was {old} and is now {changed}. If saving the sheet did that, run the batch on the sheet "
                "as it was before. The earlier answers are kept."
            )
            return


def _options_in(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: values[name] for name in _OPTIONS if name in values}


def _changes(reading: Mapping[str, Any], today: ReadingOptions) -> str:
    return ", and ".join(
        f"the {_OPTIONS[name]} was {_shown(then)} and is now {_shown(now)}"
        for name, then in reading.items()
        if then != (now := getattr(today, name))
    )


def _shown(option: str | None) -> str:
    return "not given" if option is None else f'"{excerpt(option, _SHOWN_CHARS)}"'
