"""When a model's unsent calls go out, and how many of them at once."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from roundtable.models.batch_api import BatchApi, QueueFullError
from roundtable_store.deferred import Unsent

# Calls go out once no more have come for a moment. While rows that may add some are at work, the moment is longer.
QUIET_SECONDS = 0.5
_BUSY_QUIET_SECONDS = 10.0
_LONGEST_GATHERING_SECONDS = 600.0
# Every provider allows more in a batch, but their ids are in memory while it is sent.
MOST_CALLS = 20_000
# Gemini allows 100 jobs at once, for all models together.
_MOST_OPEN = 30
# What a provider's format puts around each request.
_LINE_BYTES = 150
# Our count of tokens is only an estimate of the provider's.
_SHARE_OF_STATED_LIMIT = 0.9
_GROWTH = 2


def is_gathered(unsent: Unsent, now: float, *, more_may_come: bool) -> bool:
    quiet = _BUSY_QUIET_SECONDS if more_may_come else QUIET_SECONDS
    return now - unsent.last_at >= quiet or now - unsent.first_at >= _LONGEST_GATHERING_SECONDS


@dataclass(slots=True)
class QueueLimit:
    """How many tokens the provider lets wait. It is found from refusals, which cost nothing."""

    tokens: float = math.inf
    _stated: float = math.inf
    _is_taken: bool = False

    def allows_another(self, open_submissions: int) -> bool:
        return open_submissions < (_MOST_OPEN if math.isinf(self.tokens) else 1)

    def refused(self, error: QueueFullError, queued_tokens: int, *, is_one_call: bool) -> bool:
        """Take in a refusal. True if fewer calls may fit, and False if these must wait as after any passing fault.

        A queue with no room for one call is full of other people's work, which says nothing about its size. All the
        calls are then offered once more, so that they wait together.
        """
        if is_one_call or self._is_taken:
            self._is_taken = not self._is_taken
            self.tokens = math.inf
            return False
        if error.most_tokens:
            self._stated = error.most_tokens * _SHARE_OF_STATED_LIMIT
        self.tokens = min(self._stated, queued_tokens * (0.75 if error.most_tokens else 0.5))
        return True

    def accepted(self) -> None:
        """Try more next time, since what filled the queue may have been somebody else's."""
        self._is_taken = False
        self.tokens = min(self._stated, self.tokens * _GROWTH)

    def pack(self, api: BatchApi, calls: Iterable[tuple[str, int, int]]) -> tuple[list[str], int]:
        """The ids of as many calls as fit in one submission, but of one at least, and their tokens."""
        call_ids: list[str] = []
        all_tokens = all_bytes = 0
        for call_id, tokens, size in calls:
            all_bytes += size + _LINE_BYTES
            if call_ids and (all_tokens + tokens > self.tokens or all_bytes > api.most_bytes):
                break
            call_ids.append(call_id)
            all_tokens += tokens
        return call_ids, all_tokens
