"""aiohttp's connections under an httpx client.

httpx's own pool looks at all its connections whenever a request starts or ends, so each call gets dearer with the
number in flight. Only the connections change here. Headers, redirects, cookies and decoding stay with the client.
"""

import asyncio
import re
from collections.abc import AsyncIterator
from functools import cached_property, partial
from typing import Any

import aiohttp
import httpx2
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from yarl import URL

# llama.cpp, uvicorn and Node.js close an idle connection after five, and a request that crosses the closing is lost.
_IDLE_SECONDS = 4
_LONGEST_HEADER_BYTES = 100 * 1024
_END_OF_HEAD = re.compile(rb"\n\r?\n")
# A Content-Length that a later line repeats.
_REPEATED_LENGTH = re.compile(
    rb"\ncontent-length:[ \t]*(\d+)\r?(?=\n(?:.*\n)*?content-length:[ \t]*\1\r?\n)", re.IGNORECASE
)


class AiohttpTransport(httpx2.AsyncBaseTransport):
    def __init__(self, *, trust_env: bool) -> None:
        self._tls = httpx2.create_ssl_context(trust_env=trust_env)

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        """Made at the first request, since it needs the event loop. The caller limits concurrency."""
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS, ssl=self._tls)
        connector._factory = partial(_Protocol, loop=asyncio.get_running_loop())  # type: ignore[assignment]
        return aiohttp.ClientSession(
            connector=connector,
            cookie_jar=aiohttp.DummyCookieJar(),
            response_class=_Response,
            auto_decompress=False,
            max_line_size=_LONGEST_HEADER_BYTES,
            max_field_size=_LONGEST_HEADER_BYTES,
        )

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        seconds = request.extensions["timeout"]
        try:
            response = await self._session.request(
                request.method,
                URL(str(request.url), encoded=True).with_user(None),
                headers=request.headers.multi_items(),
                data=await request.aread() or None,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(connect=seconds["connect"], sock_read=seconds["read"]),
            )
        except aiohttp.ClientError as error:
            raise _as_httpx_error(error) from error
        return httpx2.Response(response.status, headers=response.raw_headers, stream=_Body(response))

    async def aclose(self) -> None:
        if session := vars(self).pop("_session", None):
            await session.close()


class _Protocol(ResponseHandler):
    """Ends two waits that aiohttp would leave without a limit, and takes a length that a proxy has stated twice."""

    # What has come of the response's head, until that is whole.
    _head: bytes | None = None

    def set_response_params(self, **params: Any) -> None:
        self._head = b""
        super().set_response_params(**params)

    def data_received(self, data: bytes) -> None:
        if self._head is not None:
            data = self._head + data
            if end := _END_OF_HEAD.search(data):
                if (head := data[: end.end()]).lower().count(b"\ncontent-length:") > 1:
                    data = _REPEATED_LENGTH.sub(b"", head) + data[end.end() :]
            elif b"HTTP/".startswith(data[:5]) and len(data) < _LONGEST_HEADER_BYTES:
                self._head = data
                return
            self._head = None
        super().data_received(data)

    def pause_writing(self) -> None:
        super().pause_writing()
        self.start_timeout()  # The server may never take the rest of the request.

    def set_exception(self, exc: BaseException, *cause: BaseException) -> None:
        super().set_exception(exc, *cause)
        # A body whose chunks are malformed would never hear of it.
        if isinstance(exc, aiohttp.http.HttpProcessingError) and (body := self._payload) and not body.is_eof():
            body.set_exception(exc)


class _Response(aiohttp.ClientResponse):
    """Keeps a stream's connection from being used again, unless it has TLS, which makes a new one costly.

    llama.cpp closes the connection after each stream, though its headers promise to keep it.
    """

    async def start(self, connection: Connection) -> aiohttp.ClientResponse:
        protocol = connection.protocol
        await super().start(connection)
        if protocol is not None and self.url.scheme == "http" and self.content_type == "text/event-stream":
            if self.connection:
                protocol.force_close()
            else:
                protocol.close()  # The whole stream came with its head, so the pool has the connection already.
        return self


class _Body(httpx2.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        content = self._response.content
        try:
            while chunk := await content.readany():
                yield chunk
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:
            # aiohttp reports a break ahead of what came before it, which may say what the call is billed for.
            yield b"".join(content._buffer)
            raise _as_httpx_error(error) from error

    async def aclose(self) -> None:
        self._response.release()  # It closes a connection whose response was not read to its end.


def _as_httpx_error(error: Exception) -> httpx2.TransportError:
    """The error by which the providers' libraries tell whether a request can have been sent."""
    match error:
        case aiohttp.ConnectionTimeoutError():
            return httpx2.ConnectTimeout(str(error))
        case aiohttp.ClientConnectorError() | aiohttp.InvalidURL() | aiohttp.NonHttpUrlClientError():
            return httpx2.ConnectError(str(error))
        case TimeoutError():
            return httpx2.ReadTimeout(str(error))
    return httpx2.ReadError(str(error))
