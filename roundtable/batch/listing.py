"""Sorting and filtering a batch's rows. Only those on the page that is asked for are read in full."""

import asyncio
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from cachetools import LRUCache

from roundtable.batch import recorded
from roundtable.batch.items import BatchItem, RunSummary
from roundtable.batch.recorded import RecordedBatch
from roundtable.domain.errors import InvalidInputError, nearest
from roundtable.domain.flow import Definition
from roundtable.domain.listing import ListedColumn, ListedRow, RowFilter, RowListing, RowQuery
from roundtable.domain.runs import Review
from roundtable.domain.text import excerpt
from roundtable.files.cells import Cell, Formatted, text_of
from roundtable.runtime import batches
from roundtable.runtime.batch_index import BATCHES_KEPT, IndexedRun, Outcome
from roundtable.runtime.labels import Label, review_of, same_verdict
from roundtable.runtime.services import Services

_NUMBER = "#"
_ACCENTS = re.compile("[\u0300-\u036f]")
_CELL_CHARS = 300
_MOST_LEADING = 3
_ROWS_SAMPLED = 20
_STATUS_FILTERS: dict[str, RowFilter] = {"waiting_input": "waiting", "failed": "failed", "cancelled": "failed"}


@dataclass(eq=False)
class _Line:
    """A row with its run and its stored review. It is made anew when either changes."""

    item: BatchItem
    run: IndexedRun | None
    stored_review: Mapping[str, Any] | None

    @cached_property
    def outcome(self) -> Outcome | None:
        return self.run.outcome if self.run and not self.item.error else None

    @cached_property
    def review(self) -> Review | None:
        if not (self.run and self.outcome):
            return None
        return review_of(self.stored_review, self.run.id, Label(self.outcome.verdict, self.outcome.data))

    @cached_property
    def label(self) -> Label:
        """The person's verdict and data, or else the panel's."""
        said = self.review or self.outcome
        return Label(said.verdict, said.data) if said else Label(None, None)

    @cached_property
    def status(self) -> str:
        return "failed" if self.item.error else self.run.status if self.run else "pending"

    @cached_property
    def review_state(self) -> str | None:
        if self.review:
            return self.review.status
        return {True: "accepted", False: "needed", None: None}[self.outcome and self.outcome.accepted]

    @cached_property
    def filters(self) -> tuple[str, ...]:
        """The filters that it passes."""
        if not self.outcome:
            return (_STATUS_FILTERS.get(self.status, "unfinished"),)
        passes = {
            "answered": True,
            "reviewed": self.review,
            "unreviewed": not self.review,
            "disputed": self.outcome.is_disputed,
            "unsupported": self.outcome.doubts,
            **{state: self.review_state == state for state in ("needed", "accepted", "corrected")},
        }
        return tuple(name for name, holds in passes.items() if holds)

    @cached_property
    def words(self) -> str:
        verdict, data = self.label
        cells = [*self.item.row.cells.values(), verdict, *(data.values() if isinstance(data, dict) else [data])]
        return _searchable("\n".join(map(text_of, cells)))


@dataclass(slots=True)
class _Lines:
    """A batch's rows as they were last read, and what tells whether that still holds."""

    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    batch: RecordedBatch | None = None
    saved_at: float | None = None
    runs: Sequence[IndexedRun] = ()
    reviews_stamp: object = None
    reviews: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    lines: list[_Line] = field(default_factory=list)


