"""Each action on a served batch pays for what was asked, and for no more."""

import csv
import io

import pytest

from tests.server.test_batches import SHEET, reaches, results, send, voting
from tests.support.panel import ASK, DISPATCH, Gate, Panel, prompt, says, until
from tests.support.server import ok, refusal

BROKEN = ValueError("No.")


async def resumed(caller, batch, status, **body):
    return await reaches(caller, ok(await caller.do(f"batches/{batch['id']}/resume", **body), 202), status)


async def restart(server, *tables):
    await server.stop()
    server.tables = tables
    await server.start()


async def test_a_retry_after_a_pilot_runs_only_the_failed_row_and_a_resume_the_rest(serve):
    ada = await (await serve(panel := Panel(ann=[BROKEN, says(1)]), voting())).caller()
    batch = await reaches(ada, ok(await send(ada, limit=1), 202), "stopped")
    batch = await resumed(ada, batch, "stopped", retry_failed=True, only_retries=True)
    assert (batch["summary"]["succeeded"], batch["limit"], panel.calls) == (1, 1, {"ann": 2})
    batch = await resumed(ada, batch, "done")
    assert (batch["summary"]["succeeded"], batch["limit"], panel.calls) == (3, None, {"ann": 4})


async def test_a_retry_of_a_stopped_batch_starts_no_pending_row(serve):
    ada = await (await serve(panel := Panel(ann=[gate := Gate(BROKEN), says(1)]), voting())).caller()
    batch = ok(await send(ada, concurrency=1), 202)
    await gate.reached.wait()
    ok(await ada.do(f"batches/{batch['id']}/stop"))
    gate.opened.set()
    await reaches(ada, batch, "stopped")
    summary = (await resumed(ada, batch, "stopped", retry_failed=True, only_retries=True))["summary"]
    assert (summary["succeeded"], summary["pending"], panel.calls) == (1, 2, {"ann": 2})


async def test_a_choice_to_run_again_is_for_one_change_and_results_outlive_their_table(serve):
    server = await serve(panel := Panel(ann=[BROKEN, says(1)]), voting())
    ada = await server.caller()
    batch = await reaches(ada, ok(await send(ada, name="q", on_change="rerun", fresh=True), 202), "done")
    await restart(server, voting(max_rounds=7))
    asked = await send(ada, name="q")
    assert (refusal(asked), "--" in asked.json()["detail"]) == ((409, "table_changed"), False)
    batch = await resumed(ada, batch, "done", retry_failed=True)
    assert (batch["summary"]["succeeded"], panel.calls) == (3, {"ann": 4})

    before = await results(ada, batch)
    await restart(server, voting(name="another"))
    assert await results(ada, batch) == before
    assert "Three?" in (await ada.get(f"/v1/batches/{batch['id']}/report")).text


@pytest.mark.databases("sqlite", "postgres")
async def test_a_corrected_file_pays_for_its_changes_and_another_sheet_is_asked_about(serve):
    ada = await (await serve(panel := Panel(), voting())).caller()
    first = await reaches(ada, ok(await send(ada), 202), "done")
    corrected = await reaches(ada, ok(await send(ada, SHEET.replace("One", "Uno"), same_name="ask"), 202), "done")
    assert (corrected["id"], panel.calls) == (first["id"], {"ann": 4})
    other = "question\nA?\nB?\nC?\n"
    preview = ok(await send(ada, other, same_name="ask", dry_run=True), 202)
    assert "has answers for 3 rows that this sheet lacks" in preview["summary"]["warnings"][0]
    assert refusal(await send(ada, other, same_name="ask")) == (409, "results_dropped")
    assert [row["question"] for row in await results(ada, first)] == ["Uno?", "'=Two?", "Three?"]
    assert ok(await send(ada, other, same_name="replace"), 202)["id"] == first["id"]


