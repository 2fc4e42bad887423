from playwright.async_api import expect

from tests.support.panel import Panel, equipped, prompt
from tests.support.pictures import BLUE, RED, colours, pdf, plain, shown
from tests.web.visitor import button, check_page, file, in_the_browsers_loop

pytestmark = in_the_browsers_loop

PHOTOS = [
    {"name": "red.png", "mimeType": "image/png", "buffer": plain()},
    {"name": "blue.png", "mimeType": "image/png", "buffer": plain(BLUE)},
]


async def test_pictures_are_shown_in_a_run_and_to_the_rows_that_name_them(serve, log_in):
    ada = await log_in(await serve(panel := Panel(), equipped(name="vote")))
    page = await ada.open("new")
    await page.get_by_label("Task", exact=True).fill("Which colour?")
    form = {"name": "form.pdf", "mimeType": "application/pdf", "buffer": pdf("Paint it red.")}
    await page.get_by_label("Attach files").set_input_files([PHOTOS[0], form])
    await page.get_by_label("How to use form.pdf").select_option("Shown to the models")
    await expect(page.get_by_text("Reading…")).to_have_count(0)
    await check_page(page)
    await button(page, "Start the run").click()
    await expect(page.locator(".run-title")).to_contain_text("shown red.png, form.pdf")
    await expect(page.locator("#outcome")).to_contain_text("ann thinks so")
    assert [picture.name for picture in shown(panel.of("ann")[0])] == ["red.png", "form.pdf"]

    page = await ada.open("batches/new")
    await page.get_by_label("Attach files").set_input_files(PHOTOS)
    await page.get_by_text("More options").click()
    sheet = file("in.csv", "task,photo\nFirst?,shots/red.png\nSecond?,blue.png\n")
    await page.get_by_label("Sheet", exact=True).set_input_files(sheet)
    await page.get_by_label("Column of pictures").select_option("photo")
    await button(page, "Start the batch").click()
    await expect(page.locator(".tally")).to_have_text("2 of 2 answered Done")
    seen = {"First?" in prompt(request): colours(request) for request in panel.of("ann")[1:]}
    assert seen == {True: [RED], False: [BLUE]}
