"""The worker that gets its runs from Temporal."""

import asyncio
from datetime import timedelta

import anyio
from temporalio.client import Client
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker

from roundtable.runtime.workers.pool import RunPool
from roundtable.runtime.workers.setups import SetupChecks
from roundtable.runtime.workers.temporal import workflow
from roundtable.runtime.workers.temporal.activities import Activities
from roundtable.runtime.workers.temporal.connection import Settings
from roundtable.runtime.workers.temporal.dispatcher import Dispatcher
from roundtable.runtime.workers.worker import worker_loop
from roundtable.telemetry.logs import logger

# A server that is away must not keep the runs from being handed back.
SHUTDOWN_SECONDS = 5.0


async def serve(address: str, pool: RunPool) -> None:
    settings = Settings.load(address)
    setups = SetupChecks(pool.services)
    services = pool.services
    client = await settings.connect()
    activities = Activities(pool, setups)
    worker = _worker(client, settings.task_queue, activities, pool.options.concurrency)
    dispatcher = Dispatcher(services.store, client, settings)
    logger.info("Using Temporal at %s: namespace %s, task queue %s.", address, client.namespace, settings.task_queue)
    with services.hub.wakeup("queued", "cancelled", "failed") as wakeup:
        polling = asyncio.create_task(_poll(worker), name="roundtable-temporal")
        watching = asyncio.create_task(
            worker_loop(pool, setups, wakeup, dispatcher.dispatch), name="roundtable-signals"
        )
        try:
            await asyncio.wait([polling, watching], return_when=asyncio.FIRST_COMPLETED)
        finally:
            watching.cancel()
            activities.stop()
            services.in_flight.close()
            await _shut_down(worker, polling)
    if polling.done() and not polling.cancelled() and (error := polling.result()):
        raise settings.failure(error)
    watching.result()


def _worker(client: Client, task_queue: str, activities: Activities, concurrency: int) -> Worker:
    return Worker(
        client,
        task_queue=task_queue,
        workflows=[workflow.RunWorkflow],
        activities=[activities.advance],
        max_concurrent_activities=concurrency,
        # Activities go to pollers in turn. With these two, a run soon gets past a worker that is unable to take it.
        disable_eager_activity_execution=True,
        activity_task_poller_behavior=PollerBehaviorSimpleMaximum(2),
        # The default holds a dead worker's workflows back for ten seconds.
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
        max_heartbeat_throttle_interval=timedelta(seconds=workflow.SILENCE_SECONDS / 4),
        graceful_shutdown_timeout=timedelta(seconds=1),
    )


async def _poll(worker: Worker) -> Exception | None:
    """Run the worker. Returns the error that ended it, such as a namespace that does not exist."""
    try:
        await worker.run()
    except Exception as error:
        return error
    return None


async def _shut_down(worker: Worker, polling: asyncio.Task[Exception | None]) -> None:
    stopping = asyncio.create_task(worker.shutdown())
    with anyio.move_on_after(SHUTDOWN_SECONDS, shield=True):
        await asyncio.wait([polling])
    stopping.cancel()
    polling.cancel()
