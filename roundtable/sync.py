"""`SyncRoundtable`: the same calls, blocking, for scripts, notebooks and task queues."""

import asyncio
import atexit
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from roundtable.api import Roundtable
from roundtable.domain.errors import RoundtableError
from roundtable.domain.events import Event

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(
    method: Callable[Concatenate[Roundtable, P], Awaitable[T]],
) -> Callable[Concatenate["SyncRoundtable", P], T]:
    @wraps(method)
    def call(self: "SyncRoundtable", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._block(lambda: method(self._roundtable, *args, **kwargs))

    return call


def _constructor(
    make: Callable[P, Roundtable],
) -> Callable[Concatenate["SyncRoundtable", P], None]:
    def init(self: "SyncRoundtable", /, *args: P.args, **kwargs: P.kwargs) -> None:
        self._begin(make(*args, **kwargs))

    return wraps(Roundtable.__init__)(init)


class SyncRoundtable:
    """Takes the arguments of `Roundtable`, and may be shared between threads.

    It has an event loop in a thread of its own, so it also works where a loop is running, as in Jupyter.
    """

    __init__ = _constructor(Roundtable)

    start = _blocking(Roundtable.start)
    run = _blocking(Roundtable.run)
    wait = _blocking(Roundtable.wait)
    get = _blocking(Roundtable.get)
    runs = _blocking(Roundtable.runs)
    pauses = _blocking(Roundtable.pauses)
    answer = _blocking(Roundtable.answer)
    decide = _blocking(Roundtable.decide)
    cancel = _blocking(Roundtable.cancel)
    resume = _blocking(Roundtable.resume)
    pause = _blocking(Roundtable.pause)
    inbox = _blocking(Roundtable.inbox)
    interject = _blocking(Roundtable.interject)
    fork = _blocking(Roundtable.fork)
    replay = _blocking(Roundtable.replay)
    export_run = _blocking(Roundtable.export_run)
    import_run = _blocking(Roundtable.import_run)
    prune = _blocking(Roundtable.prune)
    batch = _blocking(Roundtable.batch)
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
        if self._thread.is_alive():
            atexit.unregister(self.close)
            try:
                self._block(self._roundtable.close)
            finally:
                self._loop.call_soon_threadsafe(self._stop.set)
                self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _begin(self, roundtable: Roundtable) -> None:
        self._roundtable = roundtable
        self._loop, self._stop = asyncio.new_event_loop(), asyncio.Event()
        self._thread = threading.Thread(target=self._serve, name="roundtable", daemon=True)
        self._thread.start()
        atexit.register(self.close)
        try:
            self._block(roundtable.__aenter__)
        except BaseException:
            self.close()
            raise

    def _serve(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._stop.wait())

    def _block(self, call: Callable[[], Awaitable[T]]) -> T:
        async def awaited() -> Any:
            return await call()

        if not self._thread.is_alive():
            raise RoundtableError("This Roundtable is closed. Open a new one.", code="closed")
        future = asyncio.run_coroutine_threadsafe(awaited(), self._loop)
        try:
            result: T = future.result()
        except KeyboardInterrupt:
            future.cancel()
            raise
        return result
