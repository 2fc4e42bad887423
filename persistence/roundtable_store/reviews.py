"""Reviews of results, and which reviewer has been offered which row."""

from collections.abc import Collection, Mapping
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import Insert, func, select

from roundtable_store.dialects import upsert
from roundtable_store.repository import Repository
from roundtable_store.schema import reviews, runs
from roundtable_store.transaction import Transaction


class ReviewRow(NamedTuple):
    subject: str
    batch: str | None
    review: dict[str, Any] | None = None
    offered_to: str | None = None
    offered_as: str | None = None
    offered_until: float | None = None


_ALL = select(*reviews.c[ReviewRow._fields])
_IS_REVIEWED = reviews.c.review.is_not(None)
_MADE = select(reviews.c.subject, reviews.c.review).where(_IS_REVIEWED)


def subject_of(run_id: str, batch: str | None, row: Mapping[str, str] | None) -> str:
    """What a run's review belongs to: its row of a batch, which outlasts the run, or else the run itself."""
    return f"{row['identity']}/{row['content']}/{batch}" if batch and row else run_id


@cache
def _put(dialect: str) -> Insert:
    insert = upsert(dialect, reviews)
    new = {name: insert.excluded[name] for name in ReviewRow._fields[1:]}
    return insert.on_conflict_do_update(index_elements=["subject"], set_=new)


class Reviews(Repository):
    def put(self, tx: Transaction, row: ReviewRow) -> None:
        tx.queue(_put(tx.dialect), row._asdict())

    async def lock(self, tx: Transaction, subject: str, batch: str | None) -> ReviewRow:
        """What is stored about the subject. The caller has locked the run, and this locks its batch."""
        if batch:
            await tx.batch(batch)
        rows = await tx.fetch(_ALL.where(reviews.c.subject == subject))
        return ReviewRow(*rows[0]) if rows else ReviewRow(subject, batch)

    async def lock_batch(self, tx: Transaction, batch: str) -> dict[str, ReviewRow]:
        await tx.batch(batch)
        return {row.subject: ReviewRow(*row) for row in await tx.fetch(_ALL.where(reviews.c.batch == batch))}

    async def of_subjects(self, subjects: Collection[str]) -> dict[str, dict[str, Any]]:
        return dict(await self._read_in(_MADE, reviews.c.subject, subjects))

    async def of_batch(self, batch: str) -> dict[str, dict[str, Any]]:
        return dict(await self._read(_MADE.where(reviews.c.batch == batch)))

    async def stamp(self, batch: str) -> tuple[Any, ...]:
        """A value that changes when one of the batch's reviews is made, replaced or removed."""
        query = select(func.count(), func.max(reviews.c.review["reviewed_at"].as_string()))
        return tuple((await self._read(query.where(_IS_REVIEWED, reviews.c.batch == batch)))[0])

    async def reviewed_sessions(self, tx: Transaction) -> set[int]:
        """The sessions with a run that has a review."""
        subjects = select(reviews.c.subject).where(_IS_REVIEWED)
        reviewed = {subject for (subject,) in await tx.fetch(subjects)}
        batches = select(reviews.c.batch).where(_IS_REVIEWED)
        query = select(runs.c.session_pk, runs.c.id, runs.c.batch, runs.c.options)
        near = await tx.fetch(query.where(runs.c.id.in_(subjects) | runs.c.batch.in_(batches))) if reviewed else ()
        return {run.session_pk for run in near if subject_of(run.id, run.batch, run.options.get("row")) in reviewed}

    async def remove_orphans(self, tx: Transaction) -> None:
        """Remove what is about a run, or a batch's runs, that are gone."""
        has_run = select(runs.c.pk).where(runs.c.id == reviews.c.subject).exists()
        has_batch = select(runs.c.pk).where(runs.c.batch == reviews.c.batch).exists()
        await tx.execute(reviews.delete().where(~has_run, ~has_batch))
