"""Asking a search service. Its address is the operator's choice, so the address guard does not apply."""

import asyncio
import html
import json
import os
import re
import time
from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from roundtable.domain.errors import SetupError
from roundtable.domain.text import excerpt
from roundtable.domain.tooling import WebConfig
from roundtable.tools.protocol import ToolError
from roundtable.tools.web.download import read_body

if TYPE_CHECKING:
    import httpx2

SEARXNG_VARIABLE = "ROUNDTABLE_SEARXNG_URL"
MAX_RESULTS = 8
MAX_SECONDS = 30
# The lowest plans allow one search a second.
PACED_SECONDS = 1.1
_TRIES = 4
_MAX_BYTES = 5_000_000
_SNIPPET_CHARS = 1_500
# Each service's address, and the usual variable for its key.
_HOSTED = {
    "brave": ("https://api.search.brave.com/res/v1/web/search", "BRAVE_API_KEY"),
    "tavily": ("https://api.tavily.com/search", "TAVILY_API_KEY"),
}


@dataclass(frozen=True, slots=True)
class Hit:
    url: str
    title: str
    snippet: str


class _Pace:
    """Spaces out a process's searches at one address, for a minute after the service last found them too fast."""

    def __init__(self) -> None:
        self._next_turn = 0.0
        self._slow_until = 0.0

    async def wait_for_turn(self) -> None:
        now = time.monotonic()
        turn = max(now, self._next_turn)
        if turn < self._slow_until:
            self._next_turn = turn + PACED_SECONDS
        await asyncio.sleep(turn - now)

    def slow_down(self, seconds: float) -> None:
        self._next_turn = max(self._next_turn, time.monotonic() + seconds)
        self._slow_until = self._next_turn + 60


_PACES: defaultdict[str, _Pace] = defaultdict(_Pace)


@dataclass(frozen=True, slots=True)
class Service:
    name: str
    url: str
    key_variable: str | None

    @classmethod
    def of(cls, config: WebConfig) -> "Service":
        """The configured service. Raises `SetupError` if there is none, or its key is not set."""
        if config.search is None:
            config = _default_config()
        if config.search in _HOSTED:
            hosted_url, usual_variable = _HOSTED[config.search]
            url = config.search_url or hosted_url
            # The usual key is for the service alone.
            variable = config.api_key_env or (usual_variable if url == hosted_url else None)
            service = cls(config.search, url, variable)
        else:
            instance = str(config.search_url).rstrip("/").removesuffix("/search")
            service = cls("searxng", f"{instance}/search", config.api_key_env)
        service._credentials()
        return service

    async def search(self, query: str) -> list[Hit]:
        """The best pages for the query. Raises `ToolError`."""
        body = await self._ask(query)
        try:
            reply = json.loads(body)
            results = (reply.get("web") or {}).get("results", []) if self.name == "brave" else reply["results"]
            hits: dict[str, Hit] = {}
            for hit in filter(None, map(self._hit, results)):
                hits.setdefault(hit.url, hit)
            silent = excerpt(
                ", ".join(f"{name} ({why})" for name, why, *_ in reply.get("unresponsive_engines", ())), 300
            )
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise ToolError(f"The search service did not answer with the JSON of {self.name}.") from None
        if not hits and silent:
            raise ToolError(f"The search failed, so there may well be such pages. No answer came from {silent}.")
        return list(hits.values())[:MAX_RESULTS]

    async def _ask(self, query: str) -> bytes:
        import httpx2

        from roundtable.models.hosted.transport import client_for

        # Errors quote neither the response nor the library, since either may repeat the key.
        try:
            async with client_for(self.url, self._credentials()) as client:
                return await self._ask_in_turn(client, query)
        except (httpx2.HTTPError, httpx2.InvalidURL, TimeoutError, OSError, UnicodeError) as error:
            raise ToolError(f"The search service could not be reached ({type(error).__name__}).") from None

    async def _ask_in_turn(self, client: "httpx2.AsyncClient", query: str) -> bytes:
        """Ask at the service's pace, and again if it says that this was too soon."""
        pace = _PACES[self.url]
        for tries_left in reversed(range(_TRIES)):
            await pace.wait_for_turn()
            request = client.stream(url=self.url, headers={"Accept": "application/json"}, **self._request(query))
            async with asyncio.timeout(MAX_SECONDS), request as response:
                if response.is_success:
                    return await read_body(response, _MAX_BYTES)
            seconds = _seconds_to_wait(response)
            if response.status_code != 429 or not tries_left or seconds > MAX_SECONDS:
                break
            pace.slow_down(seconds)
        raise self._refusal(response)

    def _request(self, query: str) -> dict[str, Any]:
        if self.name == "tavily":
            return {"method": "POST", "json": {"query": query, "max_results": MAX_RESULTS}}
        if self.name == "brave":
            return {"method": "GET", "params": {"q": query, "count": MAX_RESULTS, "text_decorations": False}}
        return {"method": "GET", "params": {"q": query, "format": "json"}}

    def _credentials(self) -> dict[str, str]:
        if self.key_variable is None:
            return {}
        if not (key := os.environ.get(self.key_variable, "").strip()):
            raise SetupError(f"Set {self.key_variable} to search with {self.name}.", code="missing_key")
        return {"X-Subscription-Token": key} if self.name == "brave" else {"Authorization": f"Bearer {key}"}

    def _refusal(self, response: "httpx2.Response") -> ToolError:
        hint = ""
        if response.status_code == 403 and self.name == "searxng":
            hint = " Its settings.yml must list json under search.formats."
        elif response.status_code == 429:
            hint = " It is over its rate limit, or its quota is used up."
        elif response.status_code in (401, 403):
            hint = f" Check the key in {self.key_variable}." if self.key_variable else " Set api_key_env."
        return ToolError(f"The search service answered with HTTP status {response.status_code}.{hint}")

    def _hit(self, result: dict[str, Any]) -> Hit | None:
        url = str(result.get("url"))
        title = result.get("title") or ""
        if not re.fullmatch(r"https?://\S{1,2000}", url) or not url.isprintable():
            return None
        if self.name == "brave":  # It alone sends HTML.
            title = _plain(title)
            snippet = _plain(result.get("description") or "")
        else:
            snippet = result.get("content") or ""
        return Hit(url, excerpt(title, 200), excerpt(snippet, _SNIPPET_CHARS))


def searxng_from_environment() -> str | None:
    return os.environ.get(SEARXNG_VARIABLE) or None


def _default_config() -> WebConfig:
    try:
        return WebConfig(search="searxng", search_url=searxng_from_environment())
    except ValidationError:
        raise SetupError(
            f"To search the web, set search in the table's [web], or set {SEARXNG_VARIABLE} to the address of "
            "a SearXNG instance, with no login and no query.",
            code="missing_key",
        ) from None


def _seconds_to_wait(response: "httpx2.Response") -> float:
    asked = response.headers.get("retry-after", "")
    return float(asked) if re.fullmatch(r"\d{1,9}(\.\d+)?", asked) else PACED_SECONDS


def _plain(markup: str) -> str:
    return html.unescape(re.sub(r"</?strong>", "", markup))
