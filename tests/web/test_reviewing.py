"""The work after a batch: its rows, labelling, calibrating and reviewing."""

import csv
import io
import re

import pytest
from playwright.async_api import expect

from roundtable import Roundtable
from tests.support import fields, pictures
from tests.support.panel import Panel, says, until
from tests.support.processes import exit_code, spawn
from tests.support.server import ok
from tests.support.tls_proxy import tls_proxy
from tests.support.voters import number_in, truth, vote, voting
from tests.web.visitor import HOSTILE, PHONE, button, check_page, downloaded, file, in_the_browsers_loop

pytestmark = in_the_browsers_loop

SKILLS = {"ann": 0.6, "bob": 0.6, "eve": 0.95}
REASONS = "| step | value |\n| --- | --- |\n| 3*4*5 | $a^2$ |\n\n```python\nprint(60)\n```"


def voters():
    seats = {seat: lambda asked: says(vote(number_in(asked), asked.agent_id, SKILLS), REASONS) for seat in SKILLS}
    return Panel(chair="So it is.", **seats)


def sheet(rows):
    return "id,claim\n" + "".join(f"n{number},Row {number}?\n" for number in range(rows))


async def shown_row(page):
    """Waits until the page takes keys, and gives the number in the task."""
    await expect(page.locator("#desk:not([aria-busy]) #card")).to_be_visible()
    return int(re.search(r"\d+", await page.get_by_label("The task").inner_text())[0])


async def work(db):
    async with Roundtable(db, models={"main": voters()}) as rt:
        await rt.work()


@pytest.mark.databases("postgres")
async def test_from_a_pilot_to_the_download_on_postgresql_with_a_separate_worker(serve, log_in, db, request):
    unused = voters()
    ada = await log_in(await serve(unused, voting(name="vote", seats=SKILLS), worker=False))
    ada.expect_failed_requests("422", "409")
    request.addfinalizer((worker := spawn(work, db)).kill)
    page = await ada.open("batches/new")
    await page.get_by_label("Sheet", exact=True).set_input_files(file("claims.csv", sheet(16) + "n16,\n"))
    await page.get_by_label("Column of tasks").select_option("claim")
    await expect(page.get_by_label("The first tasks").locator(".plain")).to_have_text(["Row 0?", "Row 1?", "Row 2?"])
    await expect(page.locator("#preview")).to_contain_text("Row 18 cannot run.")
    await page.get_by_label("Only the first rows").fill("10")
    await button(page, "Start the batch").click()
    await expect(page.locator(".tally")).to_have_text("10 of 17 answered Stopped")

    await page.get_by_role("link", name="Label a sample").click()
    for _ in range(10):
        await page.keyboard.press(str("ABCD".index(truth(await shown_row(page))) + 1))
    await expect(page.get_by_text("Every answered row is reviewed")).to_be_visible()
    await page.get_by_role("link", name="Calibrate").click()
    await expect(page.locator("#fit .headline")).to_contain_text("more labels would be needed")
    await page.get_by_label("How often accepted rows must be right").fill("55")
    await expect(page.locator("#fit .headline")).to_contain_text("at least 55% of those are right")
    await expect(page.get_by_role("img", name="Accuracy against the share")).to_be_visible()
    await check_page(page)
    await button(page, "Apply to this batch").click()
    await expect(page.get_by_role("dialog")).to_contain_text("would cost from nothing to")
    await button(page, "Weigh them").click()

    await expect(page.locator(".tally")).to_contain_text("16 of 17 answered Done")
    await expect(page.locator("#reviewed")).to_contain_text("10 of 16 reviewed")
    await page.get_by_role("link", name="Review the least sure").click()
    least_sure = await shown_row(page)
    await page.keyboard.press("y")
    await expect(page.locator("#last")).to_contain_text(f"Row {least_sure + 2} was confirmed.")
    batch = await ada.api.read(f"batches/{page.url.split('/')[-2]}")
    assert batch["summary"]["accepted"] + batch["summary"]["to_review"] == 5
    await page.get_by_role("link", name="claims").click()
    rows = list(csv.DictReader(io.StringIO(await downloaded(page, "Results"))))
    assert [row["rt_verdict"] for row in rows[:10]] == [truth(number) for number in range(10)]
    assert rows[least_sure]["rt_review"] == "confirmed"
    assert rows[least_sure]["rt_confidence"] == min((row["rt_confidence"] for row in rows[10:16]), key=float)
    assert unused.calls == {}
    worker.kill()
    await exit_code(worker)


