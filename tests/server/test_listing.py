"""A batch's rows, sorted and filtered by the server, and the batches that were not sent to it."""

import csv
import io

import pytest
from openpyxl import Workbook

from roundtable.batch.served import local
from roundtable.client import RemoteRoundtable
from roundtable.models import ModelError
from tests.support import fields
from tests.support.panel import Panel, says, table, until
from tests.support.server import ok, refusal
from tests.support.voters import number_in

# How each of three seats votes on rows 0 to 3. The next row fails, and the last is blank.
VOTES = ["yyy", "yyn", "nnn", "ynn"]
SHEET = "id,task\n10,Row 0?\n9,Row 1? Über\n100,Row 2?\nx,Row 3?\n,Row 4?\n7,\n"


def panel():
    def seat(place):
        def reply(request):
            number = number_in(request)
            return says({"y": "yes", "n": "no"}[VOTES[number][place]]) if number < len(VOTES) else ModelError("Broken.")

        return reply

    return Panel(ann=seat(0), bob=seat(1), cy=seat(2))


def yes_or_no():
    return table(["ann", "bob", "cy"], name="panel", vote=["yes", "no"], routing=False, max_rounds=1)


async def finished(caller, sheet, **form):
    batch = ok(await caller.post("/v1/batches", files={"file": ("s.csv", sheet.encode())}, data=form), 202)

    async def is_through():
        return (await caller.read(f"batches/{batch['id']}"))["status"] != "working"

    await until(is_through)
    return f"batches/{batch['id']}"


def numbers(listing):
    return [row["number"] for row in listing["rows"]]


@pytest.mark.databases("sqlite", "postgres")
async def test_rows_are_sorted_filtered_and_paged_and_follow_reviews_and_new_runs(serve):
    ada = await (await serve(panel(), yes_or_no())).caller()
    batch = await finished(ada, SHEET, name="claims")

    async def listed(**query):
        return numbers(await ada.read(f"{batch}/listing", **query))

    listing = await ada.read(f"{batch}/listing")
    assert numbers(listing) == [3, 5, 2, 4, 6, 7]
    assert [column["title"] for column in listing["columns"]] == ["Row", "id", "task", "Verdict", "Votes", "Review"]
    assert listing["rows"][0]["cells"] == {"id": "9", "task": "Row 1? Über", "rt_verdict": "yes", "rt_votes": "2 of 3"}
    assert listing["counts"] == {"answered": 4, "unreviewed": 4, "disputed": 2, "failed": 2}
    assert await listed(sort="id") == [7, 3, 2, 4, 5, 6]
    assert await listed(sort="id", descending=True) == [5, 4, 2, 3, 7, 6]
    assert await listed(sort="#", offset=1, limit=2) == [3, 4]
    assert (await listed(search="uBER rów"), await listed(show="failed")) == ([3], [6, 7])
    assert refusal(await ada.get(f"/v1/{batch}/listing", params={"sort": "taks"})) == (422, "invalid_input")

    least_sure = f"runs/{listing['rows'][0]['run_id']}/review"
    ok(await ada.do(least_sure))
    assert (await listed(), await listed(show="corrected")) == ([5, 2, 4, 3, 6, 7], [])
    ok(await ada.do(least_sure, verdict="no"))
    assert (await listed(verdict="no"), await listed(show="corrected")) == ([5, 4, 3], [3])
    ok(await ada.delete(f"/v1/{least_sure}"))
    assert (await ada.read(f"{batch}/listing", limit=0))["verdicts"] == {"yes": 2, "no": 2}

    await finished(ada, "id,task\n1,Row 2?\n2,Row 3? Again\n", name="claims")
    listing = await ada.read(f"{batch}/listing")
    assert [row["cells"]["task"] for row in listing["rows"]] == ["Row 3? Again", "Row 2?"]
    assert listing["counts"]["answered"] == 2


async def test_a_review_that_must_not_replace_another_is_refused_but_may_be_repeated(serve):
    server = await serve(panel(), yes_or_no())
    ada, olga = await server.caller(), await server.caller("olga", role="operator")
    path = f"runs/{(await ada.run('Row 0?'))['id']}/review"
    for _ in range(2):
        ok(await ada.do(path, verdict="no", replace=False))
    assert refusal(await olga.do(path, verdict="no", replace=False)) == (409, "already_reviewed")
    assert refusal(await ada.do(path, replace=False)) == (409, "already_reviewed")
    assert ok(await olga.do(path))["review"]["verdict"] == "yes"


async def test_a_review_card_shows_the_passage_of_a_seats_quote_and_marks_an_invented_one(serve):
    true, invented = '[trial.txt: "64 got aspirin"]', '[trial.txt: "nobody got aspirin"]'
    ada = await (await serve(Panel(ann=says("yes", true), bob=says("no", invented), chair="So."), yes_or_no())).caller()
    source = ok(await ada.post("/v1/sources", files={"file": ("trial.txt", fields.PAPER.encode())}), 201)
    card = (await ada.get(f"/runs/{(await ada.run(sources=[source['id']]))['id']}/review-card")).text
    assert "Of them, <mark>64 got aspirin</mark>" in card
    assert [card.count(mark) for mark in ("cite doubtful", "passage unverified")] == [1, 1]


