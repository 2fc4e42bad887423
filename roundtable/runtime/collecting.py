"""Keeping Python's cycle collector out of the way of many runs at once.

Runs leave almost no cycles behind, but they allocate enough to set it off hundreds of times a second. It then
walks all that is alive, which takes about a fifth of the time.
"""

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

MANY_RUNS = 32
_RARELY = 100_000
# Above this, the application has tuned it.
_PYTHONS_OWN = 2_000


class _Collector:
    def __init__(self) -> None:
        self._runs, self._usual = 0, 0
        self._lock = threading.Lock()  # Each SyncRoundtable has a thread of its own.

    @contextmanager
    def counting_a_run(self) -> Iterator[None]:
        """From `MANY_RUNS` on, and until none is left, it collects less often."""
        with self._lock:
            self._runs += 1
            if self._runs == MANY_RUNS and 0 < (usual := gc.get_threshold()[0]) <= _PYTHONS_OWN:
                self._usual = usual
                gc.set_threshold(_RARELY)
        try:
            yield
        finally:
            with self._lock:
                self._runs -= 1
                if not self._runs and self._usual:
                    if gc.get_threshold()[0] == _RARELY:
                        gc.set_threshold(self._usual)
                    self._usual = 0


counting_a_run = _Collector().counting_a_run
