"""How long to go on trying, and how long to wait between tries."""

import asyncio
import random
import time

FIRST_DELAY_SECONDS = 0.1
LONGEST_DELAY_SECONDS = 3.0


class Patience:
    """Its `seconds` run from the first failure."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self.restore()

    def restore(self) -> None:
        self._since: float | None = None
        self._delay = FIRST_DELAY_SECONDS

    async def lasts(self, *, at_least: float = 0, within: float | None = None) -> bool:
        """Wait for the next try, or say at once that there is none."""
        now = time.monotonic()
        self._since = now if self._since is None else self._since
        left = self._since + min(self._seconds, self._seconds if within is None else within) - now
        if left <= at_least:
            return False
        # Random, so that a server's clients do not all come back at the same moment.
        await asyncio.sleep(max(at_least, min(left, self._delay * random.uniform(0.5, 1))))
        self._delay = min(2 * self._delay, LONGEST_DELAY_SECONDS)
        return True
