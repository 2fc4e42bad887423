"""The connections to one server with one key, and how long a failed request is tried again."""

import asyncio
import ipaddress
import math
import random
import time
from contextlib import suppress

import httpx2

from roundtable.domain.errors import InvalidInputError, RoundtableError

FIRST_DELAY_SECONDS = 0.1
LONGEST_DELAY_SECONDS = 3.0


class Connection:
    def __init__(self, url: str, api_key: str, timeout: float, retry_seconds: float) -> None:
        self._base = _address(url)
        self.secret = _secret(api_key)
        self.url = str(self._base).rstrip("/")
        self.timeout = _seconds("timeout", timeout)
        self.retry_seconds = _seconds("retry_seconds", retry_seconds)
        self.has_answered = False
        self.is_closed = False
        self._http: httpx2.AsyncClient | None = None

    @property
    def http(self) -> httpx2.AsyncClient:
        self.check_open()
        if self._http is None:
            self._http = httpx2.AsyncClient(
                base_url=f"{self.url}/v1/",
                headers={"Authorization": f"Bearer {self.secret}"},
                timeout=self.timeout,
                # Certificates are slow to load, and as no redirect is followed, a plain address never meets one.
                verify=self._base.scheme == "https",
                # Each stream holds a connection, so with a limit, those that wait would starve those that answer.
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=4),
                # The environment's proxy would get the key, and could not reach this machine's loopback.
                trust_env=not _is_loopback(self._base.host),
            )
        return self._http

    def check_open(self) -> None:
        if self.is_closed:
            raise RoundtableError("This RemoteRoundtable is closed. Its runs go on at the server.", code="closed")

    async def close(self) -> None:
        self.is_closed = True
        http = self._http
        self._http = None
        if http:
            await http.aclose()


def _address(url: object) -> httpx2.URL:
    """Check the server's URL. The errors do not repeat it, since it may be a key in the wrong place."""
    with suppress(httpx2.InvalidURL, UnicodeError):
        if isinstance(url, str) and (found := httpx2.URL(url.strip())).scheme in ("http", "https") and found.host:
            if found.userinfo or found.query or found.fragment:
                raise InvalidInputError("The server's URL must hold no login and no query. Give the key by itself.")
            if 0 < (found.port or 80) < 65_536:
                return found
    raise InvalidInputError("Give the server's URL, such as http://127.0.0.1:8470.")


def _secret(api_key: object) -> str:
    key = api_key.strip() if isinstance(api_key, str) else ""
    if not (key and key.isascii() and key.isprintable()):
        raise InvalidInputError("The API key must be one line of ASCII. `roundtable keys create` makes one.")
    return key


def _seconds(field: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < math.inf:
        raise InvalidInputError(f"{field} must be a number of seconds, 0 or more.")
    return value


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


class Backoff:
    """Waits between tries, longer each time, for `seconds` from the first failure."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self.reset()

    def reset(self) -> None:
        self._since: float | None = None
        self._delay = FIRST_DELAY_SECONDS

    async def wait(self, *, at_least: float = 0, within: float | None = None) -> bool:
        """Wait for the next try, or say at once that there is none."""
        now = time.monotonic()
        self._since = now if self._since is None else self._since
        left = self._since + min(self._seconds, self._seconds if within is None else within) - now
        if left <= at_least:
            return False
        # Random, so that a server's clients do not all come back at the same moment.
        await asyncio.sleep(max(at_least, min(left, self._delay * random.uniform(0.5, 1))))
        self._delay = min(2 * self._delay, LONGEST_DELAY_SECONDS)
        return True