class RowLister:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._kept = LRUCache[str, _Lines](BATCHES_KEPT)

    async def page(self, name: str, query: RowQuery) -> RowListing:
        batch, lines = await self._lines(name)
        newest = max((line.run for line in lines if line.run), key=lambda run: run.pk, default=None)
        table = await batches.table_of_run(self._services, newest.id) if newest else None
        listing, chosen = await asyncio.to_thread(_listed, batch, lines, table, query)
        runs = await batches.runs_by_pk(self._services.store, [line.run.pk for line in chosen if line.run])
        for line in chosen:
            found = runs.get(line.run.id) if line.run else None
            item = replace(line.item, run=RunSummary.of(found[1], found[0], batch.data)) if found else line.item
            listing.rows.append(_row(item, batch.rules, listing.columns))
        return listing

    async def counts(self, name: str) -> Counter[str]:
        _, lines = await self._lines(name)
        return _counts(lines)

    async def item_of(self, name: str, run_id: str) -> BatchItem | None:
        """The input's row that has this run now."""
        _, lines = await self._lines(name)
        return next((line.item for line in lines if line.run and line.run.id == run_id), None)

    async def _lines(self, name: str) -> tuple[RecordedBatch, list[_Line]]:
        store = self._services.store
        kept = self._kept.setdefault(name, _Lines())
        async with kept.lock:
            saved_at = await store.batches.input_saved_at(name)
            runs = await self._services.batch_indexes.current_runs(store, name)
            reviews_stamp = await store.reviews.stamp(name)
            batch = kept.batch
            # Without a stored input, the rows are made from the runs.
            if batch is None or saved_at != kept.saved_at or (saved_at is None and runs is not kept.runs):
                batch = await recorded.load_input(self._services, name)
            reviews = kept.reviews if reviews_stamp == kept.reviews_stamp else await store.reviews.of_batch(name)
            if batch is not kept.batch or runs is not kept.runs or reviews is not kept.reviews:
                kept.lines = list(_joined(batch.items, runs, reviews, kept.lines))
            kept.batch = batch
            kept.saved_at = saved_at
            kept.runs = runs
            kept.reviews = reviews
            kept.reviews_stamp = reviews_stamp
            return batch, kept.lines


def _joined(
    items: Sequence[BatchItem],
    runs: Sequence[IndexedRun],
    reviews: Mapping[str, Mapping[str, Any]],
    earlier: Sequence[_Line],
) -> Iterator[_Line]:
    run_of = {run.identity: run for run in runs}
    line_of = {line.item: line for line in earlier}
    for item in items:
        run = run_of.get(item.identity)
        review = reviews.get(run.subject) if run else None
        line = line_of.get(item)
        yield line if line and line.run is run and line.stored_review == review else _Line(item, run, review)


def _listed(
    batch: RecordedBatch, lines: Sequence[_Line], table: Definition | None, query: RowQuery
) -> tuple[RowListing, list[_Line]]:
    """The listing without its rows, and the lines that those are to be made of."""
    columns = _columns(batch, lines, table)
    matching = _sorted(_filtered(lines, query), _sort_key(batch, columns, query.sort), descending=query.descending)
    choices = table.vote if table and isinstance(table.vote, list) else []
    verdicts = Counter(line.label.verdict for line in lines) if choices else {}
    listing = RowListing(
        columns=columns,
        rows=[],
        matching=len(matching),
        total=len(lines),
        counts=_counts(lines),
        verdicts={one: sum(n for said, n in verdicts.items() if same_verdict(one, said)) for one in choices},
        has_vote=bool(table and table.vote),
    )
    return listing, matching[query.offset : query.offset + query.limit]


def _counts(lines: Sequence[_Line]) -> Counter[str]:
    """How many rows pass each filter."""
    return Counter(name for line in lines for name in line.filters)


def _columns(batch: RecordedBatch, lines: Sequence[_Line], table: Definition | None) -> list[ListedColumn]:
    columns = [ListedColumn(key=_NUMBER, title="Row", kind="number")]
    inputs = [ListedColumn(key=name, title=name, kind="input") for name in batch.sheet.columns]
    leading = _leading(inputs, lines[:_ROWS_SAMPLED])
    columns += leading
    if table and table.vote not in (None, "fields"):
        columns.append(ListedColumn(key="rt_verdict", title="Verdict", kind="result"))
    elif not batch.data:
        columns.append(ListedColumn(key="rt_answer", title="Answer", kind="result", is_sortable=False))
    values = {header: column.field for header, column in batch.data.items() if column.shows == "value"}
    columns += [ListedColumn(key=header, title=name or "Data", kind="data") for header, name in values.items()]
    columns.append(ListedColumn(key="rt_votes", title="Votes", kind="result"))
    if any(line.outcome and line.outcome.confidence is not None for line in lines):
        columns.append(ListedColumn(key="rt_confidence", title="Confidence", kind="result"))
    columns.append(ListedColumn(key="rt_review", title="Review", kind="result"))
    return columns + [column for column in inputs if column not in leading]


