"""Downloading a URL that nobody has vouched for."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing
from typing import TYPE_CHECKING

from roundtable.domain.text import excerpt
from roundtable.tools.protocol import ToolError
from roundtable.tools.web import pinned

if TYPE_CHECKING:
    import httpx2

MAX_BYTES = 25_000_000
MAX_REDIRECTS = 5
MAX_SECONDS = 60
_HEADERS = {"Accept": "*/*", "Accept-Encoding": "gzip"}


async def download(url: str, allow_hosts: Sequence[str] = ()) -> tuple[bytes, str | None]:
    """The content at `url`, and its Content-Type. Raises `ToolError`."""
    import httpx2

    try:
        async with asyncio.timeout(MAX_SECONDS):
            return await _follow(httpx2.URL(url), allow_hosts)
    except TimeoutError:
        raise ToolError(f"The download took more than {MAX_SECONDS:g} s.") from None
    except (httpx2.InvalidURL, UnicodeError):
        raise ToolError("The URL is not valid, or redirects to one that is not.") from None
    except (httpx2.HTTPError, OSError) as error:
        raise ToolError(f"The download failed: {excerpt(str(error), 200) or type(error).__name__}") from None


async def read_body(response: "httpx2.Response", limit: int) -> bytes:
    """The body of a streamed response, if it is within `limit` bytes both as sent and unpacked."""
    too_large = ToolError(f"The response is larger than the limit of {limit:,} bytes.")
    if int(response.headers.get("Content-Length", 0)) > limit:
        raise too_large
    # Layers of compression multiply, and can keep the decoder busy without it ever giving a byte.
    if "," in response.headers.get("Content-Encoding", ""):
        raise ToolError("The response is compressed more than once.")
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if max(len(body), response.num_bytes_downloaded) > limit:
            raise too_large
    return bytes(body)


async def _follow(url: "httpx2.URL", allow_hosts: Sequence[str]) -> tuple[bytes, str | None]:
    import httpx2

    for _ in range(MAX_REDIRECTS + 1):
        async with (
            httpx2.AsyncHTTPTransport() as transport,
            aclosing(await pinned.send(transport, url, allow_hosts, _HEADERS)) as response,
        ):
            if response.is_success:
                return await read_body(response, MAX_BYTES), response.headers.get("Content-Type")
            if not response.has_redirect_location:
                raise ToolError(f"{url.host} answered with HTTP status {response.status_code}.")
            url = url.join(response.headers["Location"])
    raise ToolError(f"The URL redirects more than {MAX_REDIRECTS} times.")
