"""Whether a run's owner on this machine is alive. Each holds an OS lock, which dies with its process."""

import re
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from roundtable.domain.errors import StorageError
from roundtable_store.ids import new_id


class Presence:
    def __init__(self, folder: Path) -> None:
        self.id = new_id()
        self._folder = folder
        self._lock: FileLock | None = None

    def enter(self) -> None:
        """Take the lock, before this id first appears as an owner."""
        if self._lock:
            return
        lock = FileLock(self._folder / self.id, thread_local=False)
        try:
            self._folder.mkdir(exist_ok=True)
            lock.acquire()
        except OSError as error:
            message = f"Cannot write in {self._folder}: {error.strerror}. Is the folder read-only, or the disk full?"
            raise StorageError(message) from error
        self._lock = lock

    def leave(self) -> None:
        if self._lock:
            self._lock.release()
            self._lock = None
            self._remove(self.id)

    def is_dead(self, owner: str) -> bool:
        """True only if that is certain. Otherwise the owner's heartbeat decides."""
        if not re.fullmatch("[0-9a-f]+", owner):
            return False
        if not (self._folder / owner).exists():
            return True
        try:
            with FileLock(self._folder / owner, timeout=0):
                pass
        except (Timeout, OSError):
            return False
        self._remove(owner)
        return True

    def _remove(self, owner: str) -> None:
        with suppress(OSError):
            (self._folder / owner).unlink()
