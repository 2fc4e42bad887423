import csv
import io
import re

from playwright.async_api import expect

from roundtable import Table
from roundtable.models import ModelError
from roundtable.testing import Reply
from tests.server.test_batches import reaches
from tests.support.panel import Gate, Panel, equipped, says
from tests.support.server import ok
from tests.web.visitor import PHONE, button, check_page, downloaded, file, in_the_browsers_loop

pytestmark = in_the_browsers_loop

SHEET = "id,claim\n" + "".join(f"{number},Is {number} even?\n" for number in range(6))


async def test_a_sheet_is_uploaded_stops_at_its_cap_goes_on_and_is_downloaded(serve, log_in):
    panel = Panel(ann=Reply(says(1), input_tokens=1000, output_tokens=4000))
    ada = await log_in(await serve(panel, equipped(name="vote")))
    ada.expect_failed_requests("422")
    page = await ada.open("batches")
    await page.get_by_role("link", name="Upload a sheet").click()
    await page.wait_for_url("**/batches/new")
    await page.get_by_label("Sheet", exact=True).set_input_files(file("claims.csv", SHEET))
    await expect(page.locator("#preview .error")).to_contain_text("claim")
    await page.get_by_label("Column of tasks").select_option("claim")
    await page.get_by_label("Spending cap").fill("12000")
    await page.get_by_label("The cap's unit").select_option("tokens")
    await expect(page.locator("#preview .found")).to_have_text("6 rows.")
    await check_page(page)
    assert panel.calls == {}
    await button(page, "Start the batch").click()

    await expect(page.get_by_text("The cap does not cover another row")).to_be_visible()
    await check_page(page)
    await page.get_by_label("New cap").fill("90000")
    await button(page, "Set the cap and go on").click()
    await expect(page.locator(".tally")).to_have_text("6 of 6 answered Done")
    await expect(page.locator("#figures")).to_contain_text("Tokens30,000of a cap of 90,000")
    rows = list(csv.DictReader(io.StringIO(await downloaded(page, "Results"))))
    assert ([row["rt_verdict"] for row in rows], panel.calls) == (["1"] * 6, {"ann": 6})
    await page.get_by_label("Search the rows").fill("3")
    await expect(page.locator(".sheet .input")).to_have_text(["3", "Is 3 even?"])

    await page.get_by_role("link", name="Batches").click()
    await expect(page.locator(".list li")).to_contain_text(["6 of 6 answered"])
    await check_page(page)


async def test_a_batch_shows_that_it_is_stopping_is_resumed_and_retries_what_a_retry_can_mend(serve, log_in):
    panel = Panel(ann=[ModelError("No such model."), held := Gate()])
    ada = await log_in(await serve(panel, equipped(name="vote")))
    sheet = "task,note\n" + "".join(f"Is {number} even?,\n" for number in range(16)) + ",blank\n"
    batch = ok(await ada.api.post("/v1/batches", files={"file": ("claims.csv", sheet.encode())}), 202)
    page = await ada.open(f"batches/{batch['id']}")
    await held.reached.wait()
    await button(page, "Stop").click()
    await expect(page.locator(".tally")).to_contain_text("Stopping")
    await expect(button(page, "Stop")).to_be_hidden()
    held.opened.set()
    await button(page, "Resume").click()
    await expect(page.locator(".tally")).to_have_text("15 of 17 answered Done, with failures")
    await button(page, "Retry the failed rows").click()
    await expect(page.locator(".tally")).to_have_text("16 of 17 answered Done, with failures")
    await expect(button(page, "Retry the failed rows")).to_be_hidden()


