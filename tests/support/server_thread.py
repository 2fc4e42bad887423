"""A real server in a thread, for code that needs the main thread's loop for itself."""

import asyncio
import threading
from concurrent.futures import Future
from contextlib import contextmanager

from tests.support.server import Server


@contextmanager
def server_in_thread(db, model, *tables, **options):
    """Gives its URL, and an admin's key."""
    started = Future()

    async def serve():
        try:
            async with Server(db, model, *tables, **options) as server:
                stopping = asyncio.Event()
                key = await server.key("local", role="admin")
                started.set_result((server.url, key, asyncio.get_running_loop(), stopping))
                await stopping.wait()
        except Exception as error:
            started.set_exception(error)

    (thread := threading.Thread(target=lambda: asyncio.run(serve()))).start()
    url, key, loop, stopping = started.result()
    try:
        yield url, key
    finally:
        loop.call_soon_threadsafe(stopping.set)
        thread.join()
