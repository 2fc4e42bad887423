"""A result in its run's row. Its texts stay in the journal, and the row has their keys."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from roundtable.domain.errors import RoundtableError
from roundtable.domain.runs import Result
from roundtable.runtime import entries
from roundtable.workflow.result import TEXT_LISTS, Pointers, pointers_of, recount
from roundtable.workflow.state import RoundtableState
from roundtable_store import Store
from roundtable_store.journal import Entry
from roundtable_store.runs import RunRow


def stored_form(result: Result, pointers: Pointers) -> dict[str, Any]:
    positions = [[one.seat, one.round, one.position] for one in result.positions]
    return result.model_dump(exclude={"answer", "positions", *TEXT_LISTS}) | {"positions": positions, **pointers}


def _named_positions(stored: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Positions grow with the rounds, so they are stored without their fields' names, except in format 1."""
    return [
        dict(zip(("seat", "round", "position"), one, strict=True)) if isinstance(one, list) else one
        for one in stored.get("positions", ())
    ]


def shown_form(row: RunRow) -> dict[str, Any] | None:
    """The fields of the row's `Result`. Drafts and critiques are left out unless their texts were loaded."""
    stored = row.head.result
    if not (stored and row.answer):
        return None
    loaded = {name: [item for item in stored.get(name, ()) if "text" in item] for name in TEXT_LISTS}
    return {**stored, **loaded, "positions": _named_positions(stored), "answer": entries.shown(row.answer).text}


def without_texts(stored: Mapping[str, Any]) -> Result:
    """A stored result, for a reader that needs none of what is in the journal."""
    empty: dict[str, Any] = {"answer": "", **{name: [] for name in TEXT_LISTS}}
    return Result.model_validate({**stored, **empty, "positions": _named_positions(stored)})


def with_texts_of(row: RunRow, result: Result) -> RunRow:
    """The row with the drafts and critiques of the result that it has just stored, so that none is read back."""
    return _amended(row, result.model_dump(include=set(TEXT_LISTS)))


async def completed(store: Store, rows: Sequence[RunRow], *, texts: bool = True) -> list[RunRow]:
    """The rows with all that their results lack, in at most two queries. Without `texts`, no draft is loaded."""
    early = [row.head.pk for row in rows if row.head.result and "tally" not in row.head.result]
    checkpoints = await store.runs.checkpoints(early) if early else {}
    rows = [_with_tally(row, checkpoints[row.head.pk]) if row.head.pk in checkpoints else row for row in rows]
    wanted = {row.head.pk: keys for row in rows if texts and (keys := list(_keys_in(row)))}
    if not wanted:
        return rows
    journals = await store.journal.load_many(wanted, {key for keys in wanted.values() for key in keys})
    return [_filled_in(row, journals[row.head.pk]) if row.head.pk in wanted else row for row in rows]


def _keys_in(row: RunRow) -> Iterator[str]:
    stored = row.head.result or {}
    return (item["key"] for name in TEXT_LISTS for item in stored.get(name, ()) if "text" not in item)


def _filled_in(row: RunRow, journal: Mapping[str, Entry]) -> RunRow:
    stored = row.head.result or {}
    text_of = {key: entries.shown(entry).text for key, entry in journal.items() if entry.kind == entries.REPLY}
    texts = {
        name: [item | {"text": text_of[item["key"]]} for item in stored.get(name, ()) if item["key"] in text_of]
        for name in TEXT_LISTS
    }
    return _amended(row, texts)


def _with_tally(row: RunRow, checkpoint: str) -> RunRow:
    """Add what the first release did not store in a result, from the run's last checkpoint."""
    stored = row.head.result or {}
    # A damaged checkpoint must not hide the answer.
    with suppress(ValueError, TypeError, RoundtableError):
        state = RoundtableState.from_dict({**json.loads(checkpoint), "task_text": ""})
        return _amended(row, {**pointers_of(state), "tally": recount(state, without_texts(stored))})
    return row


def _amended(row: RunRow, fields: Mapping[str, Any]) -> RunRow:
    head = row.head.copy()
    head.result = {**(head.result or {}), **fields}
    return row._replace(head=head)