async def test_a_pilot_is_resumed_and_another_sheet_of_its_name_is_asked_about(serve, log_in):
    ada = await log_in(await serve(panel := Panel(), equipped(name="vote")))
    ada.expect_failed_requests("409")
    sheet = {"file": ("claims.csv", b"task\nA?\nB?\nC?\n")}
    batch = ok(await ada.api.post("/v1/batches", files=sheet, data={"limit": 1}), 202)
    page = await ada.open(f"batches/{batch['id']}")
    await expect(page.get_by_text("Resume runs the 2 rows still to come.")).to_be_visible()
    await page.get_by_label("New cap").fill("0")
    await button(page, "Set the cap and go on").click()
    await expect(page.get_by_role("alert")).to_contain_text("The cap must be above 0")
    await button(page, "Resume").click()
    await expect(page.locator(".tally")).to_have_text("3 of 3 answered Done")

    await page.goto(f"{ada.url}/batches/new")
    await page.get_by_label("Sheet", exact=True).set_input_files(file("claims.csv", "task\nD?\n"))
    await button(page, "Start the batch").click()
    await expect(page.get_by_role("dialog")).to_contain_text("has answers for 3 rows that this sheet lacks")
    await button(page, "Go back").click()
    assert panel.calls == {"ann": 3}
    await button(page, "Start the batch").click()
    await button(page, "Replace the sheet").click()
    await page.wait_for_url(f"**/batches/{batch['id']}")
    await expect(page.locator(".tally")).to_have_text("1 of 1 answered Done")
    await expect(page.locator("#figures")).to_have_text(re.compile(r"Tokens≈[\d,]+Replaced rows≈[\d,]+ tokens"))
    await page.get_by_role("link", name="Report").click()
    await expect(page.get_by_text("Spent in all")).to_have_text(re.compile(r"with ≈[\d,]+ on rows since replaced"))


async def test_the_form_names_the_models_that_a_table_uses(serve, log_in):
    own = {"model": "main"}
    ada = await log_in(await serve(None, Table(model="unused", manager=own, chair=own, seats=[{"id": "ann", **own}])))
    page = await ada.open("batches/new")
    await expect(page.locator("[name=model] option").first).to_have_text("The table's own (main)")


async def test_the_rows_follow_a_batchs_end_and_a_table_that_is_cut_off_says_so(serve, log_in):
    tables = f"| a |\n| - |\n| 1 |\n\n| b |\n| - |\n| {'1234567890' * 9} |"
    ada = await log_in(await serve(Panel(ann=(held := Gate(says(1, tables)))), equipped(name="vote")), **PHONE)
    # Only the progress is asked for by the clock.
    await ada.context.add_init_script("{ const set = setInterval; setInterval = (f, ms) => ms > 1000 || set(f, ms); }")
    batch = ok(await ada.api.post("/v1/batches", files={"file": ("claims.csv", b"task\nA?\n")}), 202)
    page = await ada.open(f"batches/{batch['id']}")
    await expect(page.locator(".tally")).to_contain_text("Working")
    await expect(page.locator(".sheet .badge")).to_be_visible()
    held.opened.set()
    await page.get_by_role("link", name="Review row 2").click()
    await expect(page.locator(".side table").last).not_to_have_css("box-shadow", "none")
    await expect(page.locator(".side table").first).to_have_css("box-shadow", "none")


async def test_a_renamed_copy_of_a_sheet_is_pointed_to_its_batch_before_it_starts(serve, log_in):
    ada = await log_in(await serve(Panel(), equipped(name="vote")))
    sheet = "task\nA?\nB?\n"
    batch = ok(await ada.api.post("/v1/batches", files={"file": ("claims.csv", sheet.encode())}), 202)
    await reaches(ada.api, batch, "done")
    page = await ada.open("batches/new")
    await page.get_by_label("Sheet", exact=True).set_input_files(file("claims (1).csv", sheet))
    await expect(page.locator("#preview .warnings")).to_contain_text("give the name 'claims'")
    await page.get_by_label("Name", exact=True).fill("claims")
    await page.keyboard.press("Tab")
    await expect(page.locator("#preview .found")).to_have_text("2 rows, of which 2 have an answer already.")
    await expect(page.locator("#preview .warnings")).to_have_count(0)
