"""A loopback proxy in front of a test's PostgreSQL server, which breaks the connection around a commit."""

import asyncio
from contextlib import suppress
from urllib.parse import urlsplit

_COMMIT = b"COMMIT"


class Proxy:
    """After `cut("before")` the next COMMIT never reaches the server. After `cut("after")` its reply is lost."""

    def __init__(self, url):
        self._target, self._when, self._links = urlsplit(url), None, set()
        self.cuts = 0

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._link, "127.0.0.1", 0)
        port = self._server.sockets[0].getsockname()[1]
        self.url = self._target.geturl().replace(f":{self._target.port}/", f":{port}/") + "?sslmode=disable"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for link in self._links:
            link.cancel()
        await asyncio.gather(*self._links, return_exceptions=True)

    def cut(self, when, *, every=None):
        """With `every`, it goes on to cut one commit in so many."""
        self._when, self._every, self._to_pass = when, every, 0

    def _fate_of_commit(self):
        if not self._when:
            return None
        if self._to_pass:
            self._to_pass -= 1
            return None
        fate, self.cuts = self._when, self.cuts + 1
        self._when, self._to_pass = (fate, self._every - 1) if self._every else (None, 0)
        return fate

    async def _link(self, from_client, to_client):
        self._links.add(asyncio.current_task())
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self._target.port)
        fate = None

        async def up():
            nonlocal fate
            while data := await from_client.read(1 << 16):
                if _COMMIT in data and (fate := self._fate_of_commit()) == "before":
                    return
                to_server.write(data)

        async def down():
            while (data := await from_server.read(1 << 16)) and fate != "after":
                to_client.write(data)

        pumps = [asyncio.create_task(up()), asyncio.create_task(down())]
        with suppress(asyncio.CancelledError):
            await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
        for pump in pumps:
            pump.cancel()
        to_client.close()
        to_server.close()
        await asyncio.gather(*pumps, return_exceptions=True)
