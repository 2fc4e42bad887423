"""What lists and reports say of runs and keys."""

import pytest

from roundtable import Table
from tests.support.panel import Panel, says, table
from tests.support.server import ok


@pytest.mark.databases("sqlite", "postgres")
async def test_a_search_ignores_case_and_accents_and_finds_an_id(serve):
    ada = await (await serve(worker=False)).caller()
    tasks = ["Москва", "Un CAFÉ", "cafe\u0301 noir", "Straße in Łódź", "ΟΔΌΣ 서울 50%", "a.c [x]^"]
    runs = [await ada.launch(task) for task in tasks]
    wanted = {"москва": [0], "cafe": [2, 1], "café un": [1], "STRASSE lodz": [3], "οδος 서울": [4], "%": [4]}
    wanted |= {"a.c": [5], "[x]^": [5], "\\": [], runs[3]["id"]: [3], runs[0]["id"][:8]: [0]}
    for words, places in wanted.items():
        found = (await ada.read("runs", search=words))["items"]
        assert [run["task"] for run in found] == [tasks[place] for place in places], words


async def test_a_report_marks_the_quotes_of_drafts_and_names_only_models_that_spoke(serve):
    panel = Panel(ann=says(1, '[a.txt: "sales rose"] [a.txt: "sales fell"]'), chair='So [a.txt: "it *sank*"].')
    unused = Table(
        model="unused",
        routing=False,
        seats=[{"id": "ann", "model": "main"}],
        chair={"model": "main"},
        manager={"model": "main"},
    )
    ada = await (await serve(panel, unused)).caller()
    source = ok(await ada.post("/v1/sources", files={"file": ("a.txt", b"Sales rose.")}), 201)
    run = await ada.run(sources=[source["id"]])
    for kind in ("html", "markdown"):
        report = (await ada.get(f"/v1/runs/{run['id']}/report", params={"format": kind})).text
        # The chair's text is there as the answer and in the transcript.
        assert (report.count("✗ unverified"), "unused" in report) == (3, False)


async def test_the_logins_of_a_revoked_key_are_listed_as_revoked(serve):
    server = await serve(worker=False)
    key = await server.rt.create_key("ada")
    assert (await server.with_key(key.key).post("/v1/login")).is_success
    await server.rt.revoke_key(key.id)
    assert [(one.kind, bool(one.revoked_at)) for one in await server.rt.keys()] == [("key", True), ("login", True)]


async def test_a_reviewer_sees_which_quotes_of_a_draft_are_invented(serve):
    panel = Panel(ann=says(1, '[a.txt: "sales rose"]'), bob=says(2, '[a.txt: "sales fell"]'))
    ada = await (await serve(panel, table(["ann", "bob"], vote="number", max_rounds=1))).caller()
    source = ok(await ada.post("/v1/sources", files={"file": ("a.txt", b"Sales rose.")}), 201)
    card = await ada.get(f"/runs/{(await ada.run(sources=[source['id']]))['id']}/review-card")
    assert (card.text.count('class="cite"'), card.text.count('class="cite doubtful"')) == (1, 1)
