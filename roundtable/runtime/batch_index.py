"""What sorting and filtering a batch's rows needs of its runs. It is kept in memory, and only changes are read."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from cachetools import LRUCache

from roundtable.domain.runs import Result
from roundtable.domain.text import fingerprint
from roundtable.runtime import results
from roundtable.workflow.vote import asked_in, backers_in
from roundtable_store import Store
from roundtable_store.batches import RunOutline
from roundtable_store.reviews import subject_of

BATCHES_KEPT = 4
_RUNS_PER_READ = 1000


class Outcome(NamedTuple):
    """A result without its texts, tallies and quotes."""

    verdict: str | None
    data: Any
    # The share of the seats asked that are behind the verdict.
    backing: float | None
    confidence: float | None
    accepted: bool | None
    is_disputed: bool
    # How many values and quotes the sources do not bear out.
    doubts: int
    # Sorts the results that most need a person first.
    sureness: tuple[float, ...]


class IndexedRun(NamedTuple):
    pk: int
    version: int
    id: str
    status: str
    user_id: str
    tenant_id: str
    # Its row's identity, and what its review belongs to.
    identity: str
    subject: str
    # Its place in the batch's shuffle. It is a hash, so that all reviewers and all sittings go on with the same one.
    lot: str
    outcome: Outcome | None


class _Index:
    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self.stamp: object = None
        self.runs: list[IndexedRun] = []


class BatchIndexes:
    """The indexes of the batches that were read last."""

    def __init__(self) -> None:
        self._indexes = LRUCache[str, _Index](BATCHES_KEPT)

    async def current_runs(self, store: Store, batch: str) -> Sequence[IndexedRun]:
        """The runs that the batch's rows have now, oldest first. It is the same list until one of them changes."""
        index = self._indexes.setdefault(batch, _Index())
        async with index.lock:
            if (stamp := await store.batches.stamp_of_runs(batch)) != index.stamp:
                index.runs = await _updated(store, batch, index.runs)
                index.stamp = stamp
            return index.runs


async def _updated(store: Store, batch: str, earlier: Sequence[IndexedRun]) -> list[IndexedRun]:
    known = {run.id: run for run in earlier}
    versions = await store.batches.run_versions(batch)
    changed = [pk for pk, run_id, version in versions if run_id not in known or known[run_id].version != version]
    for start in range(0, len(changed), _RUNS_PER_READ):
        outlines = await store.batches.outlines(changed[start : start + _RUNS_PER_READ])
        known |= await asyncio.to_thread(_indexed, batch, outlines)
    return [known[run_id] for _, run_id, _ in versions if run_id in known]  # One may have been pruned meanwhile.


def _indexed(batch: str, outlines: Sequence[RunOutline]) -> Mapping[str, IndexedRun]:
    indexed = {}
    for run in outlines:
        subject = subject_of(run.id, batch, run.row)
        indexed[run.id] = IndexedRun(
            pk=run.pk,
            version=run.version,
            id=run.id,
            status=run.status,
            user_id=run.user_id,
            tenant_id=run.tenant_id,
            identity=run.row["identity"],
            subject=subject,
            lot=fingerprint(subject),
            outcome=_outcome(results.without_texts(run.result)) if run.result and run.status == "succeeded" else None,
        )
    return indexed


def _outcome(result: Result) -> Outcome:
    doubts = sum(field.supported is False for field in result.fields.values())
    doubts += sum(not quote.verified for quote in result.citations)
    # Without a tally the manager answered alone, or the first release stored none.
    backing = len(backers_in(result.tally)) / len(asked_in(result.tally)) if result.tally else result.agreement
    is_tied = bool(result.tally and result.tally.tied)
    chance = (backing or 0) if result.confidence is None else result.confidence
    return Outcome(
        verdict=result.verdict,
        data=result.data,
        backing=backing,
        confidence=result.confidence,
        accepted=result.accepted,
        is_disputed=result.agreement is not None and result.agreement < 1,
        doubts=doubts,
        # A row that is not accepted may still have a high confidence, as when a cap cut it short.
        sureness=(bool(result.accepted), chance, not is_tied, -doubts),
    )
