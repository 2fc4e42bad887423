"""`SyncRoundtable`: the same calls, blocking, for scripts, notebooks and task queues."""

import atexit
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Future
from functools import wraps
from typing import Concatenate, ParamSpec, Self, TypeVar

import anyio
from anyio.from_thread import BlockingPortal

from roundtable.api import Roundtable, engine_of
from roundtable.domain.errors import RoundtableError
from roundtable.domain.events import Event

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(
    method: Callable[Concatenate[Roundtable, P], Awaitable[T]], *, finishes_calls: bool = False
) -> Callable[Concatenate["SyncRoundtable", P], T]:
    @wraps(method)
    def call(self: "SyncRoundtable", /, *args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return self._block(lambda: method(self._roundtable, *args, **kwargs))
        except KeyboardInterrupt:
            if finishes_calls:  # They are paid for either way. A second Ctrl-C ends the wait.
                self._block(engine_of(self._roundtable).finish_calls)
            raise

    return call


def _constructor(
    make: Callable[P, Roundtable],
) -> Callable[Concatenate["SyncRoundtable", P], None]:
    def init(self: "SyncRoundtable", /, *args: P.args, **kwargs: P.kwargs) -> None:
        self._open(make(*args, **kwargs))

    return wraps(Roundtable.__init__)(init)


class SyncRoundtable:
    """Takes the arguments of `Roundtable`, and may be shared between threads.

    It has an event loop in a thread of its own, so it also works where a loop is running, as in Jupyter.
    """

    _portal: BlockingPortal | None
    _thread: threading.Thread

    __init__ = _constructor(Roundtable)

    start = _blocking(Roundtable.start)
    run = _blocking(Roundtable.run)
    wait = _blocking(Roundtable.wait)
    get = _blocking(Roundtable.get)
    runs = _blocking(Roundtable.runs)
    pauses = _blocking(Roundtable.pauses)
    answer = _blocking(Roundtable.answer)
    answer_all = _blocking(Roundtable.answer_all)
    decide = _blocking(Roundtable.decide)
    cancel = _blocking(Roundtable.cancel)
    resume = _blocking(Roundtable.resume)
    pause = _blocking(Roundtable.pause)
    inbox = _blocking(Roundtable.inbox)
    interject = _blocking(Roundtable.interject)
    review = _blocking(Roundtable.review)
    undo_review = _blocking(Roundtable.undo_review)
    to_review = _blocking(Roundtable.to_review)
    fork = _blocking(Roundtable.fork)
    replay = _blocking(Roundtable.replay)
    export_run = _blocking(Roundtable.export_run)
    import_run = _blocking(Roundtable.import_run)
    prune = _blocking(Roundtable.prune)
    batch = _blocking(Roundtable.batch, finishes_calls=True)
    rows = _blocking(Roundtable.rows)
    calibrate = _blocking(Roundtable.calibrate)
    batches = _blocking(Roundtable.batches)
    report = _blocking(Roundtable.report)
    work = _blocking(Roundtable.work)
    queue = _blocking(Roundtable.queue)
    recover = _blocking(Roundtable.recover)
    create_key = _blocking(Roundtable.create_key)
    keys = _blocking(Roundtable.keys)
    revoke_key = _blocking(Roundtable.revoke_key)
    prompts = _blocking(Roundtable.prompts)
    render_prompt = _blocking(Roundtable.render_prompt)

    def events(self, run_id: str, after: int = 0, follow: bool = False) -> Iterator[Event]:
        """The run's events with a `seq` above `after`. With `follow` it is a `wait` that shows live text too."""
        events: AsyncIterator[Event] = self._roundtable.events(run_id, after, follow)
        # If the caller stops early, the loop finalises the generator.
        while event := self._block(lambda: anext(events, None)):
            yield event

    def close(self) -> None:
        """Hand unfinished runs back, and close the database. It is also called at exit."""
        atexit.unregister(self.close)
        portal = self._portal
        self._portal = None
        if portal and self._thread.is_alive():
            try:
                portal.call(self._roundtable.close)
            finally:
                portal.call(portal.stop, True)  # Cancels the calls that other threads still wait for.
                self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self, roundtable: Roundtable) -> None:
        # Not `start_blocking_portal`, which at exit hangs a forked process: that has this object, but not its thread.
        async def serve() -> None:
            async with BlockingPortal() as portal:
                started.set_result(portal)
                await portal.sleep_until_stopped()

        started = Future[BlockingPortal]()
        self._roundtable = roundtable
        self._thread = threading.Thread(target=anyio.run, args=[serve], name="roundtable", daemon=True)
        self._thread.start()
        self._portal = started.result()
        atexit.register(self.close)
        try:
            self._block(roundtable.__aenter__)
        except BaseException:
            self.close()
            raise

    def _block(self, call: Callable[[], Awaitable[T]]) -> T:
        if self._portal is None or not self._thread.is_alive():
            raise RoundtableError("This Roundtable is closed. Open a new one.", code="closed")
        future = self._portal.start_task_soon(call)
        try:
            return future.result()
        except KeyboardInterrupt:
            future.cancel()
            raise
