"""The HTTP client for a custom address, which must learn nothing meant for a provider."""

import os
from collections.abc import Mapping
from ipaddress import ip_address

import httpx2

_IDENTITY_HEADERS = (
    "authorization",
    "openai-organization",
    "openai-project",
    "x-api-key",
    "x-goog-api-key",
    "x-goog-user-project",
)


def client_for(base_url: str, credentials: Mapping[str, str]) -> httpx2.AsyncClient:
    """A client whose requests carry `credentials`, and no other identity."""
    unwanted = [*_IDENTITY_HEADERS, *_headers_named_in_environment()]

    # The SDKs read the environment again for each request, so only the wire is a safe place to filter.
    async def replace_identity(request: httpx2.Request) -> None:
        for name in unwanted:
            request.headers.pop(name, None)
        request.headers.update(credentials)

    return httpx2.AsyncClient(
        timeout=httpx2.Timeout(600, connect=10),
        limits=httpx2.Limits(max_connections=None),  # The caller limits concurrency.
        follow_redirects=False,  # The key would follow too.
        trust_env=not _is_loopback(httpx2.URL(base_url).host),  # A proxy cannot reach our loopback.
        event_hooks={"request": [replace_identity]},
    )


def _headers_named_in_environment() -> list[str]:
    blocks = (os.environ.get(f"{sdk}_CUSTOM_HEADERS", "") for sdk in ("OPENAI", "ANTHROPIC"))
    return [line.partition(":")[0].strip() for block in blocks for line in block.splitlines()]


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
