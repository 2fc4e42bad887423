"""HTTP clients: one for a custom address, which must learn nothing meant for a provider, and a hook for all."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from ipaddress import ip_address

import httpx2

from roundtable.models.rate_headers import on_rate_limits, read_rate_limits

_IDENTITY_HEADERS = (
    "authorization",
    "openai-organization",
    "openai-project",
    "x-api-key",
    "x-goog-api-key",
    "x-goog-user-project",
)
_on_response: ContextVar[Callable[[httpx2.Response], None] | None] = ContextVar("on_response", default=None)


def client_for(base_url: str, credentials: Mapping[str, str]) -> httpx2.AsyncClient:
    """A client whose requests carry `credentials`, and no other identity."""
    unwanted = {*_IDENTITY_HEADERS, *_headers_named_in_environment()}

    # The SDKs read the environment again for each request, so only the wire is a safe place to filter.
    async def replace_identity(request: httpx2.Request) -> None:
        for name in unwanted.intersection(request.headers):
            del request.headers[name]
        request.headers.update(credentials)

    return httpx2.AsyncClient(
        timeout=httpx2.Timeout(600, connect=10),
        limits=httpx2.Limits(max_connections=None),  # The caller limits concurrency.
        follow_redirects=False,  # The key would follow too.
        trust_env=not _is_loopback(httpx2.URL(base_url).host),  # A proxy cannot reach our loopback.
        event_hooks={"request": [replace_identity]},
    )


def use_aiohttp(client: httpx2.AsyncClient) -> None:
    """Have a client that has sent nothing yet connect with aiohttp, except where it goes through a proxy."""
    # Given to the constructor, a transport would switch off the environment's proxies.
    client._transport = _LazyTransport(trust_env=client.trust_env)


class _LazyTransport(httpx2.AsyncBaseTransport):
    """Imports aiohttp at the first request. A deferred batch makes none, and is spared the memory."""

    def __init__(self, *, trust_env: bool) -> None:
        self._trust_env = trust_env
        self._transport: httpx2.AsyncBaseTransport | None = None

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if self._transport is None:
            from roundtable.models.hosted.connections import AiohttpTransport

            self._transport = AiohttpTransport(trust_env=self._trust_env)
        return await self._transport.handle_async_request(request)

    async def aclose(self) -> None:
        if self._transport:
            await self._transport.aclose()


async def report_response(response: httpx2.Response) -> None:
    """Tell the current call what its response's head says. It is a hook, since the SDKs keep that to themselves."""
    if on_response := _on_response.get():
        on_response(response)
    if (listener := on_rate_limits.get()) and (limits := read_rate_limits(response.headers)):
        listener(limits)


@contextmanager
def hearing_responses(listener: Callable[[httpx2.Response], None]) -> Iterator[None]:
    token = _on_response.set(listener)
    try:
        yield
    finally:
        _on_response.reset(token)


def _headers_named_in_environment() -> list[str]:
    blocks = (os.environ.get(f"{sdk}_CUSTOM_HEADERS", "") for sdk in ("OPENAI", "ANTHROPIC"))
    return [line.partition(":")[0].strip().lower() for block in blocks for line in block.splitlines()]


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
