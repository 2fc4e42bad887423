"""What every request passes: the check of `Host`, and the security headers."""

from collections.abc import Collection
from fnmatch import fnmatchcase
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from roundtable.domain.text import excerpt
from roundtable.server.problems import problem

_SECURITY_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class HostCheck:
    """Refuses an unknown `Host`, as a page sends that points its own name here. An IP address is safe."""

    def __init__(self, app: ASGIApp, hosts: Collection[str]) -> None:
        self._app = app
        self._patterns = ["localhost", *(_name_in(host) for host in hosts)]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] == "http" and not self._is_ours(name := _name_in(Headers(scope=scope).get("host", ""))):
            advice = "Add it with --allow-host, or to create_app's `hosts`."
            app = problem(400, "invalid_host", f"This server is not known as '{excerpt(name, 100)}'. {advice}")
        await app(scope, receive, send)

    def _is_ours(self, name: str) -> bool:
        try:
            ip_address(name)
        except ValueError:
            return bool(name) and any(fnmatchcase(name, pattern) for pattern in self._patterns)
        return True


def _name_in(host: str) -> str:
    try:
        parts = urlsplit(f"//{host}")
        _ = parts.port
    except ValueError:
        return ""
    return (parts.hostname or "") if parts.netloc == host and "@" not in host else ""


class SecurityHeaders:
    """Adds the headers that a response has not set for itself."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await self._app(scope, receive, send_with_headers)
