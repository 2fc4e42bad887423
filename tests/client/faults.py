"""Two things on loopback that misbehave to order: a proxy in front of a real server, and a made-up server."""

import asyncio
import json
from contextlib import suppress


class _Listener:
    async def __aenter__(self):
        self._links = set()
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        await self.hang_up()

    async def hang_up(self):
        for link in self._links:
            link.cancel()
        await asyncio.gather(*self._links, return_exceptions=True)

    async def _accept(self, reader, writer):
        self._links.add(asyncio.current_task())
        try:
            with suppress(asyncio.CancelledError, OSError, asyncio.IncompleteReadError):
                await self._serve(reader, writer)
        finally:
            writer.close()


class Network(_Listener):
    """Each of `cuts` breaks one connection in the middle of what the server sends, right after those bytes.

    Each of `lost` lets one request with those bytes through, and loses its reply.
    """

    def __init__(self, server):
        self._target, self.cuts, self.lost, self.sent = server, [], [], b""
        self._is_up, self._silenced = asyncio.Event(), set()
        self._is_up.set()

    async def go_down(self):
        """Until `come_up`, new connections wait."""
        self._is_up.clear()
        await self.hang_up()

    def come_up(self):
        self._is_up.set()

    def go_silent(self):
        """The open connections stay open, and carry nothing."""
        self._silenced |= self._links

    async def _serve(self, from_client, to_client):
        await self._is_up.wait()
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self._target.port)
        link, loses = asyncio.current_task(), False

        async def up():
            nonlocal loses
            while (data := await from_client.read(1 << 16)) and link not in self._silenced:
                self.sent += data
                if self.lost and self.lost[0] in data:
                    loses = self.lost.pop(0)
                to_server.write(data)

        async def down():
            while (data := await from_server.read(1 << 16)) and not loses:
                if self.cuts and self.cuts[0] in data:
                    return to_client.write(b"".join(data.partition(self.cuts.pop(0))[:2]))
                if link not in self._silenced:
                    to_client.write(data)
            return None

        pumps = [asyncio.create_task(up()), asyncio.create_task(down())]
        try:
            await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for pump in pumps:
                pump.cancel()
            to_server.close()
            await asyncio.gather(*pumps, return_exceptions=True)


class Impostor(_Listener):
    """For each path below /v1, it plays a list of replies, whose last one repeats. `asked` has the requests."""

    def __init__(self, routes):
        self._routes, self.asked = routes, []

    async def _serve(self, reader, writer):
        line, *fields = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        headers = {name.lower(): value for name, _, value in (field.partition(": ") for field in fields)}
        await reader.readexactly(int(headers.get("content-length", 0)))
        path = line.split()[1].removeprefix("/v1/").partition("?")[0]
        self.asked.append((path, headers))
        replies = self._routes[path]
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        await reply(writer)


def answering(body, status=200, **headers):
    async def reply(writer):
        content = (body if isinstance(body, str) else json.dumps(body)).encode()
        fields = {"Content-Length": len(content), "Connection": "close", **headers}
        head = "".join(f"{name.replace('_', '-')}: {value}\r\n" for name, value in fields.items())
        writer.write(f"HTTP/1.1 {status} X\r\n{head}\r\n".encode() + content)

    return reply


def streaming(*events, then_ends=False):
    async def reply(writer):
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n")
        writer.write("".join(f"data: {event.model_dump_json()}\n\n" for event in events).encode())
        if not then_ends:
            await asyncio.Event().wait()

    return reply
