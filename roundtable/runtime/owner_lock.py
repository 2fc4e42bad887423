"""Whether a run's owner on this machine is alive. Each holds an OS lock, which dies with its process."""

import re
import socket
import time
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from roundtable.domain.errors import StorageError
from roundtable_store.ids import new_id

_KEPT_SECONDS = 3600


class OwnerLock:
    """The identity under which runs are owned.

    With `sees_all`, every owner keeps its lock in this folder. Otherwise some are on other machines.
    """

    def __init__(self, folder: Path, *, sees_all: bool) -> None:
        self.id = new_id()
        self._folder = folder
        self._sees_all = sees_all
        self._lock: FileLock | None = None

    @classmethod
    def among_machines(cls) -> "OwnerLock":
        from platformdirs import user_cache_path

        return cls(user_cache_path("roundtable") / "owners" / socket.gethostname(), sees_all=False)

    def another(self) -> "OwnerLock":
        return OwnerLock(self._folder, sees_all=self._sees_all)

    def acquire(self) -> None:
        """Take the lock, before this id first appears as an owner."""
        if self._lock:
            return
        lock = FileLock(self._folder / self.id, thread_local=False)
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            lock.acquire()
            self._remove_dead()
        except OSError as error:
            if self._sees_all:  # Without its file, it would pass for dead.
                message = f"Cannot write in {self._folder}: {error.strerror}. Is it read-only, or the disk full?"
                raise StorageError(message) from error
        self._lock = lock

    def release(self) -> None:
        if self._lock:
            self._lock.release()
            self._lock = None
            self._remove(self.id)

    def is_dead(self, owner: str) -> bool:
        """Whether the owner is dead for certain. Otherwise the owner's heartbeat decides."""
        if not re.fullmatch("[0-9a-f]+", owner):
            return False
        if not (self._folder / owner).exists():
            return self._sees_all
        try:
            with FileLock(self._folder / owner, timeout=0):
                return True
        except (Timeout, OSError):
            return False

    def _remove_dead(self) -> None:
        for file in self._folder.iterdir():
            with suppress(FileNotFoundError):
                if time.time() - file.stat().st_mtime > _KEPT_SECONDS and self.is_dead(file.name):
                    self._remove(file.name)

    def _remove(self, owner: str) -> None:
        with suppress(OSError):
            (self._folder / owner).unlink()
