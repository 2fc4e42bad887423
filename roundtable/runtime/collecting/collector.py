"""One model's collector. It takes each submission through four states, and stores each before it acts on it.

| Stored | What is certain | What comes next |
| --- | --- | --- |
| Its calls | The provider has no batch, unless it is one that takes no file | Upload the file |
| `file_id` | Nothing: the batch may exist | Create it, or after a crash look for it |
| `batch_id` | The batch exists | Poll it, and take its results |
| `leftovers` | No call is left in it | Delete its files |
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from tempfile import TemporaryFile
from typing import IO, TypeVar

from roundtable.domain.text import clean_text
from roundtable.models.batch_api import (
    BatchState,
    CallResult,
    QueueFullError,
    RequestFailedError,
    Search,
    Submission,
    batch_api_of,
)
from roundtable.models.protocol import ConnectError, ModelError
from roundtable.models.registry import Endpoint
from roundtable.runtime import deferred_calls
from roundtable.runtime.collecting.lease import CollectorLease
from roundtable.runtime.collecting.packing import MOST_CALLS, QueueLimit, is_gathered
from roundtable.runtime.collecting.results import LostResultsError, take_results
from roundtable.telemetry.logs import logger
from roundtable_store import Store
from roundtable_store.deferred import CollectorRow, SubmissionRow
from roundtable_store.ids import new_id

T = TypeVar("T")

FIRST_POLL_SECONDS = 1.0
_LONGEST_POLL_SECONDS = 60.0
# A request that was on its way at a crash may yet create its batch. Only after this long does a search rule that out.
ARRIVAL_SECONDS = 10.0
# A provider must say so often in a row that it has no such batch, before the calls are paid for again.
_DENIALS = 6
_CALLS_PER_WRITE = 250


@dataclass(slots=True)
class _Polling:
    """When to ask about a submission next."""

    polls: int = 0
    due_at: float = 0
    denials: int = 0
    is_wanted: bool = True
    is_cancelled: bool = False
    # Why its creation failed, if that left it in doubt.
    error: ModelError | None = None
    doubted_at: float = field(default_factory=time.monotonic)

    def later(self) -> None:
        self.due_at = time.monotonic() + min(FIRST_POLL_SECONDS * 1.5 ** min(self.polls, 50), _LONGEST_POLL_SECONDS)
        self.polls += 1


class Collector:
    def __init__(
        self, store: Store, row: CollectorRow, endpoint: Endpoint, lease: CollectorLease, limit: QueueLimit
    ) -> None:
        self._store = store
        self._id = row.id
        self._has_answered = row.has_answered
        self._problem: str | None = None
        self._endpoint = endpoint
        self._api = batch_api_of(endpoint)
        self._lease = lease
        self._limit = limit
        self._polling = defaultdict[str, _Polling](_Polling)

    async def step(self) -> None:
        """Do whatever is due."""
        open_submissions = 0
        for submission, is_wanted in await self._store.collectors.submissions_of(self._id):
            polling = self._polling[submission.label]
            if polling.is_wanted and not is_wanted:
                polling = self._polling[submission.label] = _Polling(is_wanted=False)
            if polling.due_at <= time.monotonic():
                await self._advance(submission, polling)
            open_submissions += submission.leftovers is None
        while self._limit.allows_another(open_submissions) and await self._is_time_to_send() and await self._send():
            open_submissions += 1

    async def _advance(self, submission: SubmissionRow, polling: _Polling) -> None:
        try:
            if submission.leftovers is None and submission.batch_id is None:
                await self._recover(submission, polling)
            if submission.leftovers is None and submission.batch_id:
                await self._poll(submission, submission.batch_id, polling)
            if submission.leftovers is not None:
                await self._delete_files(submission)
            if submission.batch_id:
                await self._report(None)
        except RequestFailedError as error:
            await self._report(error.message)
        finally:
            polling.later()

    # Sending

    async def _is_time_to_send(self) -> bool:
        deferred = self._store.deferred
        now = self._store.clock.now()
        unsent = await deferred.unsent(self._id, now)
        if unsent is None or not is_gathered(unsent, now, more_may_come=False):
            return False
        return is_gathered(unsent, now, more_may_come=await deferred.more_may_come(self._id, now))

    async def _send(self) -> bool:
        """Submit as many calls as fit. Returns whether the provider has confirmed it."""
        store = self._store
        api = self._api
        now = store.clock.now()
        call_ids, tokens = self._limit.pack(api, await store.deferred.oldest_unsent(self._id, now, MOST_CALLS))
        submission = SubmissionRow(new_id(), self._id, len(call_ids), tokens, now)
        await self._lease.write(lambda tx: store.collectors.add_submission(tx, submission, call_ids))
        with TemporaryFile() as lines:
            submission.calls, betas = await self._write_lines(submission, lines)
            try:
                await self._create(submission, lines, betas)
            except RequestFailedError as error:
                await self._report(error.message)
                self._polling[submission.label] = _Polling(error=error.cause)
                if error.is_refusal or not self._may_exist(submission):
                    await self._give_back(submission, error.cause)
                    return False
        self._polling[submission.label].later()
        return submission.batch_id is not None

    async def _write_lines(self, submission: SubmissionRow, into: IO[bytes]) -> tuple[int, set[str]]:
        """Returns how many calls it wrote, which a cancel may have made fewer, and the beta features they need."""
        count = 0
        betas: set[str] = set()
        for call_ids in _in_parts(await self._store.deferred.ids_in(submission)):
            for call_id, terms, body in await self._store.deferred.requests(call_ids):
                into.write(self._api.line(f"{submission.label}-{call_id}", body))
                betas.update(terms["betas"])
                count += 1
        into.seek(0)
        return count, betas

    async def _create(self, submission: SubmissionRow, lines: IO[bytes], betas: set[str]) -> None:
        if not submission.calls:
            await self._close(submission)
            return
        if self._api.uploads_files:
            submission.file_id = await self._api.upload(submission.label, lines)
        await self._save(submission)
        submission.batch_id = await self._api.create(_as_sent(submission), lines, betas)
        await self._save(submission)
        if not self._has_answered:
            await self._lease.update(has_answered=True)
            self._has_answered = True
        await self._report(None)
        logger.info("Sent %d calls to %s as the batch %s.", submission.calls, self._endpoint.name, submission.batch_id)

    def _may_exist(self, submission: SubmissionRow) -> bool:
        return submission.file_id is not None or not self._api.uploads_files

    async def _recover(self, submission: SubmissionRow, polling: _Polling) -> None:
        """Find the batch of a submission that has no receipt, or else make its calls unsent again."""
        if self._may_exist(submission):
            has_waited = time.monotonic() - polling.doubted_at >= ARRIVAL_SECONDS
            found = await self._api.find(_as_sent(submission), await self._store.collectors.batch_ids())
            if isinstance(found, str):
                submission.batch_id = found
                await self._save(submission)
                return
            if found is Search.NOT_KNOWN_YET or not has_waited:
                return
        await self._give_back(submission, polling.error)

    async def _give_back(self, submission: SubmissionRow, error: ModelError | None, files: Iterable[str] = ()) -> None:
        """End a submission whose remaining calls have no result, for this reason."""
        if isinstance(error, QueueFullError):
            queued = await self._store.collectors.submissions_of(self._id)
            tokens = [one.tokens for one, _ in queued if one.leftovers is None]
            if self._limit.refused(error, sum(tokens), is_one_call=submission.calls == len(tokens) == 1):
                await self._lease.write(lambda tx: self._store.collectors.take_calls_back(tx, submission))
        elif isinstance(error, ConnectError) and not (self._has_answered or self._api.has_answered):
            error = ModelError(error.message, code=error.code)  # The address is more likely mistyped than down.
        batches = await self._take(submission, ((one, error) for one in await self._store.deferred.ids_in(submission)))
        await deferred_calls.wake_those_without_room(self._store, batches)
        await self._close(submission, files)

    # Collecting

    async def _poll(self, submission: SubmissionRow, batch_id: str, polling: _Polling) -> None:
        try:
            state = await self._api.state(batch_id)
            if state.has_ended:
                await self._collect(submission, state)
            elif not (polling.is_wanted or polling.is_cancelled):
                with _unless_refused():
                    await self._api.cancel(batch_id)
                polling.is_cancelled = True
            polling.denials = 0
        except RequestFailedError as error:
            is_denial = error.http_status == 404 and not error.retryable  # A proxy's 404 may pass.
            polling.denials = polling.denials + 1 if is_denial else 0
            if polling.denials < _DENIALS:
                raise
            await self._give_back(submission, LostResultsError(f"The provider no longer has the batch {batch_id}."))

    async def _collect(self, submission: SubmissionRow, state: BatchState) -> None:
        batches: set[str] = set()
        for result in state.results:
            with TemporaryFile() as lines:
                await self._api.download(result, lines)
                lines.seek(0)
                found = self._api.read_lines(lines)
                batches |= await self._take(
                    submission, ((call_id.partition("-")[2], self._api.decode(line)) for call_id, line in found)
                )
        if state.results:
            self._limit.accepted()
        await deferred_calls.wake_those_without_room(self._store, batches)
        await self._give_back(submission, state.error, state.files)

    async def _take(self, submission: SubmissionRow, results: Iterable[tuple[str, CallResult]]) -> set[str]:
        batches: set[str] = set()
        for some in _in_parts(results):
            change = partial(take_results, self._store, self._endpoint, submission.label, dict(some))
            batches |= await self._lease.write(change)
        return batches

    # Clearing up

    async def _close(self, submission: SubmissionRow, files: Iterable[str] = ()) -> None:
        submission.leftovers = [*filter(None, [submission.file_id]), *files]
        await self._save(submission)
        self._polling.pop(submission.label, None)

    async def _delete_files(self, submission: SubmissionRow) -> None:
        """A provider that refuses to list or to delete a file is not asked again."""
        files = submission.leftovers or []
        if submission.file_id is None:  # An upload may have arrived though its receipt did not.
            with _unless_refused():
                files = await self._api.files_labelled(submission.label)
        for file_id in files:
            with _unless_refused():
                await self._api.delete(file_id)
        await self._lease.write(lambda tx: self._store.collectors.remove_submission(tx, submission.label))
        self._polling.pop(submission.label, None)

    async def _save(self, submission: SubmissionRow) -> None:
        await self._lease.write(lambda tx: self._store.collectors.save_submission(tx, submission))

    async def _report(self, problem: str | None) -> None:
        """Store what keeps it from the provider, for those who wait."""
        if problem != self._problem:
            if problem:
                logger.info("The batch API of %s failed. %s", self._endpoint.name, problem)
            await self._lease.update(problem=problem and clean_text(problem))
            self._problem = problem


@contextmanager
def _unless_refused() -> Iterator[None]:
    try:
        yield
    except RequestFailedError as error:
        if error.retryable and error.http_status not in (403, 404, 501):
            raise


def _as_sent(row: SubmissionRow) -> Submission:
    return Submission(row.label, row.calls, row.created_at, row.file_id)


def _in_parts(items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    while part := list(islice(remaining, _CALLS_PER_WRITE)):
        yield part
