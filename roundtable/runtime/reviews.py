"""Reviewing results: storing what a person says, and choosing which rows of a batch each reviewer sees next."""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, get_args

from roundtable.domain import inputs, limits
from roundtable.domain.access import LOCAL_USER, Principal
from roundtable.domain.batches import ReviewQueue
from roundtable.domain.errors import ConflictError, InvalidInputError
from roundtable.domain.runs import Result, Review, ReviewOrder
from roundtable.domain.text import fingerprint
from roundtable.runtime import access, batches, queries
from roundtable.runtime.batch_index import IndexedRun
from roundtable.runtime.labels import Label, corrected, review_of
from roundtable.runtime.services import Services
from roundtable.runtime.views import moment, run_view
from roundtable_store import Store
from roundtable_store.reviews import ReviewRow
from roundtable_store.runs import RunRow
from roundtable_store.transaction import RunHead, Transaction

# How long a row is kept for the reviewer who was offered it.
OFFER_SECONDS = 30 * 60
MOST_OFFERED = 100


@dataclass(frozen=True, slots=True)
class ReviewRequest:
    """Which rows a reviewer asks for. `skip` has the runs that they have passed over."""

    order: ReviewOrder = "random"
    limit: int = 10
    reviewer: str | None = None
    skip: Collection[str] = ()

    def __post_init__(self) -> None:
        if self.order not in get_args(ReviewOrder):
            raise InvalidInputError("The order must be 'random' or 'least_sure'.")
        inputs.whole_number("limit", self.limit, 0, MOST_OFFERED)
        inputs.name("reviewer", self.reviewer)


async def review(
    services: Services,
    row: RunRow,
    who: Principal | None,
    verdict: object,
    data: object,
    note: object,
    *,
    replace: bool = True,
) -> None:
    """Store a review in the place of any earlier one. What it does not correct stays as an earlier one left it.

    Without `replace`, an earlier review stands, and only a repeat of it is no error.
    """
    store = services.store
    if (result := run_view(row).result) is None:
        problem = f"The run {row.head.id} has no result to review, as its status is {row.head.status}."
        raise ConflictError(problem, code="no_result")
    panel = Label.of(result)
    table = (await services.snapshots.load(row.launch.snapshot)).table
    if table.vote and verdict is None and data is None and panel == (None, None):
        raise InvalidInputError("The panel reached no verdict, so there is none to confirm. Give the right one.")
    said = None if note in (None, "") else inputs.text("note", note, limits.ANSWER_CHARS)

    builds_on_it = replace and (verdict, data) != (None, None)

    async def change(tx: Transaction, run: RunHead) -> None:
        stored = await store.reviews.lock(tx, queries.subject_of_run(row), row.launch.batch)
        earlier = review_of(stored.review, run.id, panel)
        start = Label.of(_as_reviewed(result, earlier)) if earlier and builds_on_it else panel
        new: dict[str, Any] = {
            **corrected(table, start, verdict, data)._asdict(),
            "status": "confirmed",
            "note": said,
            "run_id": run.id,
            "reviewed_by": who.user_id if who else LOCAL_USER,
            "reviewed_via": who.via if who else None,
            "reviewed_at": moment(tx.now),
            "picked": earlier.picked if earlier else stored.offered_as,
        }
        made = review_of(new, run.id, panel)
        assert made
        if earlier and not replace and (earlier.reviewed_by, Label.of(earlier)) != (made.reviewed_by, Label.of(made)):
            raise ConflictError(f"{earlier.reviewed_by} has reviewed this row meanwhile.", code="already_reviewed")
        store.reviews.put(tx, stored._replace(review=made.model_dump(mode="json")))

    await store.writer.write_run(row.head.pk, change)


async def undo(store: Store, row: RunRow) -> None:
    """Remove the run's review. Its row is still kept for the reviewer who was offered it."""

    async def change(tx: Transaction, run: RunHead) -> None:
        stored = await store.reviews.lock(tx, queries.subject_of_run(row), row.launch.batch)
        if stored.review:
            store.reviews.put(tx, stored._replace(review=None))

    await store.writer.write_run(row.head.pk, change)


async def offer(services: Services, batch: str, who: Principal | None, request: ReviewRequest) -> ReviewQueue:
    """The next rows for one reviewer. No other gets them, and those that it was offered before are free again."""
    store = services.store
    await batches.require_batch(store, batch)
    current = await services.batch_indexes.current_runs(store, batch)
    runs = await asyncio.to_thread(_answered, current, who, request.order)
    subjects = list(runs)
    holder = fingerprint([who and who.user_id, request.reviewer])
    skipped = set(inputs.one_or_many("skip", request.skip))

    async def change(tx: Transaction) -> tuple[list[str], int]:
        stored = await store.reviews.lock_batch(tx, batch)
        rows = [stored.get(subject) or ReviewRow(subject, batch) for subject in subjects]
        wanted = [row for row in rows if runs[row.subject].id not in skipped]
        chosen = [row for row in wanted if not row.review and _is_free(row, holder, tx.now)][: request.limit]
        changed = {row.subject: ReviewRow(*row[:3]) for row in stored.values() if row.offered_to == holder}
        changed |= {row.subject: row for row in _joining_the_sample(wanted) if request.order == "random"}
        until = tx.now + OFFER_SECONDS
        changed |= {row.subject: ReviewRow(row.subject, batch, None, holder, request.order, until) for row in chosen}
        for row in changed.values():
            store.reviews.put(tx, row)
        return [row.subject for row in chosen], sum(bool(row.review) for row in rows)

    chosen, reviewed = await store.writer.write(change)
    offered = await queries.views(store, [await store.runs.get(runs[subject].pk) for subject in chosen])
    vote = (await batches.table_of_run(services, offered[0].id)).vote if offered else None
    choices = vote if isinstance(vote, list) else []
    return ReviewQueue(runs=offered, choices=choices, reviewed=reviewed, left=len(runs) - reviewed)


def _answered(runs: Sequence[IndexedRun], who: Principal | None, order: ReviewOrder) -> dict[str, IndexedRun]:
    """The runs that have a result and that the caller sees, by subject, in the order in which they are offered."""
    owner = access.visible_to(who)
    seen = (run for run in runs if owner.tenant_id in (None, run.tenant_id) and owner.user_id in (None, run.user_id))
    answered = sorted({run.subject: run for run in seen if run.outcome}.values(), key=lambda run: run.lot)
    if order == "least_sure":
        answered.sort(key=lambda run: run.outcome.sureness if run.outcome else ())
    return {run.subject: run for run in answered}


def _is_free(row: ReviewRow, holder: str, now: float) -> bool:
    return row.offered_to == holder or (row.offered_until or 0) <= now


def _joining_the_sample(shuffled: Sequence[ReviewRow]) -> list[ReviewRow]:
    """The rows that the shuffle has reached, and that were reviewed for another reason.

    Without them the sample would lack the hard rows, which are the ones that people review first.
    """
    reached = takewhile(lambda row: row.review, shuffled)
    return [
        ReviewRow(row.subject, row.batch, row.review | {"picked": "random"})
        for row in reached
        if row.review and row.review["picked"] != "random"
    ]


def _as_reviewed(result: Result, review: Review) -> Result:
    """The result with the person's values in the place of the panel's."""
    has_fields = isinstance(review.data, dict) and isinstance(result.data, dict)
    data = result.data | review.data if has_fields else result.data if review.data is None else review.data
    return result.model_copy(update={"verdict": review.verdict or result.verdict, "data": data})
