"""Which row of an earlier output is which row of today's input."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence

from roundtable.batch.items import BatchItem
from roundtable.batch.sheets.sheet import Row, Sheet
from roundtable.files.cells import text_of


def match_rows(
    earlier: Sheet,
    items: Sequence[BatchItem],
    columns: Sequence[str],
    task_hash: Callable[[Row], str],
    run_id: Callable[[Row], str],
) -> list[BatchItem | None]:
    """An item for each earlier row: by all its input cells, else by its run, else by its task and sources."""
    shared = [(then, now) for now in columns if (then := earlier.column(now))]
    by_run = {run: item for item in items for run in item.run_ids}

    def cells_then(row: Row) -> tuple[str, ...]:
        return tuple(text_of(row.cells.get(then)) for then, _ in shared)

    def cells_now(item: BatchItem) -> tuple[str, ...]:
        return tuple(text_of(item.row.cells.get(now)) for _, now in shared)

    ways: list[tuple[Callable[[Row], Hashable], Callable[[BatchItem], Hashable]]] = [
        (lambda row: (task_hash(row), cells_then(row)), lambda item: (item.task_hash, cells_now(item))),
        (lambda row: by_run.get(run_id(row)), lambda item: item),
        (task_hash, lambda item: item.task_hash),
        # An output has 10³ as characters, which do not hash as the input's raised digit does.
        (cells_then, cells_now),
    ]
    matched: list[BatchItem | None] = [None] * len(earlier.rows)
    for key_of_row, key_of_item in ways:
        taken = set(matched)
        free = defaultdict[Hashable, deque[BatchItem]](deque)
        for item in items:
            if item not in taken:
                free[key_of_item(item)].append(item)
        for at, row in enumerate(earlier.rows):
            if matched[at] is None and (equal := free.get(key_of_row(row))):
                matched[at] = equal.popleft()
    return matched


def follow_moves(earlier_runs: Sequence[str], matched: Sequence[BatchItem | None], items: Sequence[BatchItem]) -> None:
    """Rows with one task are numbered by their order. If they were sorted, each takes its own run along."""
    by_run = {run: item for item in items for run in item.run_ids}
    for run, item in zip(earlier_runs, matched, strict=True):
        holder = by_run.get(run)
        if item and holder and holder is not item and holder.task_hash == item.task_hash:
            item.swap_runs(holder)
            by_run |= {run: owner for owner in (item, holder) for run in owner.run_ids}
