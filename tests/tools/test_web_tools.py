import asyncio
import json
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest

from roundtable.domain.errors import SetupError
from roundtable.domain.tooling import WebConfig
from roundtable.tools.protocol import Invocation, ToolContext, ToolError
from roundtable.tools.sources.run_sources import RunSources, SourceCache
from roundtable.tools.sources.tools import read_source
from roundtable.tools.web import search
from roundtable.tools.web.search import Service
from roundtable.tools.web.tools import can_search, check_search, fetch_url, web_search
from tests.support.web_server import Page, WebServer, redirect

URL = "https://news.test/bees"
RESULTS = {"results": [{"url": URL, "title": "Bees", "content": "Bees & wasps can count."}]}
BRAVE_RESULTS = {
    "web": {"results": [{"url": URL, "title": "Bees", "description": "<strong>Bees</strong> &amp; wasps can count."}]}
}


class SourceStore(dict):
    async def get(self, digest):
        return self[digest]

    async def put(self, document):
        self.setdefault(document.digest, document)


@pytest.fixture(autouse=True)
def _environment(monkeypatch):
    for name in ("ROUNDTABLE_SEARXNG_URL", "BRAVE_API_KEY", "TAVILY_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SEARCH_KEY", "made-up")


@pytest.fixture
def site():
    with WebServer({"/search": RESULTS}) as site:
        yield site


@pytest.fixture
def call(site):
    web = WebConfig(search="searxng", search_url=site.url, allow_hosts=["127.0.0.1"])
    return Invocation(ToolContext(None, "run", "user", "call"), RunSources(SourceStore(), SourceCache(), {}), web)


async def verifies(call, url, quote):
    [citation] = await call.sources.citations(f'[{url}: "{quote}"]')
    return citation.verified


async def test_a_pages_main_text_is_shown_saved_and_quotable(site, call):
    paragraphs = "".join(f"<p>In trial {n}, the bees chose the card with fewer dots.</p>" for n in range(20))
    site.pages["/"] = f"<html><body><nav><a href='/'>Log in</a></nav><article>{paragraphs}</article></body></html>"
    shown = await fetch_url.run({"url": site.url}, call)
    assert f'[{site.url}: "exact quote"]' in shown
    assert "In trial 19" in shown
    assert "Log in" not in shown
    assert call.saved_sources == {site.url: (await call.sources.document(site.url)).digest}
    assert await verifies(call, site.url, "In trial 7, the bees chose")


async def test_read_source_goes_on_where_a_long_page_was_cut(site, call):
    text = "-".join(map(str, range(200)))
    site.pages["/"], call.max_chars = Page(text.encode()), 600
    shown = await fetch_url.run({"url": site.url}, call)
    start = int(re.search(r"read_source with start=(\d+)", shown)[1])
    assert len(shown) <= 600
    assert f"\n{text[:start]}\n" in shown
    assert f"\n{text[start:]}\n" in await read_source.run({"source": site.url, "start": start}, call)


async def test_a_refused_or_unreadable_page_is_not_saved(site, call):
    site.pages["/"] = Page(b"")
    with pytest.raises(ToolError, match="cannot be read: it is empty"):
        await fetch_url.run({"url": site.url}, call)
    call.web = WebConfig(search="searxng", search_url=site.url)
    with pytest.raises(ToolError, match="Refused"):
        await fetch_url.run({"url": site.url + "/search"}, call)
    assert call.sources.ids == []


@pytest.mark.parametrize(
    ("service", "reply", "method", "sent", "header"),
    [
        (
            "searxng",
            RESULTS,
            "GET",
            {"q": "bees & 蜂", "format": "json"},
            ("authorization", "Bearer made-up"),
        ),
        ("brave", BRAVE_RESULTS, "GET", {"q": "bees & 蜂"}, ("x-subscription-token", "made-up")),
        ("tavily", RESULTS, "POST", {"query": "bees & 蜂"}, ("authorization", "Bearer made-up")),
    ],
)
async def test_each_service_gives_quotable_snippets(site, call, service, reply, method, sent, header):
    site.pages["/search"] = reply
    call.web = WebConfig(search=service, search_url=site.url + "/search", api_key_env="SEARCH_KEY")
    assert (await web_search.run({"query": "bees & 蜂"}, call)).endswith(f"Bees\n{URL}\nBees & wasps can count.")
    [request] = site.requests
    assert request.method == method
    assert (request.query or json.loads(request.body)).items() >= sent.items()
    assert header in request.headers.items()
    assert list(call.saved_sources) == [URL]
    assert await verifies(call, URL, "Bees & wasps can count")
    assert not await verifies(call, URL, "Bees & wasps can read")


async def test_snippets_add_up_but_never_hide_the_page(site, call):
    url = site.url + "/page"
    site.pages["/page"] = Page(b"The whole page.")
    site.pages["/search"] = lambda request: {"results": [{"url": url, "content": request.query["q"]}]}
    for snippet in ("the first snippet", "the second snippet"):
        await web_search.run({"query": snippet}, call)
    await fetch_url.run({"url": url}, call)
    assert "already saved" in await web_search.run({"query": "a third"}, call)
    assert (await call.sources.document(url)).text == "The whole page."
    assert await verifies(call, url, "the first snippet")
    assert await verifies(call, url, "the second snippet")


