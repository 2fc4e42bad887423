"""The time that all the processes on one database agree on."""

import time


class Clock:
    """This machine's time, corrected by what a database server last said. Leases and deadlines go by it."""

    def __init__(self) -> None:
        self._offset = 0.0

    def now(self) -> float:
        return time.time() + self._offset

    def set(self, now: float) -> None:
        self._offset = now - time.time()
