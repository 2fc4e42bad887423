"""A proxy on loopback that does TLS, passes on `Host` and sets `X-Forwarded-Proto`, as docs/server.md asks of one."""

import asyncio
import ssl
from contextlib import asynccontextmanager, suppress

from tests.support.certificates import certificate_and_key


@asynccontextmanager
async def tls_proxy(port, folder):
    """Gives the https address that stands for the server on this port."""
    (pem := folder / "proxy.pem").write_bytes(certificate_and_key("localhost"))
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(pem)
    connections = set()

    async def serve(reader, writer):
        connections.add(asyncio.current_task())
        from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
        both = [asyncio.create_task(_requests(reader, to_server)), asyncio.create_task(_replies(from_server, writer))]
        with suppress(asyncio.CancelledError):
            await asyncio.wait(both, return_when=asyncio.FIRST_COMPLETED)
        for task in both:
            task.cancel()
        await asyncio.gather(*both, return_exceptions=True)
        to_server.close()
        writer.close()

    proxy = await asyncio.start_server(serve, "127.0.0.1", 0, ssl=context)
    try:
        yield f"https://localhost:{proxy.sockets[0].getsockname()[1]}"
    finally:
        proxy.close()
        for task in connections:
            task.cancel()
        await asyncio.gather(*connections, return_exceptions=True)


async def _requests(reader, writer):
    """Browsers give every body's length."""
    while head := await reader.readuntil(b"\r\n\r\n"):
        headers = dict(line.lower().partition(b": ")[::2] for line in head.split(b"\r\n")[1:])
        writer.write(head[:-2] + b"X-Forwarded-Proto: https\r\n\r\n")
        writer.write(await reader.readexactly(int(headers.get(b"content-length", 0))))


async def _replies(reader, writer):
    while chunk := await reader.read(1 << 16):
        writer.write(chunk)