async def test_two_reviewers_behind_an_https_proxy_get_different_rows_and_can_undo(serve, visit, tmp_path):
    server = await serve(voters(), voting(name="vote", seats=SKILLS), hosts=["localhost"])
    key = await server.key()
    api = server.with_key(key)
    async with tls_proxy(server.port, tmp_path) as url:
        ada = await visit(url, ignore_https_errors=True)
        ada.expect_failed_requests("409")
        await ada.log_in(key)
        assert [cookie["secure"] for cookie in await ada.context.cookies()] == [True]
        page = await ada.open("batches/new")
        await page.get_by_label("Sheet", exact=True).set_input_files(file("a.csv", sheet(12).replace("claim", "task")))
        await button(page, "Start the batch").click()
        await expect(page.locator(".tally")).to_have_text("12 of 12 answered Done")
        await button(page, "task").click()
        await button(page, "task").click()
        await expect(page.locator(".sheet tbody tr").first).to_contain_text("Row 9?")
        await page.get_by_label("Search the rows").fill("n1")
        await expect(page.locator(".sheet tbody th")).to_have_text(["3", "13", "12"])
        await page.reload()
        await expect(page.locator(".sheet tbody th")).to_have_text(["3", "13", "12"])
        await check_page(page)
        await page.get_by_role("link", name="Review the least sure").click()
        first = await shown_row(page)
        for part in ("table", "math", "pre"):
            await expect(page.locator(f".side {part}")).to_have_count(len(SKILLS))
        await expect(page.locator(".side td").first).to_have_text("3*4*5")
        await check_page(page)

        async def reviews():
            runs = (await api.read("runs"))["items"]
            return {int(run["task"][4:-1]): run["review"]["picked"] for run in runs if run["review"]}

        # The first reviewer holds ten rows, which leaves two.
        other = await ada.open(page.url.removeprefix(f"{url}/"))
        theirs = []
        for _ in range(2):
            theirs.append(await shown_row(other))
            await other.keyboard.press("s")
        await expect(other.get_by_text("You skipped 2 rows. Other reviewers hold 10 rows.")).to_be_visible()
        assert first not in theirs

        await page.get_by_label("Note").fill("Too close.")
        await page.keyboard.press("Escape")
        await page.keyboard.type("44")
        assert await shown_row(page) not in (first, *theirs)
        assert await reviews() == {first: "least_sure"}
        await page.keyboard.press("u")
        assert (await shown_row(page), await reviews()) == (first, {})
        await expect(page.get_by_label("Note")).to_have_value("Too close.")
        ok(await api.do(f"runs/{await page.locator('#card').get_attribute('data-run')}/review", verdict="A"))
        await page.keyboard.press("2")
        await expect(page.locator("#last")).to_contain_text("was not saved: ada has reviewed this row meanwhile.")

        await page.get_by_role("link", name="a", exact=True).click()
        path = f"batches/{(await api.read('batches'))['items'][0]['id']}/to-review"

        async def all_are_free():
            return len(ok(await api.do(path, limit=20))["runs"]) == 11

        await until(all_are_free)
        await ada.context.close()


async def test_the_fields_of_a_local_batch_are_reviewed_beside_their_passages_on_a_phone(serve, log_in, tmp_path):
    most = fields.fills(patients=fields.PATIENTS, country=fields.claim("Peru", HOSTILE))
    other = fields.fills(patients=fields.claim(64, "64 got aspirin"), country="Peru")
    server = await serve(Panel(ann=most, bob=most, cy=other), worker=False)
    (tmp_path / "trial.txt").write_text(f"{fields.PAPER} {HOSTILE[:20]}")
    (tmp_path / "chart.png").write_bytes(pictures.plain())
    table = fields.voting(seats=["ann", "bob", "cy"], max_rounds=1)
    files = {"sources": tmp_path / "trial.txt", "attachments": [tmp_path / "chart.png"]}
    await server.rt.batch([f"Trial 1 {HOSTILE}", "Trial 2"], table, name="trials", **files)
    olga = await log_in(server, "olga", "operator", **PHONE)
    olga.expect_failed_requests("422")
    page = await olga.open("batches")
    await page.get_by_role("link", name="trials").click()
    await expect(page.locator(".sheet .disputed")).to_have_count(2)
    await expect(button(page, "Resume")).to_have_count(0)
    await expect(page.locator("#figures")).to_contain_text("Tokens≈")
    await check_page(page)
    await page.get_by_role("link", name="Review row 1").click()
    assert await shown_row(page) == 1
    await expect(page.locator("[data-field=patients] mark")).to_have_text(["We enrolled 120 adults", "64 got aspirin"])
    await expect(page.locator("[data-field=country] .unverified")).to_contain_text(HOSTILE)
    await expect(page.get_by_role("img", name="chart.png")).to_have_js_property("naturalWidth", 60)
    await check_page(page)

    await page.get_by_label("Another value for patients").fill("many")
    await button(page, "Save").click()
    await expect(page.get_by_role("alert")).to_contain_text("'many' does not fit the field 'patients'")
    await page.get_by_label("Another value for patients").fill("1,200")
    await page.reload()
    await page.get_by_label("Another value for country").fill("n/a")
    await shown_row(page)
    await button(page, "Save").click()
    assert await shown_row(page) == 2
    await page.keyboard.type("21")  # The second value of one doubtful field, and the first of the other.
    await expect(page.get_by_text("Every answered row is reviewed")).to_be_visible()
    rows = await server.rt.rows("trials")
    assert [(row["patients"], row["country"]) for row in rows] == [(1200, None), (64, "Peru")]
