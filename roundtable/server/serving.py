"""Running the application on a socket, until cancelled."""

import asyncio
import socket
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

import uvicorn
from fastapi import FastAPI

from roundtable.domain.errors import InvalidInputError
from roundtable.server.service import Service

_REQUEST_GRACE_SECONDS = 5


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # They are the caller's.


@asynccontextmanager
async def serving(app: FastAPI, host: str, port: int) -> AsyncIterator[str]:
    """Serve the application, and give its address. Port 0 takes a free one."""
    service: Service = app.state.service
    # An access log would hold login links.
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=_REQUEST_GRACE_SECONDS,
    )
    server = _Server(config)
    allow_many_sockets()
    with _listening(host, port, config.backlog) as listener:
        async with service.lifespan(app):
            task = asyncio.create_task(server.serve([listener]), name="roundtable-http")
            try:
                yield _address(listener)
            finally:
                # The server would wait for the streams, which never end by themselves.
                service.open_streams.close()
                server.should_exit = True
                await task


def _listening(host: str, port: int, backlog: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=backlog)
    except (OSError, OverflowError, TypeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise InvalidInputError(
            f"Cannot listen on {host}, port {port}: {cause}. Try another --port or --host."
        ) from None
    # Connections inherit this. Without it, a response's second write waits some 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _address(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def allow_many_sockets() -> None:
    """Raise the limit on open files, which is often 1,024 or less. Each stream is one."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            wanted = 65_536 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
