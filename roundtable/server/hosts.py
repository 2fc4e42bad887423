"""The check of `Host`, which every request passes."""

from collections.abc import Collection
from fnmatch import fnmatchcase
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from roundtable.domain.text import excerpt
from roundtable.server.problems import problem


class HostCheck:
    """A page that points its own name at this server is refused. An IP address cannot be so pointed."""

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
