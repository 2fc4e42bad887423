"""A crash without a subprocess: from some write on, nothing that a Roundtable writes reaches its database."""

import math
from dataclasses import replace

from roundtable_store import StoreError


class Fuse:
    """Once it has blown, close the Roundtable. Its runs stay as they were, with an owner that is dead."""

    def __init__(self, rt):
        # How many more writes are committed. The caller of the last is never told that it was.
        self.writes_left = math.inf
        writer = rt._engine.services.store.writer
        self._commit, writer._commit = writer._commit, self._commit_or_drop

    @property
    def is_blown(self):
        return self.writes_left == 0

    async def _commit_or_drop(self, writes, *tries):
        kept = writes[: min(len(writes), self.writes_left)]
        self.writes_left -= len(kept)
        if not self.is_blown:
            await self._commit(writes, *tries)
            return
        if kept:
            await self._commit([replace(write, done=None) for write in kept])
        for write in writes:
            write.fail(StoreError("The process died."))
