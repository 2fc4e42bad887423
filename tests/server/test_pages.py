"""What needs no browser. tests/web has the rest."""

import asyncio
import re

from roundtable.server.routes.showing import MARKDOWN_CHARS
from roundtable.testing import Reply
from tests.support.panel import Panel, call, equipped, says
from tests.support.server import ok, refusal
from tests.support.web_server import WebServer

BROWSER = {"Accept": "text/html"}
LOOPBACK = {"allow_hosts": ["127.0.0.1"]}


async def test_a_page_has_a_strict_policy_and_one_lasting_stylesheet(serve):
    server = await serve()
    page = await (await server.caller()).get("/")
    policy = page.headers["content-security-policy"]
    assert ("default-src 'none'" in policy, "unsafe" in policy, "http" in policy) == (True, False, False)
    (address,) = re.findall(r'rel="stylesheet" href="(.*?)"', page.text)
    assert "immutable" in (await server.with_key(None).get(address)).headers["cache-control"]
    assert (await server.with_key(None).get("/static/older/app.css")).headers["cache-control"] == "no-store"
    assert (await server.with_key(None).get("/static/older/assets.py")).status_code == 404


async def test_a_refusal_is_a_page_for_a_browser_and_a_problem_for_a_program(serve):
    ada = await (await serve()).caller()
    for path, status, words in [("/nowhere", 404, "no page"), ("/queue", 403, "operator"), ("/runs/zz", 404, "no run")]:
        response = await ada.get(path, headers=BROWSER)
        assert (response.status_code, words in response.text, "<h1>" in response.text) == (status, True, True)
    assert refusal(await ada.get("/nowhere")) == (404, "not_found")
    assert refusal(await ada.get("/login?token=x")) == (401, "unauthorized")


async def test_without_pages_there_is_only_the_api(serve):
    ada = await (await serve(pages=False)).caller()
    assert refusal(await ada.get("/", headers=BROWSER)) == (404, "not_found")
    assert refusal(await ada.get("/login", headers=BROWSER)) == (401, "unauthorized")
    assert (await ada.read("runs"))["items"] == []


async def test_markdown_comes_back_as_harmless_html_up_to_a_limit(serve):
    ada = await (await serve()).caller()
    assert ok(await ada.do("markdown", texts=["**a** <b>", ""]))["html"] == [
        '<p dir="auto"><strong>a</strong> &lt;b&gt;</p>\n',
        "",
    ]
    assert refusal(await ada.do("markdown", texts=["a" * MARKDOWN_CHARS, "b"]))[0] == 413


async def test_a_verified_citation_has_a_passage_cut_at_sentences(serve):
    text = "Filler comes first. " * 100 + "The  Fee is\n$5. " + "Filler comes last. " * 100
    ada = await (await serve(Panel(ann=says(1, '[a.txt: "the fee is $5"] [a.txt: "It is free"]')), equipped())).caller()
    source = ok(await ada.post("/v1/sources", files={"file": ("a.txt", text.encode())}), 201)
    path = f"runs/{(await ada.run(sources=[source['id']]))['id']}/passage"
    passage = await ada.read(path, citation=0)
    assert (passage["source"], passage["locator"], passage["quote"]) == ("a.txt", "line 1", "The  Fee is\n$5")
    assert re.fullmatch(r"(Filler comes first\. ){10,30}", passage["before"])
    assert re.fullmatch(r"\.( Filler comes last\.){10,32}", passage["after"])
    for other in (1, 2, -1):
        assert refusal(await ada.get(f"/v1/{path}", params={"citation": other})) == (404, "not_found")


async def test_a_page_that_a_seat_fetched_has_passages_too(serve):
    with WebServer({"/": "<p>The bridge opened in 1932, and carries eight lanes.</p>"}) as site:
        fetch, cited = Reply(tool_calls=[call("fetch_url", url=site.url)]), says(1, f'[{site.url}: "opened in 1932"]')
        ada = await (await serve(Panel(ann=[fetch, cited]), equipped("fetch_url", web=LOOPBACK))).caller()
        run = await ada.run()
    assert (await ada.read(f"runs/{run['id']}/passage"))["after"] == ", and carries eight lanes."


async def test_a_page_leaves_the_cause_of_a_failure_of_storage_to_the_log(serve, sql, caplog):
    ada = await (await serve(worker=False)).caller()
    await asyncio.to_thread(sql, "ALTER TABLE rt_sheets RENAME TO lost")
    page = await ada.get("/batches/abc", headers=BROWSER)
    assert (page.status_code, "rt_sheets" in page.text, "rt_sheets" in caplog.text) == (503, False, True)
