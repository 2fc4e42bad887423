"""A person's browser, and what the tests ask of every page."""

import asyncio
from pathlib import Path

import pytest

from tests.support.panel import says

AXE = Path(__file__).parents[1] / "js/node_modules/axe-core/axe.min.js"
# Only so that a fault fails. Nothing waits this long.
PATIENCE_MS = 60_000
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
HOSTILE = '<img src=x onerror="alert(1)"><script>alert(2)</script>'

in_the_browsers_loop = pytest.mark.asyncio(loop_scope="session")

_FINDINGS = """async () => (await axe.run({ resultTypes: ["violations"], preload: false })).violations
    .filter(({ impact }) => impact === "serious" || impact === "critical")
    .map(({ id, nodes }) => [id, nodes.map((node) => node.html + node.failureSummary)])"""
# A headless browser shows all its tabs at once.
_SET_HIDDEN = """(hidden) => {
    Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
}"""


class Visitor:
    def __init__(self, context, url):
        self.context, self.url, self.errors, self._expected = context, url, [], []
        context.set_default_timeout(PATIENCE_MS)
        context.on("weberror", lambda failure: self.errors.append(failure.error.stack))
        context.on("console", self._note)

    def expect_failed_requests(self, *causes):
        """The browser logs each request that fails, with its status or its network error."""
        self._expected += causes

    async def log_in(self, key):
        response = await self.context.request.post(f"{self.url}/v1/login", headers={"Authorization": f"Bearer {key}"})
        assert response.ok

    async def open(self, path=""):
        page = await self.context.new_page()
        await page.goto(f"{self.url}/{path}")
        return page

    def _note(self, message):
        is_expected = message.text.startswith("Failed to load") and any(c in message.text for c in self._expected)
        if message.type == "error" and not is_expected:
            self.errors.append(f"{message.text} at {message.location}")


async def check_page(page):
    """It has no serious finding of axe-core, and does not scroll sideways."""
    if not await page.evaluate("'axe' in window"):
        await page.evaluate(AXE.read_text())
    assert await page.evaluate(_FINDINGS) == []
    assert await page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


async def set_hidden(page, hidden):
    await page.evaluate(_SET_HIDDEN, hidden)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def file(name, text):
    return {"name": name, "mimeType": "text/plain", "buffer": text.encode()}


async def downloaded(page, name):
    async with page.expect_download() as download:
        await page.get_by_role("link", name=name, exact=True).click()
    return (await (await download.value).path()).read_text(encoding="utf-8-sig")


class Dictation:
    """A seat that writes what the test says, when the test says it. A new attempt starts from nothing."""

    def __init__(self):
        self._pieces = asyncio.Queue()

    def write(self, text):
        self._pieces.put_nowait(text)

    def finish(self):
        self._pieces.put_nowait(None)

    async def __call__(self, request):
        text = ""
        while (piece := await self._pieces.get()) is not None:
            text += piece
            request.on_text(piece)
        return says(1, text)
