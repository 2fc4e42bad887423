"""Which row of an earlier output is which row of today's input."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence

from roundtable.batch.sheets.sheet import Row, Sheet
from roundtable.batch.slots import Slot
from roundtable.files.cells import text_of


def match_rows(
    earlier: Sheet,
    slots: Sequence[Slot],
    columns: Sequence[str],
    sameness: Callable[[Row], str],
    run_id: Callable[[Row], str],
) -> list[Slot | None]:
    """A slot for each earlier row: by all its input cells, else by its run, else by its task and sources."""
    shared = [(then, now) for now in columns if (then := earlier.column(now))]
    by_run = {run: slot for slot in slots for run in slot.run_ids}
    ways: list[tuple[Callable[[Row], Hashable], Callable[[Slot], Hashable]]] = [
        (
            lambda row: (sameness(row), *(text_of(row.cells.get(then)) for then, _ in shared)),
            lambda slot: (slot.sameness, *(text_of(slot.row.cells.get(now)) for _, now in shared)),
        ),
        (lambda row: by_run.get(run_id(row)), lambda slot: slot),
        (sameness, lambda slot: slot.sameness),
    ]
    matched: list[Slot | None] = [None] * len(earlier.rows)
    for key_of_row, key_of_slot in ways:
        taken, free = set(matched), defaultdict[Hashable, deque[Slot]](deque)
        for slot in slots:
            if slot not in taken:
                free[key_of_slot(slot)].append(slot)
        for at, row in enumerate(earlier.rows):
            if matched[at] is None and (equal := free.get(key_of_row(row))):
                matched[at] = equal.popleft()
    return matched


def follow_moves(earlier_runs: Sequence[str], matched: Sequence[Slot | None], slots: Sequence[Slot]) -> None:
    """Rows with one task are numbered by their order. If they were sorted, each takes its own run along."""
    by_run = {run: slot for slot in slots for run in slot.run_ids}
    for run, slot in zip(earlier_runs, matched, strict=True):
        holder = by_run.get(run)
        if slot and holder and holder is not slot and holder.sameness == slot.sameness:
            slot.swap_runs(holder)
            by_run |= {run: owner for owner in (slot, holder) for run in owner.run_ids}
