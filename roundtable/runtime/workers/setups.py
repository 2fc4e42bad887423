"""Which runs a worker is able to take. Runs of one `setup_of` ask the same of it, so it tries each setup once."""

import time

from roundtable.domain.errors import RoundtableError
from roundtable.domain.text import clean_text
from roundtable.runtime.execution.tracing import log_fields
from roundtable.runtime.programs import prepared_program
from roundtable.runtime.services import Services
from roundtable.telemetry.logs import logger
from roundtable_store import StoreError
from roundtable_store.runs import RunRow, setup_of

# How long it leaves alone the runs for which it lacks something, such as a folder that may yet appear.
UNABLE_SECONDS = 60.0
_KEPT = 10_000


class SetupChecks:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._able: set[int] = set()
        # Why, and until when.
        self.unable: dict[int, tuple[str, float]] = {}

    def can_take(self, row: RunRow) -> bool:
        return setup_of(row.launch) in self._able

    def obstacle(self, row: RunRow) -> str | None:
        found = self.unable.get(setup_of(row.launch))
        return found[0] if found else None

    async def try_out(self, row: RunRow) -> None:
        """Find out whether it can take runs like this one. It may import a provider, so call it in no transaction."""
        if self.can_take(row) or self.obstacle(row):
            return
        try:
            await prepared_program(self._services, row.launch)
        except StoreError:
            raise
        except Exception as error:  # One run that cannot be read must not stop the worker.
            self.give_up(row, error)
        else:
            if len(self._able) >= _KEPT:
                self._able.clear()
            self._able.add(setup_of(row.launch))

    def give_up(self, row: RunRow, error: BaseException) -> None:
        reason = clean_text(error.message if isinstance(error, RoundtableError) else f"{type(error).__name__}: {error}")
        if row.head.blocked_reason != reason:
            logger.warning(
                "Leaving run %s, and any like it, to another worker. %s", row.head.id, reason, extra=log_fields(row)
            )
        self._able.discard(setup := setup_of(row.launch))
        self.unable[setup] = reason, time.monotonic() + UNABLE_SECONDS

    def forget_old_failures(self) -> None:
        self.unable = {setup: found for setup, found in self.unable.items() if found[1] > time.monotonic()}
