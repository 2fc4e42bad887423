"""The terminal, the reports and the web app say a run's facts in the same words."""

import json

from playwright.async_api import expect

from roundtable.cli.hints import Hints
from roundtable.cli.output import Output
from roundtable.cli.views.listings import turns
from roundtable.cli.views.outcome import outcome
from roundtable.models import ModelError
from roundtable.report.runs import run_report
from roundtable.testing import Reply
from tests.report.reading import parsed, visible
from tests.support.panel import DISPATCH, Gate, Panel, events_of, says, table
from tests.web.visitor import in_the_browsers_loop

pytestmark = in_the_browsers_loop

FACTS = [
    "Verdict 1",
    "Agreement 67% of the seats that answered",
    "Dissent cy: 2",
    "Absent di: main: It broke.",
    "Assumed In euros.",
    "Warning The chair's text concludes 2, but the vote's verdict is 1.",
    "The last round was reached",
    "Under $0.0001",
    "Verified notes.txt, line 1",
    "UNVERIFIED",
    "Not found in the source",
    "manager calls a round: It takes thought.",
    "A note for the manager: Mind the tax.",
]


def priced(text, dollars=0.0):
    return Reply(text, input_tokens=10, output_tokens=10, cost_usd=dollars)


def letters(text):
    """The words without their layout: spacing, punctuation, capitals and marks."""
    return "".join(filter(str.isalnum, text)).lower()


async def test_every_view_says_a_runs_facts_in_the_same_words(serve, log_in, capsys):
    panel = Panel(
        manager=priced(json.dumps(DISPATCH | {"assumption": "In euros."})),
        ann=(ann := Gate(priced(says(1)))),
        bob=priced(says(1)),
        cy=priced(says(2)),
        di=ModelError("It broke."),
        chair=priced(says(2, '[notes.txt: "sales rose in June"] [notes.txt: "sales fell in July"]'), 0.00004),
    )
    server = await serve(panel, table(["ann", "bob", "cy", "di"], vote="number", max_rounds=1))
    ada = await log_in(server)
    upload = await ada.api.post("/v1/sources", files={"file": ("notes.txt", b"Sales rose in June.")})
    run_id = (await ada.api.launch(sources=[upload.json()["id"]]))["id"]
    page = await ada.open(f"runs/{run_id}")
    await expect(page.get_by_role("article", name="ann")).to_be_visible()
    await ada.api.do(f"runs/{run_id}/interject", text="Mind the tax.")
    ann.opened.set()
    await expect(page.locator(".answer")).to_be_visible()
    await expect(page.locator(".remark.person")).to_be_visible()

    run = await server.rt.get(run_id)
    events = await events_of(server.rt, run_id)
    Output(as_json=False).result(run, *turns(events, rendered=False), *outcome(run, Hints(), rendered=False))
    views = {kind: visible(parsed(run_report(run, events, kind), kind)) for kind in ("html", "markdown")}
    views["terminal"] = capsys.readouterr().out
    views["web app"] = await page.locator("main").text_content()
    assert [(view, fact) for view, text in views.items() for fact in FACTS if letters(fact) not in letters(text)] == []