@pytest.mark.databases("sqlite", "postgres")
async def test_a_renamed_copy_is_told_of_its_batch_and_can_go_on_with_it(serve):
    server = await serve(panel := Panel(), voting(), voting(name="another"))
    ada, bo = await server.caller(), await server.caller("bo")
    first = await reaches(ada, ok(await send(ada, same_name="ask"), 202), "done")

    async def warnings(who, sheet=SHEET, **fields):
        return ok(await send(who, sheet, "copy.csv", same_name="ask", dry_run=True, **fields), 202)["summary"][
            "warnings"
        ]

    (warning,) = await warnings(ada)
    assert "run with this table before, as the batch 'tasks'" in warning
    assert await warnings(bo) == []
    assert await warnings(ada, table="another") == []
    assert await warnings(ada, SHEET.replace("One", "Uno")) == []
    assert await warnings(ada, name="tasks") == []
    again = await reaches(ada, ok(await send(ada, SHEET, "copy.csv", same_name="ask", name="tasks"), 202), "done")
    assert (again["id"], panel.calls) == (first["id"], {"ann": 3})


async def test_a_task_that_is_corrected_in_a_download_is_the_only_one_paid_for(serve):
    ada = await (await serve(panel := Panel(), voting(), voting(name="another"))).caller()
    batch = await reaches(ada, ok(await send(ada, same_name="ask"), 202), "done")
    corrected = (await ada.get(f"/v1/batches/{batch['id']}/results")).text.replace("One?", "Uno?")
    again = await reaches(ada, ok(await send(ada, corrected, "tasks-results.csv", same_name="ask"), 202), "done")
    assert (again["id"], again["name"], panel.calls) == (batch["id"], "tasks", {"ann": 4})
    other = ok(await send(ada, corrected, "tasks-results.csv", same_name="ask", table="another", dry_run=True), 202)
    assert other["id"] != batch["id"]
    assert "download of the batch 'tasks'. As a new batch it pays for every row" in other["summary"]["warnings"][0]


async def test_replies_and_corrections_in_a_download_reach_its_batch(serve):
    def asks_about_one(request):
        return ASK if "One?" in prompt(request) and "said: 2026" not in prompt(request) else DISPATCH

    server = await serve(panel := Panel(manager=asks_about_one), voting(name="first"), voting(routing=True))
    ada, bo = await server.caller(), await server.caller("bo")
    batch = await reaches(ada, ok(await send(ada, table="vote"), 202), "waiting")
    rows = await results(ada, batch)
    rows[0]["rt_reply"], rows[1]["rt_correction"], rows[2]["rt_reply"] = "2026", "7", "Nobody asked."
    writer = csv.DictWriter(typed := io.StringIO(), rows[0])
    writer.writeheader()
    writer.writerows(rows)
    strangers = ok(await send(bo, typed.getvalue(), dry_run=True), 202)
    assert "row 2, 3, 4 is not used" in strangers["summary"]["warnings"][0]

    again = await reaches(ada, ok(await send(ada, typed.getvalue(), "tasks-results.csv"), 202), "done")
    assert (again["id"], again["table"], panel.calls["ann"]) == (batch["id"], "vote", 3)
    assert "row 4 is not used" in " ".join(again["summary"]["warnings"])
    assert [row["rt_verdict"] for row in await results(ada, batch)] == ["1", "7", "1"]


async def test_blank_tasks_are_named_and_rows_without_a_worker_count_as_queued(serve):
    ada = await (await serve(None, voting(), worker=False)).caller()
    sheet = "id,task\n1,One?\n2,\n3, \n"
    named = ["Rows 3, 4 cannot run. The task is empty."]
    assert ok(await send(ada, sheet, dry_run=True), 202)["summary"]["warnings"] == named
    batch = ok(await send(ada, sheet), 202)

    async def is_queued():
        now = await ada.read(f"batches/{batch['id']}")
        return now["queued"] == 1 and now["summary"]["warnings"] == named

    await until(is_queued)


async def test_a_link_to_a_download_that_fails_leads_to_a_page_that_says_why(serve):
    ada = await (await serve(None, voting(), worker=False)).caller()
    response = await ada.get("/v1/batches/none/results", headers={"Sec-Fetch-Dest": "document"})
    assert (response.status_code, "<h1>Not found</h1>" in response.text) == (404, True)
