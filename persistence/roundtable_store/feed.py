"""News between the processes that share a database. It only saves waiting: any of it may be lost."""

from collections.abc import Callable
from typing import Any, Protocol

# Gets a message from another process, or None for "anything may have changed, so look".
Hear = Callable[[Any], None]


class Feed(Protocol):
    # If not, `send` does nothing, and listeners only ever hear None.
    carries_messages: bool

    def listen(self, hear: Hear) -> None:
        """Start listening. The first call of `hear` is with None, once nothing more can be missed."""

    def send(self, message: Any) -> None:
        """Send JSON data to the other listeners, in order, without waiting."""

    async def close(self) -> None: ...