@pytest.mark.databases("sqlite", "postgres")
async def test_a_local_batch_is_read_and_reviewed_by_those_who_see_its_runs(serve):
    seats = {"ann": fields.fills(patients=120, country="Peru"), "bob": fields.fills(patients=64, country="Peru")}
    server = await serve(Panel(**seats), worker=False)
    rows = [{"task": "=1+1"}, {"task": " ", "id": 7}, {"task": "Later"}]
    await server.rt.batch(rows, fields.voting(seats=list(seats), max_rounds=1), name="trials/2026", limit=2)
    olga = await server.caller("olga", role="operator")
    assert (await olga.read("batches"))["items"] == []
    (batch,) = (await olga.read("batches", is_local=True))["items"]
    counts = [batch["summary"][name] for name in ("rows", "succeeded", "failed", "pending")]
    assert (batch["name"], batch["is_local"], counts) == ("trials/2026", True, [3, 1, 1, 1])
    path = f"batches/{batch['id']}"

    (run,) = ok(await olga.do(f"{path}/to-review"))["runs"]
    assert (await olga.read(f"{path}/listing"))["rows"][0]["tints"] == {"patients": "disputed"}
    ok(await olga.do(f"runs/{run['id']}/review", data={"patients": "64"}))
    assert numbers(await olga.read(f"{path}/listing", search="64", sort="patients")) == [1]
    first = next(csv.DictReader(io.StringIO((await olga.get(f"/v1/{path}/results")).content.decode("utf-8-sig"))))
    assert (first["task"], first["patients"], first["rt_review"]) == ("'=1+1", "64", "corrected")
    assert "trials/2026" in (await olga.get(f"/v1/{path}/report")).text
    assert refusal(await olga.do(f"{path}/calibrate")) == (422, "too_few_labels")
    assert refusal(await olga.do(f"{path}/resume")) == (409, "local_batch")

    async with RemoteRoundtable(server.url, api_key=await server.key("local")) as remote:
        assert (await remote.rows("trials/2026"))[0]["patients"] == 64

    for stranger in (await server.caller("bo"), await server.caller("local", tenant_id="other", role="admin")):
        assert (await stranger.read("batches", is_local=True))["items"] == []
        for rest in ("", "/listing", "/results", "/rows", "/report"):
            assert refusal(await stranger.get(f"/v1/{path}{rest}")) == (404, "not_found")


async def test_an_outline_has_what_can_be_read_before_a_choice_is_missing(serve):
    ada = await (await serve()).caller()
    book = Workbook()
    for title in ("Spring", "Autumn"):
        for row in [["id", "claim"], [1, f"{title} is warm."], [2, None], [3, "It rains."]]:
            (book[title] if title in book else book.create_sheet(title)).append(row)
    book.remove(book["Sheet"])
    book.save(file := io.BytesIO())

    async def outline(content=None, **form):
        return ok(
            await ada.post("/v1/batches/outline", files={"file": ("a.xlsx", content or file.getvalue())}, data=form)
        )

    found = await outline()
    assert (found["worksheets"], found["columns"]) == (["Spring", "Autumn"], [])
    found = await outline(sheet="Autumn")
    assert (found["columns"], "no column called task" in found["problem"]) == (["id", "claim"], True)
    found = await outline(sheet="Autumn", task_template="Is it so? {claim}")
    assert found["first_tasks"] == {"2": "Is it so? Autumn is warm.", "4": "Is it so? It rains."}
    assert found["problem"] is None
    assert "Cannot read a.xlsx" in (await outline(b"id,claim"))["problem"]


@pytest.mark.databases("sqlite", "postgres")
async def test_a_request_for_a_known_batch_lists_no_others(serve, monkeypatch):
    server = await serve(panel(), yes_or_no())
    olga = await server.caller("olga", role="operator")
    sent = ok(await olga.post("/v1/batches", files={"file": ("in.csv", "task\nRow 0?")}), 202)["id"]
    for name in ("first", "second"):  # The second is made after the server has looked for the first.
        await server.rt.batch(["Row 0?"], yes_or_no(), name=name)
        assert (await olga.read(f"batches/{local.id_of(name)}"))["name"] == name
    assert refusal(await olga.get("/v1/batches/a%00b")) == (404, "not_found")
    monkeypatch.delattr(type(server.rt._engine.services.store.batches), "local_names")
    names = [(await olga.read(f"batches/{one}"))["name"] for one in (sent, local.id_of("first"), "second")]
    assert names == ["in", "first", "second"]
