"""The streams that are open: to bound their number, and to end them."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import anyio

from roundtable.domain.access import Principal
from roundtable.domain.errors import RateLimitedError, RoundtableError, StorageError
from roundtable.runtime import keys
from roundtable.runtime.services import Services, store_errors
from roundtable.server.limits import Limits

KEY_CHECK_SECONDS = 5.0


class OpenStreams:
    def __init__(self, limits: Limits) -> None:
        self.is_closed = False
        self._limits = limits
        self._key_ids: dict[anyio.CancelScope, str | None] = {}
        self._per_user: Counter[tuple[str, str]] = Counter()

    def require_room(self, who: Principal) -> None:
        """Refuse if the caller could not open a stream now. Ask before storing a run that it would then wait for."""
        user = (who.tenant_id, who.user_id)
        if self.is_closed:
            raise RoundtableError("The server is stopping.", code="closed")
        if self._per_user[user] >= self._limits.streams_per_user:
            raise RateLimitedError(f"A user may have {self._limits.streams_per_user:,} streams open. Close one.")
        if len(self._key_ids) >= self._limits.streams:
            raise RateLimitedError("The server has too many streams open.", retry_after=5)

    @contextmanager
    def one_for(self, who: Principal, key_id: str | None) -> Iterator[anyio.CancelScope]:
        """Count a stream as open. The scope is cancelled when it must end."""
        self.require_room(who)
        user = (who.tenant_id, who.user_id)
        self._key_ids[end := anyio.CancelScope()] = key_id
        self._per_user[user] += 1
        try:
            yield end
        finally:
            del self._key_ids[end]
            self._per_user[user] -= 1
            if not self._per_user[user]:
                del self._per_user[user]

    def close(self) -> None:
        self.is_closed = True
        for end in self._key_ids:
            end.cancel()

    async def end_those_of_revoked_keys(self, services: Services) -> None:
        """Check the keys now and then, with one query for all streams."""
        while True:
            await anyio.sleep(KEY_CHECK_SECONDS)
            key_ids = {end: key_id for end, key_id in self._key_ids.items() if key_id}
            with suppress(StorageError), store_errors():
                valid = await keys.still_valid(services.store, set(key_ids.values()))
                for end, key_id in key_ids.items():
                    if key_id not in valid:
                        end.cancel()
