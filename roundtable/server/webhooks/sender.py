"""Emptying the outbox. Each webhook has its own sender, so a slow one holds up no other."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

import anyio
import httpx2

from roundtable.domain.errors import StorageError
from roundtable.domain.runs import ENDED
from roundtable.runtime.service import outbox
from roundtable.runtime.service.outbox import Delivery
from roundtable.runtime.services import Services, store_errors
from roundtable.server.webhooks.endpoint import Endpoint, Failure
from roundtable.telemetry.logs import logger

AT_ONCE = 16
# For retries that fall due, and news that was lost.
LOOK_SECONDS = 1.0
_MIN_INTERVAL_SECONDS = 0.02
_REGISTER_SECONDS = 3600.0


class WebhookSender:
    def __init__(self, services: Services, endpoint: Endpoint) -> None:
        self._hub = services.hub
        self._store = services.store
        self._endpoint = endpoint
        self._under_way: set[Delivery] = set()
        self._failure: Failure | None = None

    async def serve(self) -> None:
        with self._hub.wakeup("waiting_input", "queued", *ENDED) as wakeup:
            try:
                async with httpx2.AsyncHTTPTransport() as transport, anyio.create_task_group() as group:
                    while True:
                        wakeup.clear()
                        for delivery in await self._take():
                            group.start_soon(self._deliver, transport, delivery, wakeup)
                        # A backlog must not be thrown at a receiver that is down.
                        await asyncio.sleep(LOOK_SECONDS if self._failure else _MIN_INTERVAL_SECONDS)
                        with anyio.move_on_after(LOOK_SECONDS):
                            await wakeup.wait()
            finally:
                left = [outbox.give_back(self._store, delivery) for delivery in self._under_way]
                with anyio.CancelScope(shield=True):
                    await asyncio.gather(*left, return_exceptions=True)

    async def _take(self) -> list[Delivery]:
        # A write cannot be withdrawn, so a sender that is stopped must still learn what it has to give back.
        with anyio.CancelScope(shield=True), suppress(StorageError), store_errors():  # The next look makes up for it.
            due = await outbox.take_due(self._store, self._endpoint.id, AT_ONCE - len(self._under_way))
            self._under_way.update(due)
            return due
        return []

    async def _deliver(self, transport: httpx2.AsyncHTTPTransport, delivery: Delivery, wakeup: asyncio.Event) -> None:
        failure = await self._try(transport, delivery)
        self._under_way.discard(delivery)
        self._report(failure)
        with suppress(StorageError), store_errors():  # Its lease runs out, and it is sent again.
            if failure:
                await outbox.retry_later(self._store, delivery, failure.retry_after)
            else:
                await outbox.finish(self._store, delivery)
        wakeup.set()

    async def _try(self, transport: httpx2.AsyncHTTPTransport, delivery: Delivery) -> Failure | None:
        try:
            if (body := await outbox.body_of(self._store, delivery)) is None:
                return None
            return await self._endpoint.post(transport, body.id, body.model_dump_json().encode())
        except Exception:  # One bad delivery must not stop the rest.
            logger.exception("A webhook could not be made.")
            return Failure("the server failed")

    def _report(self, failure: Failure | None) -> None:
        """Log only changes, so that a receiver that is down does not fill the log."""
        was = self._failure
        self._failure = failure
        if failure and not was:
            logger.warning("The webhook at %s will be tried again: %s.", self._endpoint.host, failure.reason)
        elif was and not failure:
            logger.info("The webhook at %s works again.", self._endpoint.host)


async def register(services: Services, endpoints: Sequence[Endpoint]) -> None:
    with store_errors():
        if lost := await outbox.register(services.store, [endpoint.id for endpoint in endpoints]):
            logger.warning("Webhook deliveries that were too old have been given up: %d.", lost)


async def stay_registered(services: Services, endpoints: Sequence[Endpoint]) -> None:
    while True:
        await asyncio.sleep(_REGISTER_SECONDS)
        with suppress(StorageError):
            await register(services, endpoints)