def _leading(inputs: list[ListedColumn], lines: Sequence[_Line]) -> list[ListedColumn]:
    """The columns before the results. Of a wide input, they are the first and the one with the most text."""
    if len(inputs) <= _MOST_LEADING:
        return inputs
    longest = max(inputs, key=lambda column: sum(len(text_of(line.item.row.cells.get(column.key))) for line in lines))
    return [column for column in inputs if column in (inputs[0], longest)]


def _filtered(lines: Sequence[_Line], query: RowQuery) -> Sequence[_Line]:
    if query.show:
        lines = [line for line in lines if query.show in line.filters]
    if query.verdict is not None:
        spellings = {said for said in {line.label.verdict for line in lines} if same_verdict(query.verdict, said)}
        lines = [line for line in lines if line.label.verdict in spellings]
    for word in _searchable(query.search).split():
        lines = [line for line in lines if word in line.words]
    return lines


def _searchable(text: str) -> str:
    """The text without its case and its accents."""
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold()))


def _sorted(lines: Sequence[_Line], key: Callable[[_Line], Any], *, descending: bool) -> list[_Line]:
    """Rows without a value come last in either direction, and equal ones keep the input's order."""
    keys = {line: key(line) for line in lines}
    with_value = sorted((line for line in lines if keys[line] is not None), key=keys.__getitem__, reverse=descending)
    return with_value + [line for line in lines if keys[line] is None]


def _sort_key(batch: RecordedBatch, columns: Sequence[ListedColumn], sort: str | None) -> Callable[[_Line], Any]:
    if sort is None:
        return lambda line: line.outcome and (line.review is not None, line.outcome.sureness)
    keys: dict[str, Callable[[_Line], Any]] = {
        _NUMBER: lambda line: line.item.row.number,
        "rt_verdict": lambda line: _in_order(line.label.verdict),
        "rt_votes": lambda line: line.outcome and line.outcome.backing,
        "rt_confidence": lambda line: line.outcome and line.outcome.confidence,
        "rt_review": lambda line: line.review_state,
    }
    if sort in keys:
        return keys[sort]
    if sort in batch.sheet.columns:
        return lambda line: _in_order(line.item.row.cells.get(sort))
    sortable = [column.key for column in columns if column.is_sortable]
    if sort not in sortable:
        raise InvalidInputError(f"The rows cannot be sorted by '{excerpt(sort, 60)}'. {nearest(sort, sortable)}")
    name = batch.data[sort].field
    return lambda line: _in_order(data.get(name) if name and isinstance(data := line.label.data, dict) else None)


def _in_order(cell: Cell) -> tuple[bool, float, str] | None:
    """Numbers sort by their size, also those of a CSV file, and come before text."""
    if not (text := text_of(cell.value if isinstance(cell, Formatted) else cell).strip()):
        return None
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return False, number, ""
    return True, 0, text[:_CELL_CHARS].casefold()


def _row(item: BatchItem, rules: str, columns: Sequence[ListedColumn]) -> ListedRow:
    cells = item.cells(rules)
    texts = {column.key: excerpt(text_of(cells.get(column.key)), _CELL_CHARS) for column in columns}
    error = item.error or (item.run and item.run.error)
    return ListedRow(
        number=item.row.number,
        run_id=item.run.id if item.run else None,
        status=item.status,
        error=error.message if error else None,
        cells={key: text for key, text in texts.items() if text},
        tints=dict(item.run.tints) if item.run and not item.run.review else {},
    )
