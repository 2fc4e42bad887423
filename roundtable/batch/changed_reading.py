"""Noticing that finished rows pass for new ones, because the options that say how to read them have changed."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from roundtable.batch.items import BatchItem, task_hash_in
from roundtable.batch.rows import ReadingOptions
from roundtable.batch.sheets.sheet import Sheet
from roundtable.domain.errors import InvalidInputError
from roundtable.domain.text import counted, excerpt

_OPTIONS = {
    "task_template": "task template",
    "task_column": "task column",
    "source_column": "source column",
    "text_column": "text column",
    "attach_column": "attach column",
}
_READINGS_KEPT = 5
_SHOWN_CHARS = 200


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