async def test_results_are_bounded_and_odd_ones_passed_over(site, call):
    odd = [{"url": "javascript:x", "content": "x"}, {"content": "x"}, {"url": URL, "content": None}]
    many = [{"url": f"{URL}/{n // 2}", "content": "x" * 9000} for n in range(50)]
    site.pages["/search"] = {"results": odd + many}
    assert len(await web_search.run({"query": "x"}, call)) < 12_000
    assert list(call.saved_sources) == [f"{URL}/{n}" for n in range(7)]
    site.pages["/search"] = {"results": []}
    assert "Nothing was found" in await web_search.run({"query": "x"}, call)


async def test_blocked_engines_are_not_taken_for_an_empty_web(site, call):
    blocked = {"unresponsive_engines": [["google", "CAPTCHA"], ["brave", "Suspended: too many requests"]]}
    site.pages["/search"] = {"results": [], **blocked}
    with pytest.raises(ToolError, match=r"search failed.*google \(CAPTCHA\), brave"):
        await web_search.run({"query": "x"}, call)
    site.pages["/search"] = RESULTS | blocked
    assert URL in await web_search.run({"query": "x"}, call)


async def test_searches_that_came_too_fast_are_made_again(site, call, monkeypatch):
    monkeypatch.setattr(search, "PACED_SECONDS", 0.01)
    refusals = iter([Page(status=429)] * 3)
    site.pages["/search"] = lambda request: next(refusals, RESULTS)
    shown = await asyncio.gather(*(web_search.run({"query": "x"}, call) for _ in range(3)))
    assert all(URL in text for text in shown)
    assert len(site.requests) == 6


async def test_after_a_429_searches_take_turns(monkeypatch):
    waits = []

    async def sleep(seconds):
        waits.append(seconds)

    monkeypatch.setattr(search, "asyncio", SimpleNamespace(sleep=sleep))
    monkeypatch.setattr(search, "time", SimpleNamespace(monotonic=lambda: 100))
    pace = search._Pace()
    for number in range(5):
        if number == 2:
            pace.slow_down(3)
        await pace.wait_for_turn()
    assert waits == pytest.approx([0, 0, 3, 4.1, 5.2])


@pytest.mark.parametrize(("wait", "requests"), [("0", 4), ("3600", 1)])
async def test_a_limit_that_lasts_is_reported(site, call, monkeypatch, wait, requests):
    monkeypatch.setattr(search, "PACED_SECONDS", 0.01)
    site.pages["/search"] = Page(status=429, headers={"Retry-After": wait})
    with pytest.raises(ToolError, match=r"429.*rate limit"):
        await web_search.run({"query": "x"}, call)
    assert len(site.requests) == requests


@pytest.mark.parametrize("service", ["brave", "tavily"])
async def test_the_usual_key_does_not_go_to_a_custom_address(site, call, monkeypatch, service):
    variable = f"{service.upper()}_API_KEY"
    monkeypatch.setenv(variable, "made-up")
    assert Service.of(WebConfig(search=service)).key_variable == variable
    call.web = WebConfig(search=service, search_url=site.url + "/search")
    await web_search.run({"query": "x"}, call)
    assert "made-up" not in str(site.requests[0])


@pytest.mark.parametrize(
    ("key", "page", "reason"),
    [
        ("made-up", Page("bad key made-up", 401), "401. Check the key in SEARCH_KEY"),
        ("made-up", Page("made-up", 403), "search.formats"),
        ("made-up", redirect("/made-up"), "302"),
        ("made-up", "made-up", "JSON"),
        ("made-up", {"results": ["made-up"]}, "JSON"),
        ("made-up\nkey", RESULTS, "could not be reached"),
    ],
)
async def test_a_failed_search_is_explained_without_the_key(site, call, monkeypatch, key, page, reason):
    monkeypatch.setenv("SEARCH_KEY", key)
    site.pages["/search"] = page
    call.web = WebConfig(search="searxng", search_url=site.url, api_key_env="SEARCH_KEY")
    with pytest.raises(ToolError, match=reason) as failure:
        await web_search.run({"query": "x"}, call)
    assert "made-up" not in str(failure.value)


async def test_the_environment_can_name_a_searxng_instance(site, call, monkeypatch):
    call.web = WebConfig()
    assert not can_search(call.web)
    with pytest.raises(ToolError, match="ROUNDTABLE_SEARXNG_URL"):
        await web_search.run({"query": "x"}, call)
    monkeypatch.setenv("ROUNDTABLE_SEARXNG_URL", site.url + "/")
    assert can_search(call.web)
    assert URL in await web_search.run({"query": "x"}, call)


def test_a_missing_key_is_named():
    with pytest.raises(SetupError, match="BRAVE_API_KEY") as refusal:
        check_search(WebConfig(search="brave"))
    assert refusal.value.code == "missing_key"


def test_the_http_client_loads_only_on_first_use():
    code = "import sys, roundtable.tools.web.tools; sys.exit('httpx2' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
