"""One request to a URL, sent only to an address that the guard has checked."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from roundtable.tools.protocol import ToolError
from roundtable.tools.web.guard import IpAddress, checked_addresses

if TYPE_CHECKING:
    import httpx2

_CONNECT_SECONDS = 10
_URL_CHARS = 8_000


def host_of(url: "httpx2.URL") -> str:
    if url.scheme not in ("http", "https") or not url.host:
        raise ToolError("Only URLs that start with http:// or https:// can be fetched.")
    if url.userinfo:
        raise ToolError("A URL with a login in it cannot be fetched.")
    if len(str(url)) > _URL_CHARS or (url.port is not None and not 0 < url.port < 65536):
        raise ToolError("The URL is too long, or its port is not valid.")
    return url.raw_host.decode("ascii")


async def send(
    transport: "httpx2.AsyncHTTPTransport",
    url: "httpx2.URL",
    allow_hosts: Sequence[str],
    headers: Mapping[str, str],
    body: bytes | None = None,
) -> "httpx2.Response":
    """A GET, or with a body a POST, to the first address that accepts a connection, under the URL's own name.

    A bare transport knows no proxies, cookies or redirects. Use each for one name only, since its pool would reuse
    a connection for another name at the same address, without checking the certificate for it.
    """
    import httpx2

    async def ask(address: IpAddress) -> httpx2.Response:
        request = httpx2.Request(
            "GET" if body is None else "POST",
            url.copy_with(host=str(address)),
            headers={"Host": url.netloc.decode("ascii"), "User-Agent": "Roundtable", **headers},
            content=body,
            extensions={"sni_hostname": host, "timeout": {"connect": _CONNECT_SECONDS}},
        )
        return await transport.handle_async_request(request)

    *others, last = await checked_addresses(host := host_of(url), allow_hosts)
    for address in others:
        with suppress(httpx2.ConnectError, httpx2.ConnectTimeout):
            return await ask(address)
    return await ask(last)
